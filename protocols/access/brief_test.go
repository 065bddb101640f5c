package access_test

import (
	"testing"

	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/wire"
)

func TestABriefGrantLeavesOutOnlyWhatItWasToldTo(t *testing.T) {
	r := newRig(t)
	d, certificate := r.commit(nil, 0, 1, 2)
	r.announce(certificate, 0, 1, 2)
	m := readRequest(r.message(wire.Action_READ))
	m.GetRequest().Brief = new(uint32(1))
	for n := range 2 {
		a := r.tell(n, "reader", m, nil)
		if a.extra.Share == nil || !a.synced || (a.extra.Body != nil) != (n == 1) {
			t.Errorf("node %d gives %d bytes of share, synced: %v, and %d of body", n, len(a.extra.Share), a.synced, len(a.extra.Body))
		}
		if _, err := history.Committed(r.checker, name, a.extra.Evidence.Committed); err == nil || !history.Claimed(a.extra.Evidence).SameVersion(d.Mark()) {
			t.Errorf("node %d should name what is committed, and not prove it: %v", n, err)
		}
	}
	m.GetRequest().Brief = nil
	if _, err := history.Committed(r.checker, name, r.tell(0, "reader", m, nil).extra.Evidence.Committed); err != nil {
		t.Errorf("asked again: %v", err)
	}
}

func TestARankNeedsProofToPassAnyoneOrToMoveTheCounter(t *testing.T) {
	r := newRig(t)
	r.lock("writer", wire.Action_LOCK, 1, 0)
	m := r.message(wire.Action_LOCK)
	m.Kind = &wire.Message_Request{Request: &wire.Request{LeaseMs: 1000}}
	stamp := r.tell(0, "other", m, nil).Reply.GetWait().GetStamp()
	for _, rank := range []uint64{stamp - 1, stamp + 1} {
		m.GetRequest().Rank = rank
		r.refused(r.tell(0, "other", m, nil), "not from a quorum")
	}
	m.GetRequest().Rank = stamp
	if a := r.tell(0, "other", m, nil); a.Reply.GetWait() == nil {
		t.Errorf("the node's own stamp as the rank: %v", a.Reply)
	}
}
