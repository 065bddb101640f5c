package bulk

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/klauspost/reedsolomon"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/quorum"
)

// maxPadding is more than it takes to make a chunk divide into shards.
const maxPadding = quorum.MaxNodes

// Code is a Reed-Solomon code with a shard for every seat, of which that many rebuild a
// chunk. A seat's shard does not depend on who else is a member, so a node keeps its
// fragment for as long as the code stays.
type Code uint32

// CodeOf returns the code of a set of members: 2q-n, as many as two quorums share.
// That is at most the honest nodes of one quorum.
func CodeOf(members quorum.Set) Code { return Code(2*members.Q() - members.Len()) }

// valid reports whether any swarm can have the code.
func (c Code) valid() bool { return c >= 1 && c < quorum.MaxNodes }

// Bit returns the code's bit in a set of codes.
func (c Code) Bit() uint64 { return 1 << (c - 1) }

func (c Code) shardSize(chunk int) int { return spans(chunk, int(c)) }

// Coder computes with one code. It is safe for concurrent use.
type Coder struct {
	Code
	matrix reedsolomon.Encoder
}

// NewCoder returns the coder of a valid code.
func NewCoder(c Code) Coder {
	matrix, err := reedsolomon.New(int(c), quorum.MaxNodes-int(c), reedsolomon.WithInversionCache(false), reedsolomon.WithMaxGoroutines(1))
	if err != nil {
		panic(err)
	}
	return Coder{c, matrix}
}

// derive fills in the shards of some seats, which must have room, from enough others.
func (c Coder) derive(shards [][]byte, seats quorum.Set) {
	required := make([]bool, quorum.MaxNodes)
	for n := range seats.Nodes() {
		required[n] = true
	}
	if err := c.matrix.ReconstructSome(shards, required); err != nil {
		panic(err) // the callers bring enough shards, all of one size
	}
}

// split returns a chunk's shards by seat. The first seats have the chunk itself, which
// is padded in place if it has the capacity; the others' go into spare.
func (c Coder) split(chunk []byte, seats quorum.Set, spare []byte) [][]byte {
	size, shards := c.shardSize(len(chunk)), make([][]byte, quorum.MaxNodes)
	chunk = append(chunk, make([]byte, size*int(c.Code)-len(chunk))...)
	for n := range c.Code {
		shards[n], chunk = chunk[:size], chunk[size:]
	}
	for n := range (seats &^ quorum.First(int(c.Code))).Nodes() {
		shards[n], spare = spare[:0:size], spare[size:]
	}
	c.derive(shards, seats)
	return shards
}

// Piece is what one node has of a chunk: its shard, and then the sum of the shard of each
// seat in Cover. Nobody signed the sums. They only tell which shards belong together.
type Piece struct {
	Node  quorum.Node
	Chunk int
	Cover quorum.Set
	Data  []byte
}

func (p Piece) shard() []byte { return p.Data[:len(p.Data)-p.Cover.Len()*hashSize] }

// shardSum covers the chunk's index, so that a piece in the wrong place shows as rot.
func shardSum(chunk int, shard []byte) receipt.Hash {
	return receipt.Digest(shardPurpose, binary.BigEndian.AppendUint64(nil, uint64(chunk)), shard)
}

// lists reports whether the piece has that sum for a seat.
func (p Piece) lists(n quorum.Node, sum receipt.Hash) bool {
	at := len(p.shard()) + (p.Cover&quorum.First(int(n))).Len()*hashSize
	return p.Cover.Has(n) && receipt.Hash(p.Data[at:]) == sum
}

// sound reports whether the shard agrees with its own sum, as it does unless it has rotted.
func (p Piece) sound() bool { return p.lists(p.Node, shardSum(p.Chunk, p.shard())) }

// Join rebuilds the chunk that has a size and a hash, or returns nil. The pieces must be
// of different nodes, and each as long as [Layout.PieceSize] says. It also returns the
// nodes whose shards it found to be wrong.
//
// It decodes at most once for each piece, and once more. Of the honest members that have
// a fragment, the last to get it lists the sums of all the others.
func (c Coder) Join(pieces []Piece, size int, hash receipt.Hash) (chunk []byte, wrong quorum.Set) {
	if chunk = c.decode(pieces, size, hash); chunk != nil || len(pieces) <= int(c.Code) {
		return chunk, 0
	}
	var sums [quorum.MaxNodes]receipt.Hash
	var seats quorum.Set
	for _, p := range pieces {
		sums[p.Node], seats = shardSum(p.Chunk, p.shard()), seats|quorum.Only(p.Node)
	}
	for _, guide := range pieces {
		listed := slices.DeleteFunc(slices.Clone(pieces), func(p Piece) bool { return !guide.lists(p.Node, sums[p.Node]) })
		if chunk = c.decode(listed, size, hash); chunk == nil {
			continue
		}
		shards := c.split(chunk, seats, make([]byte, len(pieces)*c.shardSize(size)))
		for _, p := range pieces {
			if !bytes.Equal(p.shard(), shards[p.Node]) {
				wrong |= quorum.Only(p.Node)
			}
		}
		break
	}
	return chunk, wrong
}

// decode tries the first pieces.
func (c Coder) decode(pieces []Piece, size int, hash receipt.Hash) []byte {
	k, each := int(c.Code), c.shardSize(size)
	if len(pieces) < k {
		return nil
	}
	chunk, shards := make([]byte, k*each), make([][]byte, quorum.MaxNodes)
	for n := range k {
		shards[n] = chunk[n*each : n*each : (n+1)*each]
	}
	for _, p := range pieces[:k] {
		if int(p.Node) < k {
			shards[p.Node] = append(shards[p.Node], p.shard()...)
		} else {
			shards[p.Node] = p.shard()
		}
	}
	if c.derive(shards, quorum.First(k)); Chunk(0).Hash(chunk[:size]) != hash {
		return nil
	}
	return chunk[:size]
}
