package transparency

import (
	"golang.org/x/mod/sumdb/tlog"

	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// Rehash checks a whole copy of the log against checkpoints, entry by entry and in
// constant memory.
type Rehash struct {
	trees    []tlog.Tree
	edge     rightEdge
	matched  int64 // the size up to which the copy is known to be sound
	lastStub int64 // zero if there was none, since entry 0 is empty
}

// NewRehash starts a check against the trees.
func NewRehash(trees ...tlog.Tree) *Rehash { return &Rehash{trees: trees} }

// End returns how many entries the check takes.
func (h *Rehash) End() (end int64) {
	for _, tree := range h.trees {
		end = max(end, tree.N)
	}
	return end
}

// Add takes the next entry.
func (h *Rehash) Add(entry []byte) error {
	if h.edge.size >= h.End() {
		return corrupt("it sent more than the %d entries that were asked for", h.End())
	}
	leaf, archived := Leaf(entry)
	if archived {
		h.lastStub = h.edge.size
	}
	h.edge.Append(leaf)
	for _, tree := range h.trees {
		if tree.N != h.edge.size {
			continue
		}
		if tree != h.edge.Tree() {
			return corrupt("it was edited: its entries %d to %d do not hash to the checkpoint of size %d", min(h.matched, tree.N-1), tree.N-1, tree.N)
		}
		h.matched = tree.N
	}
	return nil
}

// Close checks that no entry is missing, but for those that the order, which may be
// nil, has archived. It returns where those end.
func (h *Rehash) Close(r *roster.Roster, order *wire.Signed) (archived int64, err error) {
	if h.edge.size < h.End() {
		return 0, corrupt("it was cut short: it has %d of the checkpoint's %d entries", h.edge.size, h.End())
	}
	if archived, err = OpenOrder(r, order); err == nil && h.lastStub >= max(archived, 1) {
		return 0, corrupt("entry %d was removed, and no admin has archived it", h.lastStub)
	}
	return archived, err
}
