package access_test

import (
	"testing"

	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

// Node 0 lies. Nodes 1 and 2 have purged, and so take a head without its body. A writer
// then has a certificate for a capsule that no honest node has checked.
func TestACertificateDoesNotVouchForACapsule(t *testing.T) {
	r := newRig(t)
	first, _ := r.commit(nil, 0, 1, 2, 3)

	gone := draft{Record: history.Sign(r.Roster.Notary(), rostertest.Key("writer"), &wire.Hist{Name: name, Version: 2, Prev: first.Hash[:], Fence: 20})}
	h := r.lock("writer", wire.Action_DELETE, 20, 0, 1, 2)
	var stored, agreed, endorsed, settled []*wire.Receipt
	for n := range 3 {
		stored = append(stored, r.store(h, n, wire.Action_DELETE, gone).Receipt)
	}
	r.release(h, true)
	for n := range 3 {
		agreed = append(agreed, r.purge(n, "writer", 3, &wire.Extra{Certificate: history.Certify(gone.Mark(), stored), Evidence: &wire.Evidence{Record: gone.Signed}}).Receipt)
	}
	for _, n := range []int{1, 2} {
		r.purge(n, "writer", 3, &wire.Extra{Purge: history.CertifyPurge(3, agreed)})
	}

	moved := r.draft("writer", "vault/another-name", 25, first.Mark())
	liar := r.cores[0].Disk
	liar.SetObject(name, history.Adopt(liar.Object(name), moved.Mark(), &wire.Copy{Record: moved.Signed}, nil))
	h = r.lock("writer", wire.Action_WRITE, 30, 0, 1, 2)
	mark := moved.Mark().Under(30)
	for n := range 3 {
		endorsed = append(endorsed, r.endorse(h, n, moved.Mark(), h.receipts(), moved.Signed).Receipt)
	}
	for n := range 3 {
		m := r.message(wire.Action_SETTLE)
		m.Kind = &wire.Message_Store{Store: &wire.Store{Hold: h.message.Id, Mark: mark, Record: moved.Signed}}
		a := r.tell(n, "writer", m, &wire.Extra{Endorsement: history.Certify(mark, endorsed), Grant: h.grants[n].Reply.GetGrant().GetSerial()})
		if a.Reply.GetStored() == nil {
			t.Fatalf("node %d: %v", n, a.Reply)
		}
		settled = append(settled, a.Receipt)
	}
	r.announce(&wire.Extra{Certificate: history.Certify(mark, settled), Records: []*wire.Signed{moved.Signed}, Body: moved.body}, 3)
	if a := r.bring(3, moved, mark); a.Reply.Share != nil {
		t.Fatalf("node 3 gives a share of another name's capsule, recorded under %q", a.Reply.Name)
	}
}
