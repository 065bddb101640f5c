package history

import (
	"errors"
	"slices"

	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/vclock"
	"github.com/quorate/quorate/protocols/wire"
)

// Report is the head that one node gave, with whatever it offered to back it.
type Report struct {
	journal.Statement
	Evidence *wire.Evidence
}

func (r Report) mark() *wire.Mark { return HeadIn(r.Reply) }

// Head is what a reader makes of a quorum's reports.
type Head struct {
	Mark *wire.Mark
	// Chosen says that the version can never be undone. If it is not chosen, its
	// writer died part-way and the name must be settled.
	Chosen bool
	// Receipts are the reports that show Mark to be the highest head, and
	// Evidence is what backs it.
	Receipts []*wire.Receipt
	Evidence *wire.Evidence
	// With are the nodes that reported this version, and Behind the others.
	With, Behind quorum.Set

	unanimous   bool // Receipts all report Mark, and so make a certificate
	certificate []byte
}

// Certified returns the head that a writer knows from its own commit certificate.
func Certified(mark *wire.Mark, receipts []*wire.Receipt) *Head {
	return &Head{Mark: mark, Chosen: true, Receipts: receipts, unanimous: true}
}

// Certificate returns the commit certificate of a chosen head. Version zero needs
// none and may have none.
func (h *Head) Certificate() []byte {
	if h.certificate == nil && h.unanimous && h.Mark.GetFence() > 0 {
		h.certificate = Certify(h.Mark, h.Receipts)
	}
	return h.certificate
}

// Judge decides on the reports for one name.
type Judge struct {
	Roster *roster.Roster
	// Quorums is the system that the reports were gathered under.
	Quorums quorum.System
	Checker *journal.Checker
	Name    string
	Wall    int64
	// Known, if set, is a version that the judge itself knows to be committed.
	Known *wire.Mark
}

// Choose returns the head that the grants of a hold pin, or nil if more reports
// are needed. A report that nothing backs is set aside.
func (j Judge) Choose(reports []Report) *Head {
	head := j.agreed(reports)
	if head == nil {
		head = j.highest(reports)
	}
	if head != nil {
		head.With = nodesOf(reports, head.Mark.SameVersion)
		head.Behind = nodesOf(reports, func(m *wire.Mark) bool { return !m.SameVersion(head.Mark) })
	}
	return head
}

// agreed returns the head, if any, that a quorum reports under one fence. An
// honest node has checked its record, so no signature needs checking here.
func (j Judge) agreed(reports []Report) *Head {
	for _, r := range reports {
		if nodes := nodesOf(reports, r.mark().Same); j.Quorums.IsQuorum(nodes) {
			head := &Head{Mark: r.mark(), Chosen: true, Evidence: r.Evidence, unanimous: true}
			for _, o := range reports {
				if nodes.Has(o.Node) {
					head.Receipts = append(head.Receipts, o.Receipt)
				}
			}
			return head
		}
	}
	return nil
}

func (j Judge) highest(reports []Report) *Head {
	// The nodes will check the author's ticket by their own clocks.
	walls := make(vclock.Vector, len(j.Roster.Members()))
	for _, r := range reports {
		walls.Observe(r.Node, uint64(max(r.Head.GetWall(), 0)))
	}
	j.Wall = max(j.Wall, int64(walls.Rank(j.Quorums)))

	rest := slices.SortedStableFunc(slices.Values(reports), func(a, b Report) int { return b.mark().Compare(a.mark()) })
	for ; j.Quorums.IsQuorum(nodesOf(rest, anyMark)); rest = rest[1:] {
		top := rest[0]
		evidence, ok := j.backed(top.mark(), top.Evidence, rest)
		if !ok || j.overruled(top, reports) {
			continue
		}
		head := &Head{Mark: top.mark(), Chosen: top.mark().GetVersion() == 0, Evidence: evidence}
		// A record that was settled below its own fence would outrank the versions after it.
		record, _ := ParseAt(j.Name, head.Mark, evidence.GetRecord())
		for _, r := range rest {
			head.Receipts = append(head.Receipts, r.Receipt)
			if head.certificate != nil || !r.mark().SameVersion(head.Mark) {
				continue
			}
			if mark, err := Committed(j.Checker, j.Name, r.Evidence.GetCommitted()); err == nil && mark.SameVersion(head.Mark) && mark.Fence >= record.GetFence() {
				head.Chosen, head.certificate = true, r.Evidence.Committed
			}
		}
		return head
	}
	return nil
}

// CheckSettle is how a node verifies a re-proposal: among reports from a quorum,
// the version must be the highest head, and backed. So a reader can finish a
// write, but never alter or undo one.
func (j Judge) CheckSettle(version *wire.Mark, reports []Report, evidence *wire.Evidence) error {
	for _, r := range reports {
		mark := r.mark()
		if mark.SameVersion(version) && nodesOf(reports, func(m *wire.Mark) bool { return m.Compare(mark) > 0 }) == 0 {
			if _, ok := j.backed(mark, evidence, reports); ok {
				return nil
			}
			break
		}
	}
	return errors.New("the grants do not show that version to be the highest head")
}

// Last returns the highest version that is certified, or that a quorum agrees on.
// It needs no lock. The second result says that some node knows of a later one.
func (j Judge) Last(reports []Report) (last *wire.Mark, pending bool) {
	if head := j.agreed(reports); head != nil {
		last = head.Mark
	}
	for _, r := range reports {
		if r.mark().GetVersion() <= last.GetVersion() {
			continue
		}
		if mark := j.committed(r.Evidence, reports); mark.GetVersion() > last.GetVersion() {
			last = mark
		}
	}
	return last, nodesOf(reports, func(m *wire.Mark) bool { return m.GetVersion() > last.GetVersion() }) != 0
}

func anyMark(*wire.Mark) bool { return true }

func nodesOf(reports []Report, match func(*wire.Mark) bool) (nodes quorum.Set) {
	for _, r := range reports {
		if match(r.mark()) {
			nodes |= quorum.Only(r.Node)
		}
	}
	return nodes
}

// committed returns the mark that some evidence proves to be chosen, or nil. A certificate
// from before the members changed is void, but an honest node that offers one had checked it.
func (j Judge) committed(e *wire.Evidence, reports []Report) *wire.Mark {
	if mark, err := Committed(j.Checker, j.Name, e.GetCommitted()); err == nil {
		return mark
	}
	if mark := Claimed(e); j.Quorums.HasHonest(claimants(reports, mark)) {
		return mark
	}
	return nil
}

// Claimed returns the mark that a node says is committed, unchecked.
func Claimed(e *wire.Evidence) *wire.Mark {
	var certificate wire.Certificate
	if certificate.UnmarshalVTUnsafe(e.GetCommitted()) != nil {
		return nil
	}
	return certificate.Mark.Bare()
}

func claimants(reports []Report, mark *wire.Mark) (nodes quorum.Set) {
	for _, r := range reports {
		if Claimed(r.Evidence).Same(mark) {
			nodes |= quorum.Only(r.Node)
		}
	}
	return nodes
}
