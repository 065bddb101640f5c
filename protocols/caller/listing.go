package caller

import (
	"maps"
	"slices"
	"strings"

	"github.com/quorate/quorate/protocols/access"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// listing is a sorted list that each node keeps, and serves in pages.
type listing[T any] struct {
	action    wire.Action
	prefix    string
	entries   func(*wire.Extra) []T
	name, key func(T) string
}

// page is a part of one node's list.
type page[T any] struct {
	node    quorum.Node
	entries map[string]T
	end     string // the last key that it speaks for
}

// listed is what one node has under a key, which is nil if it has nothing.
type listed[T any] struct {
	node  quorum.Node
	entry T
}

// listers returns the nodes whose entries match.
func listers[T any](entries []listed[T], match func(T) bool) (nodes quorum.Set) {
	for _, l := range entries {
		if match(l.entry) {
			nodes |= quorum.Only(l.node)
		}
	}
	return nodes
}

// pastAll sorts after every key, since those start with UTF-8.
const pastAll = "\xff"

// each visits, in order, every key that some node lists. It passes what each node of
// a quorum or more has there.
func (l listing[T]) each(c *call, visit func(key string, entries []listed[T], quorums quorum.System) bool) error {
	for after := ""; after != pastAll; {
		pages, err := l.pages(c, after)
		if err != nil {
			return err
		}
		// Go as far as a quorum speaks for, so that no f nodes can slow the listing.
		var keys []string
		quorums, ends := c.quorums, make([]string, c.quorums.Seats())
		for _, p := range pages {
			keys, ends[p.node] = slices.AppendSeq(keys, maps.Keys(p.entries)), p.end
		}
		after = quorum.Reached(quorums, ends)
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			if key > after {
				break
			}
			var entries []listed[T]
			for _, p := range pages {
				if key <= p.end {
					entries = append(entries, listed[T]{p.node, p.entries[key]})
				}
			}
			if !visit(key, entries, quorums) {
				return nil
			}
		}
	}
	return nil
}

func (l listing[T]) pages(c *call, after string) (pages []page[T], err error) {
	c.name = l.prefix
	m := c.message(l.action)
	m.Kind = &wire.Message_List{List: &wire.List{After: []byte(after)}}
	var heard quorum.Set
	err = c.ask(question{message: m, count: quorum.MaxNodes, forget: func() { pages, heard = nil, 0 }, hear: func(e Event) progress {
		if p, ok := l.parse(l.entries(e.Extra), after); ok {
			p.node = e.Node
			pages, heard = append(pages, p), heard|quorum.Only(e.Node)
		}
		if !c.quorums.IsQuorum(heard) {
			return lacking
		}
		return passable
	}})
	return pages, err
}

func (l listing[T]) parse(entries []T, after string) (p page[T], ok bool) {
	p = page[T]{entries: make(map[string]T, len(entries)), end: pastAll}
	for _, entry := range entries {
		name, key := l.name(entry), l.key(entry)
		if name < names.PastMarkers || !names.Valid(name) || !strings.HasPrefix(name, l.prefix) || key <= after || len(key) > 2*names.MaxName {
			return p, false
		}
		p.entries[key], after = entry, key
	}
	if len(entries) == access.Page {
		p.end = after
	}
	return p, len(entries) <= access.Page
}
