package client

import (
	"cmp"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/protocols/caller"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// Messages wait for the answers to earlier ones for minDelay or, while the nodes are
	// slower than they have been, for up to maxDelay. Mere distance does not lengthen it.
	minDelay, maxDelay = 2 * time.Millisecond, 50 * time.Millisecond
	// forgetAfter is the age at which an envelope is no longer waited for.
	forgetAfter = 4 * maxDelay
)

// outbox holds the messages of all operations until they are signed. Operations
// wait for their answers, which bounds it.
//
// Signatures, syncs and system calls are paid for each envelope, on both sides. So while
// the nodes work on one, the next is left to fill, and a busy client sends large ones.
// A lone operation is never held up, since it sends only when answered.
type outbox struct {
	wake wake.Bell

	mu       sync.Mutex
	messages []journal.Outgoing
	hurried  bool // somebody waits for one of them
	awaited  awaited
	// usual and quickest are of the times that envelopes have taken.
	usual, quickest time.Duration
	ended           bool
}

// awaited is the envelope that the next one waits for.
type awaited struct {
	sent   time.Time
	last   [quorum.MaxNodes]uint64 // the id whose answer shows that a node has got through it
	needed int                     // how many more nodes to wait for
}

func (o *outbox) add(messages ...journal.Outgoing) {
	o.mu.Lock()
	defer o.mu.Unlock()
	hurried := o.hurried || slices.ContainsFunc(messages, func(m journal.Outgoing) bool { return !m.Unhurried })
	if len(messages) > 0 && (len(o.messages) == 0 || hurried != o.hurried) || len(o.messages) >= journal.MaxLeaves {
		o.wake.Ring()
	}
	o.messages, o.hurried = append(o.messages, messages...), hurried
}

func (o *outbox) answered(n quorum.Node, events []caller.Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	f := &o.awaited
	if f.needed == 0 || f.last[n] == 0 || !slices.ContainsFunc(events, func(e caller.Event) bool { return e.Reply.Id == f.last[n] }) {
		return
	}
	if f.last[n], f.needed = 0, f.needed-1; f.needed > 0 {
		return
	}
	took := time.Since(f.sent)
	o.usual, o.quickest = cmp.Or(o.usual, took), min(cmp.Or(o.quickest, took), took)
	o.usual += (took - o.usual) / 4
	o.quickest += (took - o.quickest) / 4096 // in case the nodes have moved away
	if len(o.messages) > 0 {
		o.wake.Ring()
	}
}

func (o *outbox) end() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.ended = true
	o.wake.Ring()
}

// state returns how many messages there are, and how long they may wait from when the first came.
func (o *outbox) state() (count int, delay time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch count = len(o.messages); {
	case o.ended || count >= journal.MaxLeaves:
		return count, 0
	case count == 0:
		return 0, time.Hour
	case o.awaited.needed > 0:
		return count, min(max(2*(o.usual-o.quickest), minDelay), maxDelay)
	case !o.hurried:
		return count, minDelay
	}
	return count, 0
}

// await returns when it is time to sign.
func (o *outbox) await(timer *time.Timer) {
	var since time.Time
	count, delay := o.state()
	for ; delay > 0; count, delay = o.state() {
		if count == 0 {
			<-o.wake
			continue
		}
		if since.IsZero() {
			since = time.Now()
		}
		timer.Reset(delay - time.Since(since))
		select {
		case <-o.wake:
			timer.Stop()
		case <-timer.C:
			return
		}
	}
	// Operations that were woken together are about to send together.
	for before := 0; count > before && count < journal.MaxLeaves; count, _ = o.state() {
		before = count
		runtime.Gosched()
	}
}

// take returns the messages, and keeps spare in their place.
func (o *outbox) take(spare []journal.Outgoing, q int) (messages []journal.Outgoing, ended bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	messages, o.messages, o.hurried = o.messages, spare, false
	if now := time.Now(); o.awaited.needed == 0 || now.Sub(o.awaited.sent) > forgetAfter {
		o.awaited = awaited{sent: now}
		var owing quorum.Set
		for _, m := range messages {
			if m.Message.Answered() {
				owing |= m.To
				for n := range m.To.Nodes() {
					o.awaited.last[n] = m.Message.Id
				}
			}
		}
		o.awaited.needed = min(owing.Len(), q)
	}
	return messages, o.ended
}

// sign puts whatever has piled up under one signature, until the outbox ends.
func (c *Client) sign() {
	timer := time.NewTimer(maxDelay)
	defer timer.Stop()
	var batch []journal.Outgoing
	for ended := false; !ended; clear(batch) {
		c.outbox.await(timer)
		batch, ended = c.outbox.take(batch[:0], c.caller.Checker.Quorums().Old.Q())
		for rest := batch; len(rest) > 0; {
			count := fitting(rest)
			c.sender.Wrap(rest[:count], func(n quorum.Node, frame *wire.ClientFrame) { c.link(n).send(frame) })
			rest = rest[count:]
		}
	}
}

// fitting returns how many of the messages go in one envelope. Each bound leaves
// room for the largest message.
func fitting(messages []journal.Outgoing) (count int) {
	for signed, extras, bulky := 0, 0, 0; count < min(len(messages), journal.MaxLeaves) && signed < journal.MaxEnvelope/2 && extras < wire.MaxFrame/4; count++ {
		m := messages[count]
		if bulky += m.Message.Bulk(); bulky > journal.MaxBulky {
			break
		}
		largest := m.Extra.SizeVT()
		for _, extra := range m.Own {
			largest = max(largest, extra.SizeVT())
		}
		signed, extras = signed+m.Message.SizeVT(), extras+largest
	}
	return count
}
