package access_test

import (
	"testing"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

func TestNodeHoldsAWriterToItsQuota(t *testing.T) {
	r := newRig(t)
	for _, core := range r.cores[1:] {
		core.Stored = func(user receipt.PublicKey) uint64 {
			return map[receipt.PublicKey]uint64{rostertest.Key("writer").Public(): roster.DefaultQuota}[user]
		}
	}
	h, d := r.lock("writer", wire.Action_WRITE, 1, 0, 1), r.draft("writer", name, 1, nil)
	if got := h.grants[1].extra.GetStored(); got != roster.DefaultQuota {
		t.Errorf("the grant says that the writer stores %d bytes", got)
	}
	if a := r.store(h, 0, wire.Action_WRITE, d); a.Reply.GetStored() == nil {
		t.Errorf("a node with room answers %v", a.Reply)
	}
	a := r.store(h, 1, wire.Action_WRITE, d)
	if r.refused(a, "quorate quota set writer"); a.Reply.GetRefusal().Cause != wire.Refusal_QUOTA {
		t.Errorf("a node without room answers %v", a.Reply)
	}
	r.release(h, true)

	// What one node took can be settled at the others, whatever they count.
	settler := r.lock("reader", wire.Action_SETTLE, 2, 0, 1, 2)
	var endorsements []*wire.Receipt
	for n := range 3 {
		endorsements = append(endorsements, r.endorse(settler, n, d.Mark(), settler.receipts(), d.Signed).Receipt)
	}
	m, mark := r.message(wire.Action_SETTLE), d.Mark().Under(2)
	m.Kind = &wire.Message_Store{Store: &wire.Store{Hold: settler.message.Id, Mark: mark, Record: d.Signed}}
	extra := &wire.Extra{Grant: settler.grants[1].Reply.GetGrant().Serial, Body: d.body, Endorsement: history.Certify(mark, endorsements)}
	if a := r.tell(1, "reader", m, extra); a.Reply.GetStored() == nil {
		t.Errorf("settling it: %v", a.Reply)
	}
}
