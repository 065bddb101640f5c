package history

import (
	"errors"

	"github.com/quorate/quorate/protocols/wire"
)

// The functions here are a node's rules for one name. An Object is never changed
// in place: replies that are still on their way point into it. A nil Object is a
// name that was never written.

// EvidenceOf returns what backs the object's head.
func EvidenceOf(o *wire.Object) *wire.Evidence {
	return &wire.Evidence{Record: o.GetCopy().GetRecord(), Committed: o.GetCertificate(), Endorsement: o.GetEndorsement()}
}

// Learn returns the object after a verified commit certificate, and whether that
// was news. It never moves the head.
func Learn(o *wire.Object, mark *wire.Mark, certificate []byte) (*wire.Object, bool) {
	known := o.GetCommitted()
	if mark.Version < known.GetVersion() || mark.Version == known.GetVersion() && mark.Fence <= known.GetFence() {
		return o, false
	}
	next := successor(o)
	next.Committed, next.Certificate = mark, certificate
	if mark.Same(next.Head) {
		next.Endorsement = nil
	}
	return extendWhole(next), true
}

// Admissible says why mark may not become the object's head, if it may not.
// Before is the version that it extends.
func Admissible(o *wire.Object, mark, before *wire.Mark) error {
	if mark.Compare(o.GetHead()) <= 0 {
		return errors.New("the node holds a later head")
	}
	return Consistent(o.GetCommitted(), mark, before)
}

// Consistent refuses a head that would undo a committed version. Before is the version that
// the head extends, or nil if that is unknown.
func Consistent(committed, mark, before *wire.Mark) error {
	switch version := committed.GetVersion(); {
	case mark.GetVersion() < version,
		mark.GetVersion() == version && !mark.SameVersion(committed),
		mark.GetVersion() == version+1 && before != nil && !before.SameVersion(committed):
		return errors.New("the record contradicts a committed version")
	}
	return nil
}

// Adopt returns the object with a new head, which must be [Admissible].
func Adopt(o *wire.Object, mark *wire.Mark, stored *wire.Copy, endorsement []byte) *wire.Object {
	next := successor(o)
	next.Head, next.Copy, next.Endorsement = mark, stored, endorsement
	return extendWhole(next)
}

// successor returns a copy that may be changed.
func successor(o *wire.Object) *wire.Object {
	return &wire.Object{
		Head: o.GetHead(), Copy: o.GetCopy(), Committed: o.GetCommitted(), Certificate: o.GetCertificate(), Endorsement: o.GetEndorsement(),
		Purge: o.GetPurge(), Whole: o.GetWhole(),
	}
}

// extendWhole counts a committed head that follows on from an unbroken chain.
func extendWhole(next *wire.Object) *wire.Object {
	if next.Committed.GetVersion() == next.Whole+1 && next.Committed.SameVersion(next.Head) {
		next.Whole++
	}
	return next
}
