package caller

import (
	"cmp"
	"errors"
	"time"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// doubt is how long to look for a quorum without a node whose floor is suspect.
	doubt = 100 * time.Millisecond
	// noticeAfter is how long a wait must last to be worth a word.
	noticeAfter = 100 * time.Millisecond
	// tryFor bounds a try whose rival does not answer Cancel.
	tryFor = time.Second
)

// Terms are what a lock is asked for with.
type Terms struct {
	Groups []string // none: exclusive
	Lease  time.Duration
	Try    bool // do not wait for a holder
	// Durable drops the lease once the lock is entered.
	Durable bool
}

// Hold is a lock that was entered. It lasts only while one of its methods runs,
// and they must not run at once: between operations, call [Hold.Keep].
type Hold struct {
	call    *call
	term    roster.Term // of the attempt
	attempt *lock.Attempt
	owed    []time.Duration // since when each node owes an answer; zero if it does not
	heard   quorum.Set
	refused refusals
	grants  []Event // those that brought content
	probes  []probe // by the node that is to be freed
	durable bool    // it was asked to be
	usage   usage

	head       *history.Head // pinned, and chosen; nil until it is needed
	version    *version      // the head's
	pinnedIn   roster.Term   // when the head was pinned
	unfinished *proposal     // signed, and not yet known to be committed
	read       bool          // the head was read, and nothing was stored since entry
	stored     bool
}

// hear passes an event to the attempt, and sends what follows from it.
func (h *Hold) hear(e Event) {
	c, now := h.call, h.call.now()
	if h.term != c.term {
		if !h.attempt.Entered() {
			return // await starts afresh
		}
		h.term, h.probes, h.refused = c.term, nil, refusals{}
		h.owed = make([]time.Duration, c.quorums.Seats())
		h.attempt.Regroup(now, c.quorums)
		e = Event{}
	}
	if e.Reply != nil && e.Reply.Id == h.attempt.ID() {
		h.owed[e.Node], h.heard = 0, h.heard|quorum.Only(e.Node)
		h.refused.note(e.Statement)
		if e.Reply.GetGrant() != nil {
			h.usage[e.Node] = e.Extra.GetStored()
		}
		c.examine(e)
		h.attempt.Hear(now, e.Statement, e.Extra)
		if e.Reply.Share != nil && len(h.grants) < 4*len(h.owed) {
			h.grants = append(h.grants, e)
		}
		if h.attempt.Entered() && c.quorums.Blocks(h.refused.with(wire.Refusal_FORCED)) {
			h.attempt.Forced(now)
		}
	}
	if e.Reply != nil {
		h.probe(e, now)
	}
	h.attempt.Ask(now, e.Reconnected&h.attempt.Asked()|h.refused.outdated(c.port.Roster().Epoch()))
	if now >= h.attempt.Due() {
		h.attempt.Tick(now)
	}
	h.flush(now)
}

func (h *Hold) flush(now time.Duration) {
	for _, o := range h.attempt.Outbox {
		if o.Message.GetRequest() != nil {
			for n := range o.To.Nodes() {
				h.owed[n] = cmp.Or(h.owed[n], max(now, 1))
			}
		}
	}
	if len(h.attempt.Outbox) > 0 {
		h.call.port.Send(h.attempt.Outbox...)
		h.attempt.Outbox = h.attempt.Outbox[:0]
	}
}

func (h *Hold) widen(now time.Duration) {
	h.attempt.Widen(now)
	h.flush(now)
}

// silent returns the nodes that have owed an answer since before a time, and the
// earliest time at which another one will have.
func (h *Hold) silent(before time.Duration) (nodes quorum.Set, next time.Duration) {
	next = before + time.Hour
	for n, since := range h.owed {
		if since != 0 && since <= before {
			nodes |= quorum.Only(quorum.Node(n))
		} else if since != 0 {
			next = min(next, since)
		}
	}
	return nodes, next
}

// enter takes a lock on the call's name.
func (c *call) enter(action wire.Action, terms Terms, content bool) (*Hold, error) {
	for {
		if h, err := c.enterOnce(action, terms, content); !errors.Is(err, errRegrouped) {
			return h, err
		}
	}
}

func (c *call) enterOnce(action wire.Action, terms Terms, content bool) (*Hold, error) {
	id, op := c.newID()
	want := lock.Want{Name: c.name, Action: action, Op: op, Groups: terms.Groups, Lease: cmp.Or(terms.Lease, lock.DefaultLease), Content: content}
	if err := lock.CheckTerms(want.Groups, want.Lease); err != nil {
		return nil, err
	}
	first, hedge := c.Outlook.first(c.aQuorum(), c.quorums.All()), c.Outlook.hedge()
	if c.Outlook.crowded(c.name) {
		first = c.Outlook.first(quorum.MaxNodes, c.quorums.All()) // a waiter must queue at every node
	}
	want.Brief = first.Len() == c.aQuorum() // or the node with the body may not be among those that count
	start := c.now()
	h := &Hold{call: c, term: c.term, owed: make([]time.Duration, c.quorums.Seats())}
	h.attempt, c.hold = lock.Begin(start, id, want, c.quorums, first, c.Outlook.clock(c.quorums), doubt), h
	h.flush(start)
	if err := h.await(start, hedge, terms.Try); err != nil {
		h.leave()
		return nil, err
	}
	if c.Outlook.entered(c.name, h.attempt.Contended()); !h.attempt.Contended() {
		c.Outlook.timed(start, c.now(), first&^h.heard)
	}
	return h, nil
}

func (h *Hold) await(start, hedge time.Duration, try bool) error {
	c, a := h.call, h.attempt
	deadline, poll, noticed := start+hedge, start+hedge, false
	for {
		_, err := c.next(deadline)
		if a.Entered() {
			return nil
		} else if h.term != c.term {
			return errRegrouped
		}
		now := c.now()
		waiting, rival := a.Waiting()
		silent, nextSilent := h.silent(now - c.Patience)
		answering := c.quorums.IsQuorum(h.heard &^ silent &^ h.refused.nodes &^ c.Outlook.Down())
		switch {
		case timedOut(err) && waiting != 0 && answering:
			return h.busy(rival, err)
		case err != nil:
			owing, _ := h.silent(now)
			return c.noQuorum(owing|h.refused.nodes|c.Outlook.Down(), err)
		case c.quorums.Blocks(h.refused.nodes):
			return c.refused(&h.refused)
		case c.quorums.Blocks(silent | h.refused.nodes):
			return c.noQuorum(silent|h.refused.nodes, nil)
		case try && answering && (c.quorums.Blocks(a.Outranked()) || waiting != 0 && now >= start+tryFor):
			return h.busy(rival, nil)
		}

		deadline = nextSilent + c.Patience
		if a.Asked() != c.quorums.All() {
			if now >= start+hedge || waiting != 0 || a.Asked()&(c.Outlook.Down()|h.refused.nodes) != 0 {
				h.widen(now)
			}
			deadline = start + hedge
		}
		switch {
		case try && waiting != 0:
			// Nodes do not tell a waiter that its rival has entered, so ask again.
			if now >= poll {
				poll = now + min(now-start, tryFor/8)
				a.Ask(now, waiting)
				h.flush(now)
			}
			deadline = min(deadline, poll)
		case noticed || !c.quorums.HasHonest(waiting):
		case now >= start+noticeAfter:
			noticed = true
			c.port.Waiting(c.name, rival)
		default:
			deadline = min(deadline, start+noticeAfter)
		}
	}
}

func (h *Hold) busy(rival string, cause error) error {
	text := "its nodes restarted and are waiting out old leases"
	if rival != "" {
		text = "it is held by " + rival
	}
	return fault.Because(fault.ErrBusy, "the lock on "+quote(h.call.name)+" is busy: "+text+"; try again later", cause)
}

// leave ends the request, entered or not.
func (h *Hold) leave() {
	h.attempt.Release(h.call.port.Now())
	h.flush(0)
	h.call.hold = nil
}

// Lock takes a lock for the user's own purposes.
func (c *Caller) Lock(port Port, name string, terms Terms) (*Hold, error) {
	h, err := c.call(port, name).lock(terms)
	if err == nil && terms.Durable {
		err = h.makeDurable()
	}
	if err != nil {
		return nil, err
	}
	return h, nil
}

func (c *call) lock(terms Terms) (*Hold, error) {
	if len(terms.Groups) == 0 {
		return c.enter(wire.Action_LOCK, terms, false)
	}
	// A shared hold cannot settle, so its head must be chosen before it is handed out.
	for {
		h, err := c.enter(wire.Action_LOCK, terms, false)
		if err != nil {
			return nil, err
		}
		head, err := h.choose(0)
		if err == nil && head.Chosen {
			h.pin(head)
			return h, nil
		}
		if h.leave(); err == nil {
			_, err = c.settled(terms.Try)
		}
		if err != nil {
			return nil, err
		}
	}
}

// ID returns the id that replies about the hold itself carry.
func (h *Hold) ID() uint64 { return h.attempt.ID() }

// Fence returns the fence of an exclusive hold, and zero for any other.
func (h *Hold) Fence() uint64 { return h.attempt.Fence() }

// Group returns the group of the hold, which is empty if it is exclusive.
func (h *Hold) Group() string { return h.attempt.Group() }

// SafeUntil returns the monotonic time before which no rival can enter.
func (h *Hold) SafeUntil() time.Duration { return h.attempt.SafeUntil() }

// Err returns [fault.ErrLockLost] once the hold is over.
func (h *Hold) Err() error {
	if !h.attempt.Lost(h.call.now()) {
		return nil
	}
	if err := h.call.refused(&h.refused); errors.Is(err, fault.ErrLockLost) {
		return err
	} else if err != nil {
		return fault.New(fault.ErrLockLost, "the lock on %q was lost, because it was not renewed: %v", h.call.name, err)
	}
	return fault.New(fault.ErrLockLost, "the lock on %q was lost, because no quorum renewed its lease in time; see `quorate status`", h.call.name)
}

// Keep renews the hold until the port returns an error, or the hold is lost.
func (h *Hold) Keep() error {
	for {
		if err := h.Err(); err != nil {
			return err
		}
		if _, err := h.call.next(h.attempt.Due()); err != nil {
			return err
		}
	}
}

// Release gives the lock up. An exclusive holder that read and wrote nothing first
// settles what it read, so that no write from before can surface after it.
func (h *Hold) Release() error {
	err := h.Err()
	if err == nil && h.read && !h.stored && h.Group() == "" {
		if h.unfinished != nil {
			err = h.commit(h.unfinished)
		} else if err = h.version.complete(h.call); err == nil {
			err = h.settlePinned()
		}
		if err != nil {
			err = fault.Because(err, "a write to "+quote(h.call.name)+" that timed out before this hold may still surface: "+err.Error(), nil)
		}
	}
	if h.leave(); h.durable {
		return errors.Join(err, h.endDurable())
	}
	return err
}
