// Package bulk cuts the payload of a large version's age file into chunks, spreads
// those over the nodes with an erasure code, and verifies what comes back.
//
// The author signs the root of a Merkle tree over the chunks. No code or set of
// members changes that, so nodes can code a bulk anew without its author or any key.
// The age header, and so the capsule, is no part of a bulk.
package bulk

import (
	"encoding/binary"
	"encoding/hex"
	"errors"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/seal"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// MaxSize is the largest object, in bytes of plaintext.
	MaxSize = 1 << 40
	// ChunkContent is how much plaintext a chunk holds.
	ChunkContent = 1 << 20
	// ChunkSize is the length of every chunk but the last.
	ChunkSize = ChunkContent / seal.BlockSize * (seal.BlockSize + seal.TagSize)

	// fanOut is how many hashes make a page. The tree has two levels of them.
	fanOut   = 1 << 10
	hashSize = len(receipt.Hash{})

	idPurpose    receipt.Purpose = "bulk id"
	chunkPurpose receipt.Purpose = "bulk chunk"
	shardPurpose receipt.Purpose = "bulk shard"
	pagePurpose  receipt.Purpose = "bulk page"
	topPurpose   receipt.Purpose = "bulk top"
)

// CheckSize refuses a size over [MaxSize].
func CheckSize(size int64) error {
	if size > MaxSize {
		return fault.New(fault.ErrInvalid, "the object is larger than the limit of %d bytes (1 TiB); nothing was written, so split it", int64(MaxSize))
	}
	return nil
}

// ID says where a bulk lies. It is known before the upload, and no user can make one
// that is another's, or that of another name.
type ID receipt.Hash

func (id ID) String() string { return hex.EncodeToString(id[:]) }

// Ref names a bulk and vouches for all of it.
type Ref struct{ *wire.BulkRef }

// RefOf returns the bulk of a large version.
func RefOf(h *wire.Hist) Ref {
	return Ref{&wire.BulkRef{Name: h.Name, Author: h.Author, Capsule: h.Capsule, Size: h.Size, Root: h.Bulk.GetRoot(), Bucket: h.Bulk.GetBucket()}}
}

// Largest returns a ref that has every part which any bulk can have.
func Largest() Ref { return Ref{&wire.BulkRef{Size: MaxSize}} }

// Check says whether a ref is well formed. One that is not whole lacks its size and root.
func (r Ref) Check(whole bool) error {
	if len(r.GetAuthor()) != len(receipt.PublicKey{}) || len(r.Capsule) != hashSize || r.Size > MaxSize || whole && (r.Size == 0 || len(r.Root) != hashSize) {
		return errors.New("the large object is not described properly")
	}
	return nil
}

// ID returns the id of a well-formed ref.
func (r Ref) ID() ID {
	return ID(receipt.Digest(idPurpose, r.Author, r.Capsule, binary.BigEndian.AppendUint64(nil, r.Bucket), []byte(r.Name)))
}

// Length returns the number of bytes in the bulk.
func (r Ref) Length() int64 { return seal.PayloadSize(int64(r.Size)) }

// Chunks returns the number of chunks.
func (r Ref) Chunks() int { return int(spans(int64(r.Size), ChunkContent)) }

func (r Ref) pages() int { return spans(r.Chunks(), fanOut) }

// spans returns how many pieces of a size it takes to hold total.
func spans[T int | int64](total, size T) T { return (total + size - 1) / size }

// Part is a piece of a bulk that is verified as a whole: a chunk, a page of the
// chunks' hashes, or the top, which has the pages' hashes.
type Part struct {
	Kind  wire.BulkPart_Kind
	Index int
}

// Chunk names a chunk.
func Chunk(index int) Part { return Part{wire.BulkPart_CHUNK, index} }

// Top names the part that the root is the hash of.
var Top = Part{Kind: wire.BulkPart_TOP}

// PartSize returns the length of a part, or zero if the bulk has no such part.
func (r Ref) PartSize(p Part) int {
	switch {
	case p.Index < 0:
	case p == Top:
		return r.pages() * hashSize
	case p.Kind == wire.BulkPart_PAGE && p.Index < r.pages():
		return min(r.Chunks()-p.Index*fanOut, fanOut) * hashSize
	case p.Kind == wire.BulkPart_CHUNK && p.Index < r.Chunks():
		return int(min(r.Length()-int64(p.Index)*ChunkSize, ChunkSize))
	}
	return 0
}

// Parent returns the part that holds this one's hash. The top has none.
func (p Part) Parent() Part {
	if p.Kind == wire.BulkPart_CHUNK {
		return Part{wire.BulkPart_PAGE, p.Index / fanOut}
	}
	return Top
}

// HashIn returns the part's hash, out of its parent or, for the top, the root.
func (p Part) HashIn(parent []byte) receipt.Hash {
	return receipt.Hash(parent[p.Index%fanOut*hashSize:])
}

// Hash returns the hash that the part has with that content.
func (p Part) Hash(content []byte) receipt.Hash {
	purpose := [...]receipt.Purpose{wire.BulkPart_CHUNK: chunkPurpose, wire.BulkPart_PAGE: pagePurpose, wire.BulkPart_TOP: topPurpose}[p.Kind]
	return receipt.Digest(purpose, content)
}
