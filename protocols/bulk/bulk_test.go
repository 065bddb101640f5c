package bulk

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/seal"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

func noise(size int64) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func refOf(size uint64, root []byte) Ref {
	return Ref{&wire.BulkRef{Name: "a", Author: make([]byte, 32), Capsule: make([]byte, 32), Size: size, Root: root}}
}

// spread returns a payload's fragments by seat.
func spread(t testing.TB, l Layout, payload []byte) (Ref, map[quorum.Node][]byte) {
	files, splitter := map[quorum.Node][]byte{}, NewSplitter(l)
	for n := range l.Cover.Nodes() {
		files[n] = l.Header()
	}
	size, root, err := Cut(bytes.NewReader(payload), func(p Part, content []byte) error {
		next := splitter.Split(p, content)
		for n := range files {
			files[n] = append(append(files[n], next(n)[0]...), next(n)[1]...)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return refOf(size, root), files
}

func open(r Ref, file []byte) (Fragment, error) {
	return OpenFragment(r, bytes.NewReader(file), int64(len(file)))
}

func TestFragmentsHoldEveryPartAndShowRot(t *testing.T) {
	layout := Layouts(quorum.Of(0b1011010))[0]
	for _, size := range []int64{1, ChunkContent - 1, ChunkContent, ChunkContent + 1, 3 * ChunkContent} {
		payload := noise(seal.PayloadSize(size))
		ref, files := spread(t, layout, payload)
		if ref.Size != uint64(size) {
			t.Fatalf("%d bytes were taken for %d", size, ref.Size)
		}
		var joined []byte
		for i := range ref.Chunks() {
			var pieces []Piece
			var page []byte
			for _, n := range []quorum.Node{6, 3} {
				f, err := open(ref, files[n])
				if err != nil || f.Scrub(n) != nil {
					t.Fatalf("size %d: the fragment of node %d is not sound: %v", size, n, err)
				}
				data, _ := f.Read(Chunk(i))
				page, _ = f.Read(Chunk(i).Parent())
				pieces = append(pieces, Piece{n, i, f.Cover, data})
			}
			chunk, _ := NewCoder(layout.Code).Join(pieces, ref.PartSize(Chunk(i)), Chunk(i).HashIn(page))
			joined = append(joined, chunk...)
		}
		if !bytes.Equal(joined, payload) {
			t.Errorf("size %d came back changed", size)
		}
		for _, part := range []Part{Chunk(ref.Chunks() - 1), Chunk(0).Parent(), Top} {
			rotten := slices.Clone(files[1])
			at, _ := layout.locate(ref, part)
			rotten[at] ^= 1
			if f, err := open(ref, rotten); err == nil && f.Scrub(1) == nil {
				t.Errorf("size %d: rot in %v went unseen", size, part)
			}
		}
	}
}

// Every size of swarm, with the fewest honest holders that a write leaves, and with f liars
// who agree on another chunk and come first.
func TestHonestPiecesAreFoundAmongThoseOfLiars(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for size := 1; size <= quorum.MaxNodes; size++ {
		var members quorum.Set
		seats := random.Perm(quorum.MaxNodes)[:size]
		for _, n := range seats {
			members |= quorum.Only(quorum.Node(n))
		}
		layout, chunk := Layouts(quorum.Of(members))[0], noise(1+random.Int64N(5000))
		forged := slices.Clone(chunk)
		for i := range forged {
			forged[i] ^= byte(1 + random.IntN(255))
		}
		honest, lying := NewSplitter(layout).Split(Chunk(0), slices.Clone(chunk)), NewSplitter(layout).Split(Chunk(0), forged)
		var pieces []Piece
		var liars quorum.Set
		for i, seat := range seats[:members.Q()] {
			n := quorum.Node(seat)
			runs := honest(n)
			if i < members.F() && !bytes.Equal(runs[0], lying(n)[0]) {
				runs, liars = lying(n), liars|quorum.Only(n)
			}
			pieces = append(pieces, Piece{n, 0, members, slices.Concat(runs[0], runs[1])})
		}
		coder, hash := NewCoder(layout.Code), Chunk(0).Hash(chunk)
		if got, wrong := coder.Join(pieces, len(chunk), hash); !bytes.Equal(got, chunk) || wrong != liars {
			t.Errorf("%d nodes: got %d bytes and the liars %b, want %d and %b", size, len(got), wrong, len(chunk), liars)
		}
		if got, _ := coder.Join(pieces[:liars.Len()+int(layout.Code)-1], len(chunk), hash); got != nil {
			t.Errorf("%d nodes: too few honest pieces gave a chunk", size)
		}
	}
}

func TestSeatKeepsItsShardWhenOthersAreReplaced(t *testing.T) {
	chunk := noise(1001)
	before := NewSplitter(Layouts(quorum.Of(0b1111))[0]).Split(Chunk(0), slices.Clone(chunk))(3)
	after := NewSplitter(Layouts(quorum.Of(0b10111000))[0]).Split(Chunk(0), slices.Clone(chunk))(3)
	// Stored fragments depend on the library's matrix, so that is pinned too.
	if sum := sha256.Sum256(before[0]); !bytes.Equal(before[0], after[0]) || [4]byte(sum[:]) != [4]byte{0xe8, 0xf4, 0xae, 0x0b} {
		t.Errorf("the shard depends on the members, or the code has changed: %#v", sum[:4])
	}
}

func TestPartsLieEndToEndAcrossPages(t *testing.T) {
	layout := Layouts(quorum.Of(0b1111))[0]
	for _, size := range []uint64{fanOut * ChunkContent, fanOut*ChunkContent + 1, MaxSize} {
		ref, end := refOf(size, nil), int64(headerSize)
		follow := func(p Part) {
			at, length := layout.locate(ref, p)
			if at != end || ref.PartSize(p) == 0 {
				t.Fatalf("size %d: %v lies at %d, want %d", size, p, at, end)
			}
			end += int64(length)
		}
		for i := range ref.Chunks() {
			if follow(Chunk(i)); i%fanOut == fanOut-1 || i == ref.Chunks()-1 {
				follow(Chunk(i).Parent())
			}
		}
		if follow(Top); ref.PartSize(Chunk(ref.Chunks())) != 0 || float64(4*end) > 2.002*float64(size) {
			t.Errorf("size %d: four fragments take %d bytes, or there is a chunk past the end", size, 4*end)
		}
	}
}

func TestLimitIsExact(t *testing.T) {
	if CheckSize(MaxSize-1) != nil || CheckSize(MaxSize) != nil || !errors.Is(CheckSize(MaxSize+1), fault.ErrInvalid) {
		t.Error("the limit is not at 1 TiB")
	}
	if root := make([]byte, 32); refOf(MaxSize, root).Check(true) != nil || refOf(MaxSize+1, root).Check(true) == nil {
		t.Error("a record's limit is not at 1 TiB")
	}
}

func TestInputThatIsCutShortIsNotTakenForWhole(t *testing.T) {
	for _, failure := range []error{io.ErrUnexpectedEOF, fmt.Errorf("source: %w", io.EOF)} {
		_, _, err := Cut(io.MultiReader(bytes.NewReader(noise(100)), iotest.ErrReader(failure)), func(Part, []byte) error { return nil })
		if !errors.Is(err, failure) {
			t.Errorf("got %v, want %v", err, failure)
		}
	}
}

func TestPieceInTheWrongPlaceShowsAsRot(t *testing.T) {
	layout := Layouts(quorum.Of(0b1111))[0]
	ref, files := spread(t, layout, noise(seal.PayloadSize(2*ChunkContent)))
	from, size := layout.locate(ref, Chunk(0))
	to, _ := layout.locate(ref, Chunk(1))
	copy(files[1][to:], files[1][from:][:size])
	if f, err := open(ref, files[1]); err != nil || f.Scrub(1) == nil {
		t.Errorf("it went unseen, or the fragment does not open: %v", err)
	}
}

func TestOnlyFreshReceiptsOfBothQuorumsVouch(t *testing.T) {
	s := rostertest.New(receipt.Ed25519{}, 4)
	ref := refOf(5, make([]byte, 32))
	from := func(ref Ref, code Code, nodes ...quorum.Node) (receipts []*wire.Signed) {
		for _, n := range nodes {
			receipts = append(receipts, ref.Vouch(s.Roster.Notary(), n, rostertest.Key(s.Roster.Members()[n].Name), code.Bit(), 0))
		}
		return receipts
	}
	expect := func(what string, want bool, receipts []*wire.Signed, wall int64) {
		if ref.Vouched(s.Roster, receipts, wall) != want {
			t.Errorf("%s: want %t", what, want)
		}
	}
	expect("a quorum", true, from(ref, 2, 0, 1, 3), 0)
	expect("one node twice", false, from(ref, 2, 0, 1, 1), 0)
	expect("another code", false, from(ref, 3, 0, 1, 3), 0)
	expect("another size", false, from(refOf(6, ref.Root), 2, 0, 1, 3), 0)
	expect("old ones", false, from(ref, 2, 0, 1, 3), ReceiptLife.Microseconds())
	forged := ref.Vouch(s.Roster.Notary(), 2, s.Admin, AnyCode, 0)
	expect("a forged one", false, append(from(ref, 2, 0, 1), forged), 0)
	s.Regroup("n1", "n2", "n3", "m1")
	expect("the old quorum alone", false, from(ref, 2, 0, 1, 3), 0)
	expect("both quorums", true, from(ref, 2, 0, 1, 3, 4), 0)
}

func FuzzFragment(f *testing.F) {
	ref, files := spread(f, Layouts(quorum.Of(0b1111))[0], noise(100))
	f.Add(files[2])
	f.Fuzz(func(t *testing.T, file []byte) {
		fragment, err := open(ref, file)
		if err == nil && fragment.Scrub(2) == nil && !bytes.HasPrefix(file, fragment.Header()) {
			t.Error("a header has two encodings")
		}
	})
}
