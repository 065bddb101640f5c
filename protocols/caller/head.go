package caller

import (
	"errors"
	"strconv"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

func quote(name string) string { return strconv.Quote(name) }

func (c *call) judge() history.Judge {
	return history.Judge{Roster: c.port.Roster(), Quorums: c.quorums, Checker: c.Checker, Name: c.name, Wall: c.port.Now().Wall}
}

// reports returns the heads in the hold's grants, and the nodes that gave all their evidence too.
func (h *Hold) reports(aside quorum.Set) (reports []history.Report, nodes quorum.Set) {
	reports = make([]history.Report, 0, len(h.owed))
	for n := range (h.call.quorums.All() &^ aside).Nodes() {
		if v := h.attempt.Vote(n); v != nil {
			if reports = append(reports, history.Report{Statement: v.Statement, Evidence: v.Evidence}); !h.attempt.Brief(v) {
				nodes |= quorum.Only(n)
			}
		}
	}
	return reports, nodes
}

// choose returns the head that the grants show, leaving some nodes aside. Before
// it accepts one that is not chosen, it gives the other nodes a moment: a write
// that looks unfinished is most often on a quorum that includes them.
func (h *Hold) choose(aside quorum.Set) (*history.Head, error) {
	c := h.call
	hedge := c.Outlook.hedge()
	for start, shown := c.now(), false; ; shown = true {
		if err := h.Err(); err != nil {
			return nil, err
		}
		reports, nodes := h.reports(aside)
		head, now := c.judge().Choose(reports), c.now()
		missing, deadline := c.quorums.All()&^nodes, start+c.Patience
		switch {
		case head != nil && head.Chosen:
			c.past.learn(c.name, head.Mark)
			return head, c.past.check(c.name, head.Mark)
		case head != nil:
			// Until a quorum has given all its evidence, a certificate may be on its way.
			if c.quorums.IsQuorum(nodes) {
				deadline = start + hedge
			}
			if now >= deadline || missing&^aside&^c.Outlook.Down() == 0 {
				return head, nil
			}
		case now >= deadline:
			return nil, c.noQuorum(missing, nil)
		}
		if !shown {
			h.attempt.Ask(now, missing)
			h.flush(now)
		}
		if _, err := c.next(deadline); err != nil {
			return nil, c.noQuorum(missing, err)
		}
	}
}

// versionOf gathers what the grants brought of one version.
func (h *Hold) versionOf(mark *wire.Mark) *version {
	v := &version{mark: mark}
	for n := range h.call.quorums.All().Nodes() {
		if vote := h.attempt.Vote(n); vote != nil {
			v.takeRecord(h.call.name, vote.Evidence.GetRecord())
		}
	}
	for _, e := range h.grants {
		v.take(h.call, e)
	}
	return v
}

func (h *Hold) pin(head *history.Head) {
	h.head, h.version, h.pinnedIn = head, h.versionOf(head.Mark), h.call.port.Roster().Term()
}

// ready pins the head of an exclusive hold, and first finishes any write that is
// not known to be committed: the hold's own, or one that a dead writer left.
func (h *Hold) ready() error {
	if err := h.Err(); err != nil {
		return err
	}
	if h.unfinished != nil {
		return h.commit(h.unfinished)
	}
	for aside := quorum.Set(0); h.head == nil; {
		head, err := h.choose(aside)
		if err != nil {
			return err
		}
		if head.Chosen {
			h.pin(head)
			break
		}
		v := h.versionOf(head.Mark)
		if err = v.complete(h.call); err == nil && v.sound(h.call) {
			return h.settle(head, v)
		} else if err != nil && !errors.Is(err, fault.ErrCorrupt) {
			return err
		}
		// No quorum can have stored it. Any quorum of the other grants will do.
		aside |= head.With
	}
	return nil
}

// settlePinned stores the pinned head under the hold's fence. If the members have changed
// so far that its grants or endorsements no longer count, the present ones must show the same version.
func (h *Hold) settlePinned() (err error) {
	c, head, term := h.call, h.head, h.pinnedIn
	for aside := quorum.Set(0); err == nil; head, err = h.choose(aside) {
		if !head.Mark.SameVersion(h.head.Mark) {
			aside |= head.With // a write that was left half done must not surface inside the hold
			continue
		}
		err = h.settle(head, h.version)
		if !errors.Is(err, fault.ErrInvalid) || term == c.port.Roster().Term() {
			break
		}
		term = c.port.Roster().Term()
	}
	return err
}

// settled returns the name's chosen head, taking the exclusive lock to settle it.
// It starts over if nodes refuse, as one does whose later head the grants left out.
func (c *call) settled(try bool) (*version, error) {
	const attempts = 3
	for attempt := 1; ; attempt++ {
		h, err := c.enter(wire.Action_SETTLE, Terms{Try: try}, false)
		if err != nil {
			return nil, err
		}
		err = h.ready()
		if h.leave(); !errors.Is(err, fault.ErrInvalid) || attempt == attempts {
			return h.version, err
		}
	}
}

// head returns the name's head as a read lock shows it. The lock is let go at
// once, because a chosen version never changes.
func (c *call) head(action wire.Action, try bool) (v *version, head *history.Head, err error) {
	h, err := c.enter(action, Terms{Groups: []string{lock.ReadGroup}, Try: try}, action == wire.Action_READ && !try)
	if err != nil {
		return nil, nil, err
	}
	head, err = h.choose(0)
	if err == nil && head.Chosen {
		v = h.versionOf(head.Mark)
	}
	if h.leave(); err != nil || v != nil {
		return v, head, err
	}
	v, err = c.settled(try)
	return v, nil, err
}

// announce sends a commit certificate to some nodes, and the version itself to
// those of them that lack it.
func (c *call) announce(v *version, certificate []byte, to, lacking quorum.Set) {
	m := c.message(wire.Action_SETTLE)
	m.Kind = &wire.Message_Commit{Commit: &wire.Commit{}}
	out := journal.Outgoing{To: to, Message: m, Extra: &wire.Extra{Certificate: certificate}, Unhurried: true}
	if lacking != 0 && v.record.Hist != nil {
		whole := &wire.Extra{Certificate: certificate, Records: []*wire.Signed{v.record.Signed}, Body: v.sealed.Body}
		out.Own = map[quorum.Node]*wire.Extra{}
		for n := range lacking.Nodes() {
			out.Own[n] = whole
		}
	}
	c.port.Send(out)
}

// last returns the highest version that is certified or that a quorum agrees on,
// and whether some node knows of a later one. It takes no lock.
func (c *call) last(action wire.Action) (v *version, pending bool, err error) {
	m := c.message(action)
	m.Kind = &wire.Message_Peek{Peek: &wire.Peek{}}
	var reports []history.Report
	var heard quorum.Set
	v = &version{}
	err = c.ask(question{message: m, count: c.aQuorum(), forget: func() { reports, heard = nil, 0 }, hear: func(e Event) progress {
		if e.Reply.GetPeeked() != nil && e.Reply.Name == c.name {
			reports, heard = append(reports, history.Report{Statement: e.Statement, Evidence: e.Extra.GetEvidence()}), heard|quorum.Only(e.Node)
		}
		if !c.quorums.IsQuorum(heard) {
			return lacking
		}
		if v.mark, pending = c.judge().Last(reports); pending {
			return passable
		}
		return complete
	}})
	for _, r := range reports {
		v.takeRecord(c.name, r.Evidence.GetRecord())
	}
	c.past.learn(c.name, v.mark)
	return v, pending, err
}

// current is last, but finishes a write that was left half done, if nobody holds
// the name.
func (c *call) current(action wire.Action) (*version, error) {
	v, pending, err := c.last(action)
	if err != nil || !pending {
		return v, err
	}
	settled, _, err := c.head(action, true)
	if errors.Is(err, fault.ErrBusy) && !timedOut(err) {
		return v, nil
	}
	return settled, err
}
