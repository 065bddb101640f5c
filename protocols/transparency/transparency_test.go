package transparency

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

var swarm = rostertest.New(receipt.Ed25519{}, 4)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func refused(t *testing.T, err error, text string) {
	t.Helper()
	if !errors.Is(err, fault.ErrCorrupt) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want a failure that says %q", err, text)
	}
}

// testLog is a log whose tree tlog has built.
type testLog struct {
	entries [][]byte
	hashes  []tlog.Hash
}

func newLog(size int64) *testLog {
	l := new(testLog)
	for i := range size {
		entry := wire.Encode(&wire.Entry{Format: 1, Shipment: fmt.Append(nil, "shipment ", i)})
		l.entries, l.hashes = append(l.entries, entry), append(l.hashes, must(tlog.StoredHashes(i, entry, l))...)
	}
	return l
}

func (l *testLog) ReadHashes(indexes []int64) (hashes []tlog.Hash, _ error) {
	for _, i := range indexes {
		hashes = append(hashes, l.hashes[i])
	}
	return hashes, nil
}

func (l *testLog) tree(size int64) tlog.Tree {
	return tlog.Tree{N: size, Hash: must(tlog.TreeHash(size, l))}
}

func cosigned(tree tlog.Tree, witnesses ...quorum.Node) Checkpoint {
	r := swarm.Roster
	c := must(Propose(r, 0, swarm.Nodes[0], tree))
	for _, n := range witnesses {
		c = must(c.With(r, n, c.Cosign(r, n, swarm.Nodes[n], 1_700_000_000_000_000)))
	}
	return c
}

func TestCheckpointTakesAnOwnerAndAQuorum(t *testing.T) {
	r, tree := swarm.Roster, newLog(3).tree(3)
	if c := must(Open(r, cosigned(tree, 1, 2, 3).Note)); c.Tree != tree || c.Owners != 0b1 || c.Witnesses != 0b1110 {
		t.Errorf("the checkpoint opens as %+v", c)
	}
	_, err := Open(r, cosigned(tree, 1, 2, 2).Note)
	refused(t, err, "2 nodes have cosigned")
	_, err = Propose(r, 3, swarm.Nodes[3], tree)
	refused(t, err, "no verifiable signatures")
	_, err = Propose(r, 0, swarm.Nodes[0], tlog.Tree{N: 1 << 62})
	refused(t, err, "malformed")
	_, err = Open(rostertest.New(receipt.Ed25519{}, 5).Roster, cosigned(tree, 1, 2, 3).Note)
	refused(t, err, "not a checkpoint of swarm")
	_, err = cosigned(tree).With(r, 1, cosigned(newLog(2).tree(2), 1).Note)
	refused(t, err, "did not cosign")
}

func TestCosignatureFollowsC2SP(t *testing.T) {
	body, signatures, _ := strings.Cut(string(cosigned(newLog(1).tree(1), 3).Note), "\n\n")
	fields, key := strings.Fields(strings.Split(signatures, "\n")[1]), swarm.Nodes[3].Public()
	raw := must(base64.StdEncoding.DecodeString(fields[2]))
	if fields[1] != Origin(swarm.Roster)+"/n4" || fmt.Sprintf("%x", raw[4:12]) != "000000006553f100" ||
		!ed25519.Verify(key[:], []byte("cosignature/v1\ntime 1700000000\n"+body+"\n"), raw[12:]) {
		t.Errorf("the signatures are:\n%s", signatures)
	}
}

func testProof() []byte {
	l := newLog(7)
	path := Join(must(tlog.ProveRecord(7, 4, l)))
	return Proof{Roster: swarm.Roster, Index: 4, Entry: l.entries[4], Path: path, Checkpoint: cosigned(l.tree(7), 0, 1, 2)}.Encode()
}

// sameClaim reports whether two proofs say the same, however their signatures are spelt.
func sameClaim(a, b Proof) bool {
	return a.Roster.Swarm() == b.Roster.Swarm() && a.Index == b.Index && bytes.Equal(a.Entry, b.Entry) && a.Checkpoint.Tree == b.Checkpoint.Tree
}

func TestProofFailsOnceAByteIsChanged(t *testing.T) {
	proof := testProof()
	if p := must(OpenProof(proof)); p.Index != 4 || !bytes.Contains(p.Entry, []byte("shipment 4")) {
		t.Errorf("the proof opens as %+v", p)
	}
	for i := range proof {
		changed := slices.Clone(proof)
		changed[i] ^= 0x20 // not the low bits, which base64 may leave unused
		if _, err := OpenProof(changed); !errors.Is(err, fault.ErrCorrupt) {
			t.Fatalf("with byte %d changed, the result is %v:\n%s", i, err, changed)
		}
	}
}

func FuzzOpenProof(f *testing.F) {
	sound := must(OpenProof(testProof()))
	f.Add(testProof())
	f.Add([]byte(ProofHeader + "\nextra \nindex -1\n\n"))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		if p, err := OpenProof(encoded); err == nil && !sameClaim(p, sound) || err != nil && !errors.Is(err, fault.ErrCorrupt) {
			t.Fatalf("%q opens as %+v, %v", encoded, p, err)
		}
	})
}

func TestRehashFindsEditsCutsAndStubs(t *testing.T) {
	l := newLog(9)
	rehash := func(order *wire.Signed, change func([][]byte) [][]byte) error {
		h := NewRehash(l.tree(9), tlog.Tree{}, l.tree(4))
		for _, entry := range change(slices.Clone(l.entries)) {
			if err := h.Add(entry); err != nil {
				return err
			}
		}
		_, err := h.Close(swarm.Roster, order)
		return err
	}
	set := func(i int, entry []byte) func([][]byte) [][]byte {
		return func(entries [][]byte) [][]byte { return slices.Replace(entries, i, i+1, entry) }
	}
	stub := Stub(&wire.Entry{Format: 1}, tlog.RecordHash(l.entries[5]))
	order := SignOrder(swarm.Roster, swarm.Admin, 6)
	if err := errors.Join(rehash(nil, slices.Clone), rehash(order, set(5, stub))); err != nil {
		t.Error(err)
	}
	refused(t, rehash(nil, set(2, nil)), "entries 0 to 3")
	refused(t, rehash(nil, set(6, nil)), "entries 4 to 8")
	refused(t, rehash(nil, func(e [][]byte) [][]byte { return e[:8] }), "cut short")
	refused(t, rehash(nil, func(e [][]byte) [][]byte { return append(e, nil) }), "more than")
	refused(t, rehash(nil, set(5, stub)), "entry 5 was removed")
	refused(t, rehash(SignOrder(swarm.Roster, swarm.Admin, 5), set(5, stub)), "entry 5 was removed")
	refused(t, rehash(order, set(5, slices.Concat(stub, l.entries[6]))), "edited")
	other := rostertest.New(receipt.Ed25519{}, 4)
	alice := other.AddUser("alice", roster.Audit, "*")
	_, err := OpenOrder(other.Roster, SignOrder(other.Roster, alice, 6))
	refused(t, err, "no admin has signed")
}

func (l *testLog) header(c Checkpoint, first, end int64) *wire.ArchiveHeader {
	return &wire.ArchiveHeader{
		Genesis: swarm.Roster.Since(0)[0], Checkpoint: c.Note, First: first, End: end,
		Edge: Join(must(tlog.ProveRecord(first+1, first, l))), Path: Join(must(tlog.ProveTree(c.N, end, l))),
	}
}

func checkArchive(h *wire.ArchiveHeader, entries [][]byte) error {
	a, err := OpenArchive(h)
	for i := 0; err == nil && i < len(entries); i++ {
		err = a.Add(entries[i])
	}
	if err != nil {
		return err
	}
	return a.Close()
}

func TestEveryRunOfEntriesMakesAnArchive(t *testing.T) {
	l := newLog(9)
	c := cosigned(l.tree(9), 0, 1, 2)
	for first := range c.N {
		for end := first + 1; end <= c.N; end++ {
			h, entries := l.header(c, first, end), slices.Clone(l.entries[first:end])
			if err := checkArchive(h, entries); err != nil {
				t.Errorf("entries %d to %d: %v", first, end, err)
			}
			refused(t, checkArchive(h, entries[1:]), "cut short")
			refused(t, checkArchive(h, append(entries, nil)), "goes on")
			entries[0] = Stub(&wire.Entry{Format: 1}, tlog.RecordHash(entries[0]))
			refused(t, checkArchive(h, entries), "edited")
		}
	}
}

func FuzzArchive(f *testing.F) {
	l := newLog(9)
	f.Add(wire.Encode(l.header(cosigned(l.tree(9), 0, 1, 2), 3, 4)), l.entries[3])
	f.Fuzz(func(t *testing.T, header, entry []byte) {
		var h wire.ArchiveHeader
		if h.UnmarshalVT(header) == nil && checkArchive(&h, [][]byte{entry}) == nil && !bytes.Equal(entry, l.entries[h.First]) {
			t.Fatalf("%q passes for entry %d", entry, h.First)
		}
	})
}
