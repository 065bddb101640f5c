package client

import (
	"runtime"
	"sync"
	"time"

	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// maxDelay is the longest that messages wait for the answers to earlier ones.
const maxDelay = 2 * time.Millisecond

// outbox holds the messages of all operations until they are signed. Operations
// wait for their answers, which bounds it.
//
// Signatures are most of the cost of a request, on both sides. So while the nodes
// work on one envelope the next is left to fill, and a busy client sends large
// ones. A lone operation is never held up, since it sends only when answered.
type outbox struct {
	wake wake.Bell

	mu       sync.Mutex
	messages []journal.Outgoing
	owing    quorum.Set // nodes that have not answered since the last envelope
	needed   int        // how many of them to wait for
	ended    bool
}

func (o *outbox) add(messages ...journal.Outgoing) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.messages) == 0 && len(messages) > 0 {
		o.wake.Ring()
	}
	o.messages = append(o.messages, messages...)
}

func (o *outbox) answered(n quorum.Node) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.owing.Has(n) {
		o.owing &^= quorum.Only(n)
		if o.needed--; o.needed == 0 && len(o.messages) > 0 {
			o.wake.Ring()
		}
	}
}

func (o *outbox) end() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.ended = true
	o.wake.Ring()
}

func (o *outbox) state() (count int, ready bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.messages), o.ended || len(o.messages) > 0 && o.needed <= 0
}

// await returns when it is time to sign.
func (o *outbox) await(timer *time.Timer) {
	var late <-chan time.Time
	count, ready := o.state()
	for ; !ready; count, ready = o.state() {
		if count > 0 && late == nil {
			timer.Reset(maxDelay)
			defer timer.Stop()
			late = timer.C
		}
		select {
		case <-o.wake:
		case <-late:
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
	messages, o.messages, o.owing = o.messages, spare, 0
	for _, m := range messages {
		if m.Message.Answered() {
			o.owing |= m.To
		}
	}
	o.needed = min(o.owing.Len(), q)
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
