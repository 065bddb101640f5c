package caller

import (
	"errors"

	"github.com/quorate/quorate/protocols/access"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// Change is a new version of an object.
type Change struct {
	Data   []byte
	Large  *Large // in the place of Data
	Delete bool
	// IfVersion, if set, is the version that the object must have. Zero means that
	// it must not exist.
	IfVersion *uint64
}

func (ch Change) action() wire.Action {
	if ch.Delete {
		return wire.Action_DELETE
	}
	return wire.Action_WRITE
}

func (ch Change) size() uint64 {
	if ch.Large != nil {
		return ch.Large.Ref.GetSize()
	}
	return uint64(len(ch.Data))
}

func (ch Change) seal(c *call) (history.Sealed, error) {
	if ch.Large != nil {
		return ch.Large.seal(c)
	}
	if err := history.CheckSize(ch.Data); err != nil || ch.Delete {
		return history.Sealed{}, err
	}
	return history.Seal(c.port.Roster(), c.name, ch.Data)
}

// Write makes a change under an exclusive lock of its own, and returns the version.
func (c *Caller) Write(port Port, name string, change Change) (uint64, error) {
	call := c.call(port, name)
	sealed, err := change.seal(call)
	if err != nil {
		return 0, err
	}
	h, err := call.enter(change.action(), Terms{}, false)
	if err != nil {
		return 0, err
	}
	defer h.leave()
	return h.write(change, sealed)
}

// Write makes a change under the hold, and returns the version.
func (h *Hold) Write(change Change) (uint64, error) {
	if h.Group() != "" {
		return 0, fault.New(fault.ErrInvalid, "%q is held by the group %s, and a write takes an exclusive hold", h.call.name, h.Group())
	}
	sealed, err := change.seal(h.call)
	if err != nil {
		return 0, err
	}
	h.call.op = 0
	return h.write(change, sealed)
}

func (h *Hold) write(change Change, sealed history.Sealed) (uint64, error) {
	c := h.call
	if err := h.ready(); err != nil {
		return 0, err
	}
	if err := h.check(change); err != nil {
		return 0, err
	}
	if !change.Delete {
		if err := h.checkQuota(change.size()); err != nil {
			return 0, err
		}
	}
	r := c.port.Roster()
	hist := &wire.Hist{
		Name: c.name, Version: h.head.Mark.GetVersion() + 1, Fence: h.Fence(), Prev: h.head.Mark.GetHash(),
		Size: change.size(), Epoch: uint64(r.Epoch()), Clock: c.Outlook.vector(c.quorums), Time: c.port.Now().Wall,
	}
	hist.Body, hist.Capsule = sealed.Digests()
	p := &proposal{action: change.action(), before: h.head}
	if change.Large != nil {
		if err := change.Large.describe(c, hist); err != nil {
			return 0, err
		}
		p.receipts = change.Large.Receipts
	}
	record := history.Sign(r.Notary(), c.Key, hist)
	p.version = &version{mark: record.Mark(), record: record, sealed: sealed}
	usage := h.usage.with(record) // now, since a renewal may count it before the commit ends
	err := h.commit(p)
	switch {
	case err == nil:
		h.usage = usage
		return hist.Version, nil
	case h.unfinished == nil:
		return 0, err
	}
	return 0, fault.Because(err, err.Error()+"; the write may yet take effect, so read the object before you repeat it", nil)
}

// check holds a change against the pinned head.
func (h *Hold) check(change Change) error {
	if change.IfVersion == nil && !change.Delete {
		return nil
	}
	v := h.version
	if err := v.describe(h.call); err != nil {
		return err
	}
	switch want, absent := change.IfVersion, v.record.Deleted(); {
	case want == nil, *want == 0 && absent, *want == v.mark.GetVersion():
	case absent:
		return fault.New(fault.ErrConflict, "version conflict: %q does not exist, and version %d was expected; nothing was written", h.call.name, *want)
	default:
		return fault.New(fault.ErrConflict, "version conflict: %q is at version %d, not %d; nothing was written, so read it again", h.call.name, v.mark.Version, *want)
	}
	if change.Delete && v.record.Deleted() {
		return h.call.notFound(v)
	}
	return nil
}

// proposal is a version on its way to being the head under the hold's fence.
type proposal struct {
	action      wire.Action
	version     *version
	before      *history.Head  // what a new one extends
	endorsement []byte         // of an old one
	receipts    []*wire.Signed // for the bulk of a new one
}

// settle proposes the highest head, of which v is the whole, under the hold's fence.
func (h *Hold) settle(head *history.Head, v *version) error {
	if err := h.call.past.check(h.call.name, head.Mark); err != nil {
		return err
	}
	mark := head.Mark.Under(h.Fence())
	m := h.call.message(wire.Action_SETTLE)
	m.Kind = &wire.Message_Endorse{Endorse: &wire.Endorse{Hold: h.attempt.ID(), Mark: mark}}
	receipts, _, err := h.vote(m, mark, (*wire.Reply).GetEndorsed, func(*lock.Vote) *wire.Extra {
		return &wire.Extra{Receipts: head.Receipts, Evidence: head.Evidence}
	})
	if err != nil {
		return err
	}
	v.mark = mark
	return h.commit(&proposal{action: wire.Action_SETTLE, version: v, endorsement: history.Certify(mark, receipts)})
}

// commit has a quorum store a proposal. Until that is known to have happened, the
// hold signs no other: two records under one fence could both be chosen.
func (h *Hold) commit(p *proposal) error {
	c, v := h.call, p.version
	entitled := h.unfinished == p || c.port.Roster().User(c.Key.Public()).May(access.RightsFor(p.action), c.name, c.port.Now().Wall)
	h.unfinished = p
	m := c.message(p.action)
	m.Kind = &wire.Message_Store{Store: &wire.Store{Hold: h.attempt.ID(), Mark: v.mark, Record: v.record.Signed}}
	receipts, stored, err := h.vote(m, v.mark, (*wire.Reply).GetStored, func(vote *lock.Vote) *wire.Extra {
		extra := &wire.Extra{Endorsement: p.endorsement, BulkReceipts: p.receipts}
		if p.before != nil && !history.Claimed(vote.Evidence).SameVersion(p.before.Mark) {
			extra.Certificate = p.before.Certificate()
		}
		if !vote.Grant.Head.SameVersion(v.mark) {
			extra.Body = v.sealed.Body
		}
		return extra
	})
	if errors.Is(err, fault.ErrDenied) && !entitled {
		h.unfinished = nil // no honest node took it, and the hold may go on reading
	}
	if err != nil {
		return err
	}
	h.head, h.version, h.unfinished, h.stored = history.Certified(v.mark, receipts), v, nil, true
	c.past.learn(c.name, v.mark)
	c.announce(v, h.head.Certificate(), c.quorums.All(), c.quorums.All()&^stored)
	return nil
}

// vote sends a message under each of the hold's grants, until a quorum answers
// with the mark. It picks up more grants if those that it has fall short. It also
// returns the nodes that took the message, or that it is on its way to.
func (h *Hold) vote(m *wire.Message, mark *wire.Mark, markIn func(*wire.Reply) *wire.Mark, extra func(*lock.Vote) *wire.Extra) ([]*wire.Receipt, quorum.Set, error) {
	for {
		if receipts, reached, err := h.voteOnce(m, mark, markIn, extra); !errors.Is(err, errRegrouped) {
			return receipts, reached, err
		}
	}
}

func (h *Hold) voteOnce(m *wire.Message, mark *wire.Mark, markIn func(*wire.Reply) *wire.Mark, extra func(*lock.Vote) *wire.Extra) ([]*wire.Receipt, quorum.Set, error) {
	c := h.call
	var receipts []*wire.Receipt
	var agreed, first, sent quorum.Set
	var refused refusals
	used := make([]uint64, c.quorums.Seats()) // the grant that the message last went under
	hedge := c.Outlook.hedge()
	start := c.now()
	for deadline, widened := start+hedge, false; ; {
		if err := h.Err(); err != nil {
			return nil, 0, err
		}
		out := journal.Outgoing{Message: m, Own: map[quorum.Node]*wire.Extra{}}
		for n := range (c.quorums.All() &^ agreed).Nodes() {
			if v := h.attempt.Vote(n); v != nil && v.Grant.Serial != used[n] {
				used[n], out.To, out.Own[n] = v.Grant.Serial, out.To|quorum.Only(n), extra(v)
				out.Own[n].Grant = v.Grant.Serial
			}
		}
		if out.To != 0 {
			sent |= out.To
			c.port.Send(out)
		}
		if first == 0 {
			first = out.To
		}

		e, err := c.next(deadline)
		if err != nil {
			return nil, 0, c.noQuorum(c.quorums.All()&^agreed, err)
		}
		now := c.now()
		switch {
		case e.regrouped:
			return nil, 0, errRegrouped
		case e.Reply == nil || e.Reply.Id != m.Id || agreed.Has(e.Node):
		case e.Reply.GetRefusal().GetCause() == wire.Refusal_NO_GRANT:
			sent &^= quorum.Only(e.Node)
			h.attempt.Ask(now, quorum.Only(e.Node))
			h.flush(now)
		case !refused.note(e.Statement) && e.Reply.Name == c.name && mark.Same(markIn(e.Reply)):
			receipts, agreed = append(receipts, e.Receipt), agreed|quorum.Only(e.Node)
			if c.quorums.IsQuorum(agreed) {
				c.Outlook.timed(start, now, first&^agreed)
				return receipts, agreed | sent&^refused.nodes, nil
			}
		}
		for n := range (e.Reconnected&c.quorums.All() | refused.outdated(c.port.Roster().Epoch())).Nodes() {
			used[n] = 0
		}
		if err := c.refused(&refused); err != nil {
			return nil, 0, err
		}
		if now >= start+c.Patience {
			return nil, 0, c.noQuorum(c.quorums.All()&^agreed, nil)
		}
		if !widened && (now >= deadline || first&(c.Outlook.Down()|refused.nodes) != 0) {
			widened, deadline = true, start+c.Patience
			h.attempt.Ask(now, c.quorums.All()&^first)
			h.flush(now)
		}
	}
}
