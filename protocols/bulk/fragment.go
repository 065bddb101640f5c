package bulk

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	magic = "QFRAG\x00\x01" // the last byte is the format
	// headerSize is the length of what starts a fragment.
	headerSize = len(magic) + 1 + 8
)

// Layout is the form of a fragment, which is all that one node keeps of a bulk: a header,
// and then the parts in the order of [Cut], with a [Piece] in the place of each chunk.
type Layout struct {
	Code Code
	// Cover is the members that used the code when the fragment was made.
	Cover quorum.Set
}

// Layouts returns those that the members use: two, in a change that alters the code.
func Layouts(s quorum.System) []Layout {
	if CodeOf(s.Old) == CodeOf(s.New) {
		return []Layout{{CodeOf(s.Old), s.All()}}
	}
	return []Layout{{CodeOf(s.Old), s.Old}, {CodeOf(s.New), s.New}}
}

// Codes returns every code that the swarm has had, the likeliest to be in use first.
func Codes(r *roster.Roster) (codes []Code) {
	for _, term := range slices.Backward(r.Terms()) {
		for _, layout := range Layouts(term.Quorums) {
			if !slices.Contains(codes, layout.Code) {
				codes = append(codes, layout.Code)
			}
		}
	}
	return codes
}

// Header returns what starts a fragment.
func (l Layout) Header() []byte {
	return binary.BigEndian.AppendUint64(append([]byte(magic), byte(l.Code)), uint64(l.Cover))
}

// parseHeader undoes [Layout.Header].
func parseHeader(header []byte) (Layout, error) {
	const formatAt = len(magic) - 1
	if len(header) > formatAt && string(header[:formatAt]) == magic[:formatAt] && header[formatAt] > magic[formatAt] {
		return Layout{}, fault.CheckFormat("the fragment", uint32(header[formatAt]), uint32(magic[formatAt]))
	}
	if len(header) != headerSize || string(header[:len(magic)]) != magic || !Code(header[len(magic)]).valid() {
		return Layout{}, errFragment
	}
	return Layout{Code(header[len(magic)]), quorum.Set(binary.BigEndian.Uint64(header[len(magic)+1:]))}, nil
}

// PieceSize returns the length of what stands for a chunk of that size.
func (l Layout) PieceSize(chunk int) int { return l.Code.shardSize(chunk) + l.Cover.Len()*hashSize }

// locate returns where in a fragment a part lies. The bulk must have that part.
func (l Layout) locate(r Ref, p Part) (offset int64, size int) {
	var above Part
	switch p.Kind {
	case wire.BulkPart_CHUNK:
		return int64(headerSize) + int64(p.Index)*int64(l.PieceSize(ChunkSize)) + int64(p.Index/fanOut*fanOut*hashSize), l.PieceSize(r.PartSize(p))
	case wire.BulkPart_PAGE:
		above = Chunk(min((p.Index+1)*fanOut, r.Chunks()) - 1)
	default:
		above = Part{wire.BulkPart_PAGE, r.pages() - 1}
	}
	offset, size = l.locate(r, above)
	return offset + int64(size), r.PartSize(p)
}

// Length returns the number of bytes in a fragment of the bulk.
func (l Layout) Length(r Ref) int64 {
	offset, size := l.locate(r, Top)
	return offset + int64(size)
}

// Splitter turns the parts of one bulk into those of its fragments.
type Splitter struct {
	layout Layout
	coder  Coder
	spare  ring
}

// NewSplitter returns the splitter of a layout.
func NewSplitter(l Layout) *Splitter { return &Splitter{layout: l, coder: NewCoder(l.Code)} }

// Split returns what goes next in each node's fragment, in two runs. They are good for [Lag] more parts.
func (s *Splitter) Split(p Part, content []byte) func(quorum.Node) [2][]byte {
	if p.Kind != wire.BulkPart_CHUNK {
		return func(quorum.Node) [2][]byte { return [2][]byte{content} }
	}
	cover := s.layout.Cover
	parity := (cover &^ quorum.First(int(s.layout.Code))).Len()
	shards := s.coder.split(content, cover, s.spare.next(parity*s.layout.Code.shardSize(len(content))))
	sums := make([]byte, 0, cover.Len()*hashSize)
	for n := range cover.Nodes() {
		sum := shardSum(p.Index, shards[n])
		sums = append(sums, sum[:]...)
	}
	return func(n quorum.Node) [2][]byte { return [2][]byte{shards[n], sums} }
}

var errFragment = errors.New("the fragment is damaged, or of another object")

// Fragment reads the parts of one.
type Fragment struct {
	Layout
	ref  Ref
	file io.ReaderAt
}

// OpenFragment checks that a file of that length is a fragment of the bulk, by its
// header, its length and its top.
func OpenFragment(r Ref, file io.ReaderAt, length int64) (f Fragment, err error) {
	header := make([]byte, headerSize)
	if _, err := file.ReadAt(header, 0); err != nil {
		return f, errFragment
	}
	if f.Layout, err = parseHeader(header); err != nil {
		return f, err
	}
	if f.ref, f.file = r, file; f.Length(r) != length {
		return f, errFragment
	}
	_, err = f.verified(Top, r.Root)
	return f, err
}

// Section returns a part that the bulk has, unverified.
func (f Fragment) Section(p Part) *io.SectionReader {
	offset, size := f.locate(f.ref, p)
	return io.NewSectionReader(f.file, offset, int64(size))
}

// Read returns all of a [Fragment.Section].
func (f Fragment) Read(p Part) ([]byte, error) {
	section := f.Section(p)
	content := make([]byte, section.Size())
	_, err := io.ReadFull(section, content)
	return content, err
}

func (f Fragment) verified(p Part, parent []byte) ([]byte, error) {
	content, err := f.Read(p)
	if err == nil && p.Hash(content) != p.HashIn(parent) {
		err = errFragment
	}
	return content, err
}

// Scrub reads all of a node's fragment, and says whether any of it has rotted.
func (f Fragment) Scrub(self quorum.Node) error {
	top, err := f.verified(Top, f.ref.Root)
	for i := 0; i < f.ref.Chunks() && err == nil; i++ {
		piece := Piece{Node: self, Chunk: i, Cover: f.Cover}
		if piece.Data, err = f.Read(Chunk(i)); err == nil && !piece.sound() {
			err = errFragment
		}
		if err == nil && i%fanOut == 0 {
			_, err = f.verified(Chunk(i).Parent(), top)
		}
	}
	return err
}
