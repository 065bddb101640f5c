package verdict

import (
	"bytes"
	"cmp"
	"errors"

	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/wire"
)

func sameIncarnation(a, b *wire.Head) bool { return a.Node == b.Node && a.Incarnation == b.Incarnation }

func fork(one, other *wire.Signed) *wire.Verdict {
	return &wire.Verdict{Evidence: &wire.Verdict_Fork{Fork: &wire.Fork{One: one, Other: other}}}
}

func checkFork(checker *journal.Checker, f *wire.Fork) (Finding, error) {
	one, err := checker.Head(f.GetOne())
	other, otherErr := checker.Head(f.GetOther())
	switch err = cmp.Or(err, otherErr); {
	case err != nil:
		return Finding{}, err
	case !sameIncarnation(one, other):
	case one.Seq == other.Seq && !bytes.Equal(f.One.Body, f.Other.Body),
		// The hash of a head covers its signature, and Ed25519 lets nobody else vary that.
		one.Seq+1 == other.Seq && !journal.Follows(f.One, other):
		return found(other, DenyGrant, "kept two journals: it signed two different versions of its batch %d, so that it could deny to some what it had told others", one.Seq), nil
	}
	return Finding{}, errNothing
}

// Contradiction returns the verdict, if there is one, that two grants of one node make.
func Contradiction(a, b journal.Statement) *wire.Verdict {
	if !sameIncarnation(a.Head, b.Head) {
		return nil
	}
	order := cmp.Or(cmp.Compare(a.Head.Seq, b.Head.Seq), cmp.Compare(a.Receipt.Index, b.Receipt.Index))
	if order > 0 {
		a, b = b, a
	}
	if order == 0 || !numbersFall(a.Reply.GetGrant(), b.Reply.GetGrant()) {
		return nil
	}
	return pair(a.Receipt, b.Receipt)
}

func pair(earlier, later *wire.Receipt) *wire.Verdict {
	return &wire.Verdict{Evidence: &wire.Verdict_Pair{Pair: &wire.Pair{Earlier: earlier, Later: later}}}
}

func numbersFall(earlier, later *wire.Grant) bool {
	return earlier != nil && later != nil && !later.Renewal &&
		(later.WriteNumber < earlier.WriteNumber || later.ReadNumber < earlier.ReadNumber ||
			later.WriteNumber == earlier.WriteNumber && later.ReadNumber == earlier.ReadNumber)
}

// acknowledged returns the head that a record says the node has taken, or nil.
func acknowledged(r *wire.Record) (name string, head *wire.Mark) {
	if c := r.GetCommitted(); c.GetAdopted() {
		return c.Name, c.Mark
	}
	return r.GetReply().GetName(), r.GetReply().GetStored()
}

// stale reports whether a reply gives a head below one that was acknowledged before.
func stale(r *wire.Reply, acknowledged *wire.Mark) bool {
	return (r.GetGrant() != nil || r.GetPeeked() != nil) && history.HeadIn(r).Compare(acknowledged) < 0
}

func checkPair(checker *journal.Checker, p *wire.Pair) (Finding, error) {
	before, earlier, err := checker.Record(p.GetEarlier())
	after, later, laterErr := checker.Record(p.GetLater())
	if err = cmp.Or(err, laterErr); err != nil {
		return Finding{}, err
	}
	if !sameIncarnation(before, after) || cmp.Or(cmp.Compare(before.Seq, after.Seq), cmp.Compare(p.Earlier.Index, p.Later.Index)) >= 0 {
		return Finding{}, errors.New("its records do not follow each other in one run of one node")
	}
	reply := later.GetReply()
	if name, head := acknowledged(earlier); head != nil && name == reply.GetName() && stale(reply, head) {
		given := history.HeadIn(reply)
		return found(after, StaleData, "served stale data: it had acknowledged version %d of %q under fence %d, and then told %s that its latest was version %d under fence %d",
			head.Version, name, head.Fence, reply.User, given.GetVersion(), given.GetFence()), nil
	}
	if a, b := earlier.GetReply().GetGrant(), reply.GetGrant(); numbersFall(a, b) {
		return found(after, WrongNumber, "gave a wrong lock number: after write number %d and read number %d, its next grant to %s had %d and %d",
			a.WriteNumber, a.ReadNumber, reply.User, b.WriteNumber, b.ReadNumber), nil
	}
	return Finding{}, errNothing
}
