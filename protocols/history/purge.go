package history

import (
	"errors"

	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// A purge is a floor, which only rises. The versions below it keep their records, and lose
// their bodies and capsules. It never passes the last chosen version that has content, so a
// head can always be settled.

// CheckFloor says whether a chosen version lets the versions before a number be purged.
func CheckFloor(before uint64, chosen Record) error {
	if before <= chosen.Version || before == chosen.Version+1 && chosen.Deleted() {
		return nil
	}
	return errors.New("the latest version must be deleted before it is purged")
}

// CertifyPurge returns the purge that a quorum has agreed to in those receipts.
func CertifyPurge(before uint64, receipts []*wire.Receipt) *wire.Purge {
	return &wire.Purge{Before: before, Certificate: wire.Encode(&wire.Certificate{Receipts: receipts})}
}

// CheckPurge verifies that a quorum agreed to a purge.
func CheckPurge(c *journal.Checker, name string, p *wire.Purge) error {
	var certificate wire.Certificate
	if p.GetBefore() == 0 || len(p.Certificate) > maxCertificate(c.Quorums()) || certificate.UnmarshalVTUnsafe(p.Certificate) != nil {
		return errors.New("the purge's certificate is missing or malformed")
	}
	return c.Quorum(certificate.Receipts, name, func(s journal.Statement) bool { return s.Reply.GetPurged().GetBefore() == p.Before })
}

// Floor returns the highest purge among the nodes' claims that an honest node must have
// made, or that a certificate proves. Claims are indexed by node, and may be nil.
func Floor(c *journal.Checker, quorums quorum.System, name string, claims []*wire.Purge) *wire.Purge {
	floors := make([]uint64, len(claims))
	for n, p := range claims {
		floors[n] = p.GetBefore()
	}
	floor := &wire.Purge{Before: quorum.Vouched(quorums, floors)}
	for _, p := range claims {
		if p.GetBefore() > floor.Before && CheckPurge(c, name, p) == nil {
			floor = &wire.Purge{Before: p.Before, Certificate: p.Certificate}
		}
	}
	return floor
}

// Purged returns the object with another state of its purge, and the head's copy after that.
func Purged(o *wire.Object, p *wire.Purge, head *wire.Copy) *wire.Object {
	next := successor(o)
	next.Purge, next.Copy = p, head
	return next
}

// Completed returns the object of a node that has every chosen record up to a version.
func Completed(o *wire.Object, version uint64) *wire.Object {
	next := successor(o)
	next.Whole = max(next.Whole, version)
	return next
}

// KnowsPurged reports whether the node has the records of all purged versions, and has
// been through them. Only then can it tell that a capsule is none of theirs.
func KnowsPurged(o *wire.Object) bool {
	p := o.GetPurge()
	return p.GetSwept() >= p.GetBefore() && o.GetWhole()+1 >= p.GetBefore()
}
