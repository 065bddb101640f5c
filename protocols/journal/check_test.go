package journal

import (
	"bytes"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

func receiptOf(s Sealed, index int) *wire.Receipt {
	a := s.Answer(index)
	return &wire.Receipt{Head: s.Batch.Head, Record: a.Record, Index: a.Index, Path: a.Path}
}

func open(c *Checker, r *wire.Receipt) (Statement, error) {
	head, err := c.Head(r.Head)
	if err != nil {
		return Statement{}, err
	}
	return Open(head, r)
}

// The checker has seen the true head, so this also tests what it remembers.
func TestAnyChangeToAReceiptIsRefused(t *testing.T) {
	c, r := NewChecker(swarm.Roster), receiptOf(sealReplies(writerOf(1, 1), "a", "b", "c"), 1)
	if _, err := open(c, r); err != nil {
		t.Fatal(err)
	}
	for name, field := range map[string][]byte{"head": r.Head.Body, "signature": r.Head.Signature, "record": r.Record, "path": r.Path} {
		for i := range field {
			field[i] ^= 1
			if _, err := open(c, r); err == nil {
				t.Errorf("byte %d of the %s changed: accepted", i, name)
			}
			field[i] ^= 1
		}
	}
	for _, r.Index = range []uint32{0, 2, 3, 1<<31 + 1} {
		if _, err := open(c, r); err == nil {
			t.Errorf("accepted at index %d", r.Index)
		}
	}
}

func TestSignedHeadMustBeWellFormed(t *testing.T) {
	c := NewChecker(swarm.Roster)
	for name, edit := range map[string]func(*wire.Head){
		"in another node's name": func(h *wire.Head) { h.Node = 1 },
		"of no member":           func(h *wire.Head) { h.Node = 4 },
		"with a short root":      func(h *wire.Head) { h.Root = h.Root[1:] },
		"with no records":        func(h *wire.Head) { h.Count = 0 },
		"of a newer format":      func(h *wire.Head) { h.Format++ },
		"over the size limit":    func(h *wire.Head) { h.Prev = make([]byte, 256) },
	} {
		head := sealReplies(writerOf(0, 1), "db").Head
		edit(head)
		body := wire.Encode(head)
		signed := &wire.Signed{Body: body, Signature: notary.Sign(swarm.Nodes[0], headPurpose, body)}
		for _, when := range []string{"new", "seen before"} {
			if _, err := c.Head(signed); err == nil {
				t.Errorf("a head %s, %s: accepted", name, when)
			}
		}
	}
}

func TestOwnHeadIsNotCheckedAgain(t *testing.T) {
	c, sealed := NewChecker(swarm.Roster), sealReplies(writerOf(0, 1), "db")
	c.Own(sealed)
	if head, err := c.Head(sealed.Batch.Head); head != sealed.Head || err != nil {
		t.Errorf("got another head, %v", err)
	}
}

func TestQuorum(t *testing.T) {
	from := func(w *Writer, name string) *wire.Receipt { return receiptOf(sealReplies(w, name), 0) }
	sealed := func(record []byte) *wire.Receipt {
		return receiptOf(writerOf(2, 1).Seal([][]byte{record}, 1, 1, 1, false), 0)
	}
	c := NewChecker(swarm.Roster)
	two := []*wire.Receipt{from(writerOf(0, 1), "db"), from(writerOf(1, 1), "db")}
	check := func(third ...*wire.Receipt) error {
		return c.Quorum(append(third, two...), "db", func(s Statement) bool { return s.Node != quorum.Node(3) })
	}
	if err := check(from(writerOf(2, 1), "db")); err != nil {
		t.Errorf("three of four: %v", err)
	}
	for name, err := range map[string]error{
		"missing":             check(),
		"empty":               check(&wire.Receipt{}),
		"a copy":              check(two[0]),
		"from the same node":  check(from(writerOf(0, 2), "db")),
		"about another name":  check(from(writerOf(2, 1), "other")),
		"not what was wanted": check(from(writerOf(3, 1), "db")),
		"from another swarm":  check(from(NewWriter(otherSwarm.Roster.Notary(), swarm.Nodes[2], 2, 1), "db")),
		"not a reply":         check(sealed(wire.Encode(&wire.Record{Kind: &wire.Record_Clock{Clock: 1}}))),
		"not a record":        check(sealed([]byte{0xff})),
	} {
		if err == nil {
			t.Errorf("the third receipt is %s: accepted", name)
		}
	}
}

func FuzzOpen(f *testing.F) {
	sealed, c := sealReplies(writerOf(1, 1), "a", "b", "c"), NewChecker(swarm.Roster)
	f.Add(wire.Encode(receiptOf(sealed, 0)))
	f.Add(wire.Encode(receiptOf(sealed, 2)))
	f.Fuzz(func(t *testing.T, b []byte) {
		var r wire.Receipt
		if r.UnmarshalVT(b) != nil {
			return
		}
		if s, err := open(c, &r); err == nil && (!proto.Equal(s.Head, sealed.Head) || !bytes.Equal(r.Record, sealed.Batch.Records[r.Index])) {
			t.Fatalf("accepted %v, which the node never said", s.Reply)
		}
	})
}
