package access_test

import (
	"testing"

	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

// claim has a node lie that a record is its head.
func (r *rig) claim(node int, d draft) {
	disk := r.cores[node].Disk
	disk.SetObject(name, history.Adopt(disk.Object(name), d.Mark(), &wire.Copy{Record: d.Signed}, nil))
}

func (r *rig) deletion(fence uint64, before *wire.Mark) draft {
	return draft{Record: history.Sign(r.Roster.Notary(), rostertest.Key("writer"), &wire.Hist{Name: name, Version: before.Version + 1, Prev: before.Hash, Fence: fence})}
}

// agreeToPurge has nodes 0 to 2 store a deletion, whose certificate they see only in its purge.
func (r *rig) agreeToPurge(first draft) *wire.Purge {
	gone, h := r.deletion(20, first.Mark()), r.lock("writer", wire.Action_DELETE, 20, 0, 1, 2)
	var stored, agreed []*wire.Receipt
	for n := range 3 {
		stored = append(stored, r.store(h, n, wire.Action_DELETE, gone).Receipt)
	}
	r.release(h, true)
	for n := range 3 {
		agreed = append(agreed, r.purge(n, "writer", 3, &wire.Extra{Certificate: history.Certify(gone.Mark(), stored), Evidence: &wire.Evidence{Record: gone.Signed}}).Receipt)
	}
	return history.CertifyPurge(3, agreed)
}

// Node 0 lies, and shows a record that a writer has signed for it.
func TestNoRivalOfAPurgedDeletionIsEndorsed(t *testing.T) {
	r := newRig(t)
	first, _ := r.commit(nil, 0, 1, 2, 3)
	r.agreeToPurge(first)
	for _, rival := range []draft{r.draft("writer", name, 25, first.Mark()), r.deletion(35, first.Mark())} {
		r.claim(0, rival)
		h := r.lock("writer", wire.Action_WRITE, rival.Fence+5, 0, 1, 2)
		for _, n := range []int{1, 2} {
			m := r.message(wire.Action_SETTLE)
			m.Kind = &wire.Message_Endorse{Endorse: &wire.Endorse{Hold: h.message.Id, Mark: rival.Mark().Under(h.fence())}}
			evidence := &wire.Evidence{Record: rival.Signed, Committed: r.cores[3].Disk.Object(name).Certificate}
			r.refused(r.tell(n, "writer", m, &wire.Extra{Receipts: h.receipts(), Evidence: evidence, Grant: h.grants[n].Reply.GetGrant().Serial}), "contradicts a committed version")
		}
		r.release(h, true)
	}
}

// Nodes 0 to 2 know of no purge, and node 3 knows nothing else.
func TestNoHeadIsSettledBelowTheFloor(t *testing.T) {
	r := newRig(t)
	d := r.write(1, 0)
	r.cores[3].Purge(r.now, name, &wire.Purge{Before: 3})
	h := r.lock("writer", wire.Action_WRITE, 2, 0, 1, 2, 3)
	var endorsed []*wire.Receipt
	for n := range 3 {
		endorsed = append(endorsed, r.endorse(h, n, d.Mark(), h.receipts(), d.Signed).Receipt)
	}
	r.refused(r.settle(h, 3, draft{Record: d.Record}, endorsed), "purged version")
	if a := r.settle(h, 2, d, endorsed); a.Reply.GetStored() == nil {
		t.Errorf("a node without the floor answers %v", a.Reply)
	}
}

func (r *rig) settle(h *hold, node int, d draft, endorsed []*wire.Receipt) answer {
	m, mark := r.message(wire.Action_SETTLE), d.Mark().Under(h.fence())
	m.Kind = &wire.Message_Store{Store: &wire.Store{Hold: h.message.Id, Mark: mark, Record: d.Signed}}
	return r.tell(node, h.user, m, &wire.Extra{Endorsement: history.Certify(mark, endorsed), Body: d.body, Grant: h.grants[node].Reply.GetGrant().GetSerial()})
}

// Three nodes lie, so a writer has a certificate for a capsule that no honest node has checked.
func TestACertificateDoesNotVouchForACapsule(t *testing.T) {
	r := newRig(t)
	moved := r.draft("writer", "vault/another-name", 25, nil)
	for n := range 3 {
		r.claim(n, moved)
	}
	certificate := history.Certify(moved.Mark(), r.lock("writer", wire.Action_WRITE, 30, 0, 1, 2).receipts())
	r.announce(&wire.Extra{Certificate: certificate, Records: []*wire.Signed{moved.Signed}, Body: moved.body}, 3)
	if !r.cores[3].Disk.Object(name).GetCommitted().Same(moved.Mark()) {
		t.Fatal("node 3 has not taken the certificate")
	}
	if a := r.bring(3, moved, moved.Mark()); a.Reply.Share != nil {
		t.Fatalf("node 3 gives a share of another name's capsule, recorded under %q", a.Reply.Name)
	}
}

// Such a head would end the name's history, and with it every backup and change of members.
func TestNoRecordIsEndorsedOnTopOfVersionsThatNeverWere(t *testing.T) {
	r := newRig(t)
	first, _ := r.commit(nil, 0, 1, 2, 3)
	afloat := r.draft("writer", name, 15, &wire.Mark{Version: 1000, Hash: first.Hash[:]})
	r.claim(0, afloat)
	h := r.lock("reader", wire.Action_SETTLE, 20, 0, 1, 2)
	r.refused(r.endorse(h, 1, afloat.Mark(), h.receipts(), afloat.Signed), "highest head")
}
