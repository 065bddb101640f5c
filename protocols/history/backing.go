package history

import (
	"slices"

	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/vclock"
	"github.com/quorate/quorate/protocols/wire"
)

// The tests here decide which reports are set aside. That is always safe, since any quorum
// of the others will do.

// backed reports whether mark was really proposed under its fence, and returns the evidence
// that shows a node so. Without this a liar could lift an abandoned version above a chosen one.
func (j Judge) backed(mark *wire.Mark, evidence *wire.Evidence, reports []Report) (*wire.Evidence, bool) {
	if j.attested(mark, evidence, nodesOf(reports, mark.Same)) {
		return evidence, true
	}
	// Only the record is left, which no honest node may have checked. A writer could have
	// signed it for a liar, with any fence and on top of versions that never were.
	record, ok := j.signed(mark, evidence)
	counters := make(vclock.Vector, len(j.Roster.Members()))
	for _, r := range reports {
		counters.Observe(r.Node, r.Head.GetClock())
	}
	if !ok || mark.Fence > lock.HighestFence(j.Wall, counters.Rank(j.Quorums)) {
		return nil, false
	}
	return j.extends(record.Before(), evidence, reports)
}

// attested reports whether an honest node is known to have stored or endorsed that very mark.
func (j Judge) attested(mark *wire.Mark, evidence *wire.Evidence, reporters quorum.Set) bool {
	if mark.Same(nil) || j.Quorums.HasHonest(reporters) {
		return true
	}
	if committed, err := Committed(j.Checker, j.Name, evidence.GetCommitted()); err == nil && committed.Same(mark) {
		return true
	}
	endorsed, err := Endorsed(j.Checker, j.Name, evidence.GetEndorsement())
	return err == nil && endorsed.Same(mark)
}

// signed returns the mark's record, and whether that is by someone who may still write.
func (j Judge) signed(mark *wire.Mark, evidence *wire.Evidence) (Record, bool) {
	record, err := Parse(j.Name, evidence.GetRecord())
	return record, err == nil && record.Mark().Same(mark) && record.Authentic(j.Roster.Notary()) &&
		j.Roster.User(record.AuthorKey()).May(roster.Write, j.Name, j.Wall)
}

// extends reports whether the version before a record is a real one, and returns the record's
// evidence with a certificate of that, if there is one. A change of members voids certificates,
// but leaves every member knowing what was committed.
func (j Judge) extends(before *wire.Mark, evidence *wire.Evidence, reports []Report) (*wire.Evidence, bool) {
	certifies := func(e *wire.Evidence) bool {
		mark, err := Committed(j.Checker, j.Name, e.GetCommitted())
		return err == nil && mark.SameVersion(before)
	}
	if before.Version == 0 || before.SameVersion(j.Known) || certifies(evidence) {
		return evidence, true
	}
	var claiming quorum.Set
	for _, r := range reports {
		if !Claimed(r.Evidence).SameVersion(before) {
			continue
		}
		if claiming |= quorum.Only(r.Node); certifies(r.Evidence) {
			return &wire.Evidence{Record: evidence.Record, Committed: r.Evidence.Committed}, true
		}
	}
	return evidence, j.Quorums.HasHonest(claiming) || j.Quorums.HasHonest(nodesOf(reports, before.SameVersion))
}

// overruled reports whether a head outranks a version that the reports prove to be committed, and
// yet would undo it. Only a writer that broke the rules can have made such a head.
func (j Judge) overruled(top Report, reports []Report) bool {
	var before *wire.Mark
	if record, err := ParseAt(j.Name, top.mark(), top.Evidence.GetRecord()); err == nil {
		before = record.Before()
	}
	return slices.ContainsFunc(reports, func(r Report) bool {
		claimed := Claimed(r.Evidence)
		return top.mark().Compare(claimed) > 0 && Consistent(claimed, top.mark(), before) != nil && j.committed(r.Evidence, reports) != nil
	})
}

// Backs is the test that [Judge.Choose] puts a head to, for when too few nodes are left to
// report a quorum's heads. Reporters are the nodes that have that very mark. The caller must
// check the fence and the chain.
func (j Judge) Backs(mark *wire.Mark, evidence *wire.Evidence, reporters quorum.Set) bool {
	_, signed := j.signed(mark, evidence)
	return signed || j.attested(mark, evidence, reporters)
}
