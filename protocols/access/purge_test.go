package access_test

import (
	"testing"

	"github.com/quorate/quorate/crypto/seal"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

// commit writes a version to the nodes, and returns it with what shows it to be chosen.
func (r *rig) commit(before *wire.Mark, nodes ...int) (draft, *wire.Extra) {
	fence := 10 * (before.GetVersion() + 1)
	h, d := r.lock("writer", wire.Action_WRITE, fence, nodes...), r.draft("writer", name, fence, before)
	var receipts []*wire.Receipt
	for _, n := range nodes {
		receipts = append(receipts, r.store(h, n, wire.Action_WRITE, d).Receipt)
	}
	chosen := &wire.Extra{Certificate: history.Certify(d.Mark(), receipts), Evidence: &wire.Evidence{Record: d.Signed}}
	r.announce(chosen, nodes...)
	r.release(h, true)
	return d, chosen
}

func (r *rig) announce(extra *wire.Extra, nodes ...int) {
	for _, n := range nodes {
		m := r.message(wire.Action_SETTLE)
		m.Kind = &wire.Message_Commit{Commit: &wire.Commit{}}
		r.tell(n, "writer", m, extra)
	}
}

func (r *rig) purge(node int, user string, before uint64, extra *wire.Extra) answer {
	m := r.message(wire.Action_PURGE)
	m.Kind = &wire.Message_Purge{Purge: &wire.Purge{Before: before}}
	return r.tell(node, user, m, extra)
}

// bring asks for a share of a version's capsule, as that of some version or of none.
func (r *rig) bring(node int, d draft, as *wire.Mark) answer {
	capsule, err := seal.Capsule(d.body)
	if err != nil {
		r.Fatal(err)
	}
	m := r.message(wire.Action_READ)
	m.Kind = &wire.Message_Fetch{Fetch: &wire.Fetch{Version: as.GetVersion(), Hash: as.GetHash(), Body: true, Share: true, Capsule: d.Capsule}}
	return r.tell(node, "reader", m, &wire.Extra{Capsule: capsule.Bytes()})
}

func TestOnlyAQuorumsAgreementErasesAndNothingBringsItBack(t *testing.T) {
	r := newRig(t)
	first, firstChosen := r.commit(nil, 0, 1, 2)
	second, chosen := r.commit(first.Mark(), 0, 1, 2)

	r.refused(r.purge(0, "reader", 2, chosen), "lacks the write right")
	r.refused(r.purge(0, "writer", 2, nil), "certificate")
	r.refused(r.purge(0, "writer", 3, chosen), "must be deleted")
	var receipts []*wire.Receipt
	for n := range 3 {
		receipts = append(receipts, r.purge(n, "writer", 2, chosen).Receipt)
	}
	certified := history.CertifyPurge(2, receipts)
	r.refused(r.purge(0, "writer", 2, &wire.Extra{Purge: history.CertifyPurge(2, receipts[:2])}), "not from a quorum")
	r.refused(r.purge(0, "writer", 3, &wire.Extra{Purge: certified}), "says something else")
	if r.bring(0, first, first.Mark()).Reply.Share == nil {
		t.Fatal("the version is gone before a certificate came")
	}

	// Node 3 never had either version.
	for n := range 4 {
		if a := r.purge(n, "writer", 2, &wire.Extra{Purge: certified}); a.Reply.GetPurged().GetSwept() != 2 || !a.synced {
			t.Fatalf("node %d answers %v", n, a.Reply)
		}
		for _, as := range []*wire.Mark{nil, first.Mark(), {Version: 9}} {
			if a := r.bring(n, first, as); a.Reply.Share != nil || len(a.extra.GetBody()) > 0 {
				t.Errorf("node %d serves the purged version as version %d", n, as.GetVersion())
			}
		}
	}
	r.announce(&wire.Extra{Certificate: firstChosen.Certificate, Records: []*wire.Signed{first.Signed}, Body: first.body}, 3)
	if stored := r.cores[3].Disk.Copy(name, first.Mark()); !stored.GetPurged() || stored.BodySize > 0 {
		t.Errorf("a repair has left node 3 with %v", stored)
	}
	r.refused(r.bring(3, first, nil), "purged version")
	if r.bring(3, second, second.Mark()).Reply.Share == nil {
		t.Error("a node that knows the purged capsules gives no share for another")
	}

	again := &wire.Hist{Name: name, Version: 3, Prev: second.Hash[:], Fence: 30, Size: first.Size, Body: first.Body, Capsule: first.Capsule}
	h := r.lock("writer", wire.Action_WRITE, 30, 0)
	r.refused(r.store(h, 0, wire.Action_WRITE, draft{history.Sign(r.Roster.Notary(), rostertest.Key("writer"), again), first.body}), "purged version")

	for what, c := range map[string]struct {
		claims []*wire.Purge
		want   uint64
	}{
		"one node's word":                {[]*wire.Purge{{Before: 3}, nil, nil, nil}, 0},
		"a certificate of another purge": {[]*wire.Purge{{Before: 3, Certificate: certified.Certificate}, nil, nil, nil}, 0},
		"one node's certificate":         {[]*wire.Purge{{Before: 3}, certified, nil, nil}, 2},
		"two nodes' word":                {[]*wire.Purge{{Before: 9}, nil, {Before: 2}, nil}, 2},
	} {
		if got := history.Floor(r.checker, r.Roster.Quorums(), name, c.claims).Before; got != c.want {
			t.Errorf("%s proves a floor of %d, want %d", what, got, c.want)
		}
	}
}
