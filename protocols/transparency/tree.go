package transparency

import (
	"math/bits"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/quorate/quorate/protocols/wire"
)

// Path is a list of hashes, joined, as it goes on the wire.
type Path []byte

// Join returns the hashes as a path.
func Join(hashes []tlog.Hash) (p Path) {
	for _, h := range hashes {
		p = append(p, h[:]...)
	}
	return p
}

func (p Path) split() (hashes []tlog.Hash, ok bool) {
	const longest = 64
	if len(p)%tlog.HashSize != 0 || len(p) > longest*tlog.HashSize {
		return nil, false
	}
	for h := range slices.Chunk(p, tlog.HashSize) {
		hashes = append(hashes, tlog.Hash(h))
	}
	return hashes, true
}

// Includes reports whether the path proves that the tree has the leaf at that index.
func (p Path) Includes(tree tlog.Tree, index int64, leaf tlog.Hash) bool {
	hashes, ok := p.split()
	return ok && tlog.CheckRecord(hashes, tree.N, tree.Hash, index, leaf) == nil
}

// Extends reports whether the path proves that a tree starts with an old one. Every
// tree starts with the zero tree.
func (p Path) Extends(tree, old tlog.Tree) bool {
	hashes, ok := p.split()
	return ok && (old.N == 0 || tlog.CheckTree(hashes, tree.N, tree.Hash, old.N, old.Hash) == nil)
}

// Leaf returns the hash of an entry of the log, and whether all that is left of the
// entry is the stub that holds this hash.
func Leaf(entry []byte) (leaf tlog.Hash, archived bool) {
	var e wire.Entry
	// A stub with anything more would slip that into the log unhashed.
	if e.UnmarshalVTUnsafe(entry) == nil && len(e.Archived) == tlog.HashSize && slices.Equal(entry, Stub(&e, tlog.Hash(e.Archived))) {
		return tlog.Hash(e.Archived), true
	}
	return tlog.RecordHash(entry), false
}

// Stub returns what stays in the log when a shipment's entry is archived.
func Stub(e *wire.Entry, leaf tlog.Hash) []byte {
	return wire.Encode(&wire.Entry{Format: e.Format, Position: e.Position, Archived: leaf[:]})
}

// rightEdge is the right edge of a tree, which is all that it takes to append to it. The
// zero value is the empty tree.
type rightEdge struct {
	size  int64
	roots []tlog.Hash // of the complete subtrees, largest first
}

// Append adds a leaf.
func (e *rightEdge) Append(leaf tlog.Hash) {
	for range bits.TrailingZeros64(^uint64(e.size)) {
		last := len(e.roots) - 1
		leaf, e.roots = tlog.NodeHash(e.roots[last], leaf), e.roots[:last]
	}
	e.size, e.roots = e.size+1, append(e.roots, leaf)
}

// Tree returns the size and the root.
func (e *rightEdge) Tree() tlog.Tree {
	tree := tlog.Tree{N: e.size}
	for i, root := range slices.Backward(e.roots) {
		if i < len(e.roots)-1 {
			root = tlog.NodeHash(root, tree.Hash)
		}
		tree.Hash = root
	}
	return tree
}
