package handover

import (
	"errors"
	"testing"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

// heads are sources that each show one head.
type heads []*wire.NamedHead

func (h heads) Ask(_ quorum.Set, _ *wire.CopyRequest, hear func(quorum.Node, []byte) Progress) error {
	progress := Lacking
	for n, head := range h {
		progress = max(progress, hear(quorum.Node(n), wire.Encode(head)))
	}
	if progress == Lacking {
		return errors.New("too few answer")
	}
	return nil
}

// Node 0 shows a record that a writer has signed for it, and the others a write under way.
func TestAWriterAndALiarCannotRaiseTheBar(t *testing.T) {
	s := rostertest.New(receipt.Ed25519{}, 4)
	writer := s.AddUser("writer", roster.Write, "*")
	after := func(before *wire.Mark, fence uint64) *wire.NamedHead {
		r := history.Sign(s.Roster.Notary(), writer, &wire.Hist{Name: "x", Version: before.GetVersion() + 1, Prev: before.GetHash(), Fence: fence})
		var receipts []*wire.Receipt
		for n := range quorum.Node(3) {
			record := wire.Encode(&wire.Record{Kind: &wire.Record_Reply{Reply: &wire.Reply{Name: "x", Kind: &wire.Reply_Stored{Stored: before}}}})
			sealed := journal.NewWriter(s.Roster.Notary(), s.Nodes[n], n, 1).Seal([][]byte{record}, 1, 1, 1, false)
			receipts = append(receipts, &wire.Receipt{Head: sealed.Batch.Head, Record: record})
		}
		return &wire.NamedHead{Head: r.Mark(), Evidence: &wire.Evidence{Record: r.Signed, Committed: history.Certify(before, receipts)}}
	}
	v1 := after(nil, 3)
	v2 := after(v1.Head, 5)
	v3 := after(v2.Head, 7)
	for what, lie := range map[string]*wire.NamedHead{"a huge fence": after(v2.Head, 1<<62), "a rival of version 1": after(nil, 9)} {
		c := &Copier{Roster: s.Roster, Checker: journal.NewChecker(s.Roster), Sources: heads{lie, v2, v2, v3}, Wall: func() int64 { return wall }}
		o := &Object{Name: "x"}
		err := c.weigh(o)
		// A backup goes on in this way.
		if o.Assume(); err != nil || !o.Head().Same(v3.Head) {
			t.Errorf("%s: got %v, %v; want %v", what, o.Head(), err, v3.Head)
		}
	}
}
