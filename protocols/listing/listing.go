// Package listing merges the pages of a sorted list that each node keeps, so that no f
// nodes can hide an entry or slow the reading.
package listing

import (
	"maps"
	"slices"

	"github.com/quorate/quorate/protocols/quorum"
)

const (
	// PageSize is the most entries in a page. One that is not full is the last.
	PageSize = 500
	// End sorts after every key, since those start with UTF-8.
	End = "\xff"
)

// Page is a part of one node's list.
type Page[T any] struct {
	node    quorum.Node
	entries map[string]T
	end     string // the last key that it speaks for
}

// NewPage reports whether the entries are in order, past after, and each good by key.
func NewPage[T any](node quorum.Node, entries []T, after string, key func(T) (string, bool)) (Page[T], bool) {
	p := Page[T]{node: node, entries: make(map[string]T, len(entries)), end: End}
	for _, entry := range entries {
		k, ok := key(entry)
		if !ok || k <= after {
			return p, false
		}
		p.entries[k], after = entry, k
	}
	if len(entries) == PageSize {
		p.end = after
	}
	return p, len(entries) <= PageSize
}

// Listed is what one node has under a key, which is the zero value if it has nothing.
type Listed[T any] struct {
	Node  quorum.Node
	Entry T
}

// Row is what each node of a quorum or more has under one key.
type Row[T any] []Listed[T]

// Nodes returns the nodes whose entries match.
func (r Row[T]) Nodes(match func(T) bool) (nodes quorum.Set) {
	for _, l := range r {
		if match(l.Entry) {
			nodes |= quorum.Only(l.Node)
		}
	}
	return nodes
}

// Merge visits, in order, every key in a quorum's pages, as far as a quorum speaks for. It
// returns the key to go on after, which is [End] if that was all or visit returned false.
func Merge[T any](quorums quorum.System, pages []Page[T], visit func(key string, row Row[T]) bool) (after string) {
	var keys []string
	ends := make([]string, quorums.Seats())
	for _, p := range pages {
		keys, ends[p.node] = slices.AppendSeq(keys, maps.Keys(p.entries)), p.end
	}
	after = quorum.Reached(quorums, ends)
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		if key > after {
			break
		}
		var row Row[T]
		for _, p := range pages {
			if key <= p.end {
				row = append(row, Listed[T]{p.node, p.entries[key]})
			}
		}
		if !visit(key, row) {
			return End
		}
	}
	return after
}
