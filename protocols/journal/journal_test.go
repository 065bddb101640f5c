package journal

import (
	"flag"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

// TestMain fixes rapid's seed. Pass -rapid.seed=0 to explore with a random one.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

var (
	swarm = rostertest.New(receipt.Ed25519{}, 4)
	// otherSwarm has the same keys for its first four nodes.
	otherSwarm = rostertest.New(receipt.Ed25519{}, 5)
	notary     = swarm.Roster.Notary()
)

func writerOf(n quorum.Node, incarnation uint64) *Writer {
	return NewWriter(notary, swarm.Nodes[n], n, incarnation)
}

// sealReplies seals a batch with a reply about each name.
func sealReplies(w *Writer, names ...string) Sealed {
	var records [][]byte
	for _, name := range names {
		records = append(records, wire.Encode(&wire.Record{Kind: &wire.Record_Reply{Reply: &wire.Reply{Name: name}}}))
	}
	return w.Seal(records, 7, 1000, 1, false)
}

// batchesOf seals three batches of two records.
func batchesOf(w *Writer, name string) []*wire.Batch {
	var batches []*wire.Batch
	for range 3 {
		batches = append(batches, sealReplies(w, name, "other").Batch)
	}
	return batches
}

func TestEveryRunOfBatchesShips(t *testing.T) {
	batches := batchesOf(writerOf(2, 99), "db")
	for from := range batches {
		for to := from + 1; to <= len(batches); to++ {
			heads, err := CheckShipment(swarm.Roster, &wire.Shipment{Batches: batches[from:to]})
			if err != nil || len(heads) != to-from {
				t.Fatalf("batches %d to %d give %d heads, %v", from, to, len(heads), err)
			}
			for i, h := range heads {
				want := &wire.Position{Node: 2, Incarnation: 99, Seq: uint64(from + i + 1)}
				if !proto.Equal(PositionOf(h), want) || h.Clock != 7 || h.Wall != 1000 || h.Epoch != 1 {
					t.Errorf("head = %v, want it at %v", h, want)
				}
			}
		}
	}
}

func TestTamperedShipmentIsRefused(t *testing.T) {
	type run = []*wire.Batch
	// switched has the writer change its story before the last batch, which stays linked and signed.
	switched := func(change func(*Writer)) run {
		w := writerOf(0, 1)
		first := sealReplies(w, "db").Batch
		change(w)
		return run{first, sealReplies(w, "db").Batch}
	}
	for name, tamper := range map[string]func(run) run{
		"empty":             func(run) run { return nil },
		"a batch left out":  func(b run) run { return run{b[0], b[2]} },
		"a batch repeated":  func(b run) run { return run{b[0], b[0], b[1]} },
		"batches swapped":   func(b run) run { return run{b[1], b[0], b[2]} },
		"a fork spliced in": func(b run) run { return run{batchesOf(writerOf(0, 1), "fork")[0], b[1]} },
		"a record left out": func(b run) run { b[0].Records = b[0].Records[:1]; return b },
		"no records":        func(b run) run { b[0].Records = nil; return b },
		"records swapped":   func(b run) run { slices.Reverse(b[1].Records); return b },
		"no head":           func(b run) run { b[1].Head = nil; return b },
		"first signature":   func(b run) run { b[0].Head.Signature[0] ^= 1; return b },
		"last signature":    func(b run) run { b[2].Head.Signature[0] ^= 1; return b },
		"a number skipped":  func(run) run { return switched(func(w *Writer) { w.seq++ }) },
		"two incarnations":  func(run) run { return switched(func(w *Writer) { w.incarnation++ }) },
		"two nodes":         func(run) run { return switched(func(w *Writer) { w.node, w.key = 1, swarm.Nodes[1] }) },
	} {
		if _, err := CheckShipment(swarm.Roster, &wire.Shipment{Batches: tamper(batchesOf(writerOf(0, 1), "db"))}); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestEveryAnswerOfABatchOpens(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfN(rapid.StringMatching("[a-c]{1,3}"), 1, 40).Draw(t, "names")
		sealed, c := sealReplies(writerOf(3, 1), names...), NewChecker(swarm.Roster)
		for i, name := range names {
			if s, err := open(c, receiptOf(sealed, i)); err != nil || s.Node != 3 || s.Reply.Name != name {
				t.Fatalf("answer %d opens to %v from node %d, %v", i, s.Reply, s.Node, err)
			}
		}
	})
}

func FuzzCheckShipment(f *testing.F) {
	batches := batchesOf(writerOf(0, 1), "db")
	f.Add(wire.Encode(&wire.Shipment{Batches: batches}))
	f.Fuzz(func(t *testing.T, b []byte) {
		var s wire.Shipment
		if s.UnmarshalVT(b) != nil {
			return
		}
		heads, _ := CheckShipment(swarm.Roster, &s)
		for i, h := range heads {
			got, want := s.Batches[i], batches[h.Seq-1]
			if hashOf(got.Head) != hashOf(want.Head) || !slices.EqualFunc(got.Records, want.Records, slices.Equal) {
				t.Fatalf("accepted %v, which was never sealed", got)
			}
		}
	})
}
