package receipt

import (
	"golang.org/x/mod/sumdb/tlog"
)

// Leaf returns the RFC 6962 hash of one record.
func Leaf(record []byte) Hash { return Hash(tlog.RecordHash(record)) }

// Tree is the RFC 6962 tree of one batch. It keeps every level, so that the
// paths of all leaves together cost no more hashing than the root.
type Tree struct{ levels [][]Hash }

// NewTree builds the tree over one or more leaves.
func NewTree(leaves []Hash) Tree {
	t := Tree{levels: append(make([][]Hash, 0, 8), leaves)}
	for level := leaves; len(level) > 1; {
		above := make([]Hash, 0, (len(level)+1)/2)
		for ; len(level) > 1; level = level[2:] {
			above = append(above, Hash(tlog.NodeHash(tlog.Hash(level[0]), tlog.Hash(level[1]))))
		}
		level = append(above, level...) // an odd node moves up unchanged
		t.levels = append(t.levels, level)
	}
	return t
}

// Root returns the hash that stands for the whole batch.
func (t Tree) Root() Hash { return t.levels[len(t.levels)-1][0] }

// Path returns the hashes that lead from a leaf to the root, end to end.
func (t Tree) Path(index int) []byte {
	path := make([]byte, 0, (len(t.levels)-1)*len(Hash{}))
	for _, level := range t.levels {
		if sibling := index ^ 1; sibling < len(level) {
			path = append(path, level[sibling][:]...)
		}
		index /= 2
	}
	return path
}

// Includes reports whether path proves that record is the leaf at index in the
// tree of count leaves with that root.
func Includes(root Hash, count, index uint32, record, path []byte) bool {
	const size, deepest = len(Hash{}), 32
	if len(path)%size != 0 || len(path) > deepest*size {
		return false
	}
	proof := make(tlog.RecordProof, 0, deepest)
	for ; len(path) > 0; path = path[size:] {
		proof = append(proof, tlog.Hash(path[:size]))
	}
	return tlog.CheckRecord(proof, int64(count), tlog.Hash(root), int64(index), tlog.RecordHash(record)) == nil
}
