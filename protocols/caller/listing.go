package caller

import (
	"maps"
	"slices"
	"strings"

	"github.com/quorate/quorate/protocols/access"
	"github.com/quorate/quorate/protocols/names"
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
	entries map[string]T
	end     string // the last key that it speaks for
}

// pastAll sorts after every key, since those start with UTF-8.
const pastAll = "\xff"

// each visits, in order, every key that some node lists. It passes what each node of
// a quorum or more has there, which is nil for a node that has nothing.
func (l listing[T]) each(c *call, visit func(key string, entries []T) bool) error {
	for after := ""; after != pastAll; {
		pages, err := l.pages(c, after)
		if err != nil {
			return err
		}
		// Go as far as a quorum speaks for, so that no f nodes can slow the listing.
		slices.SortStableFunc(pages, func(a, b page[T]) int { return strings.Compare(b.end, a.end) })
		after = pages[c.quorums.Q()-1].end
		var keys []string
		for _, p := range pages {
			keys = slices.AppendSeq(keys, maps.Keys(p.entries))
		}
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			if key > after {
				break
			}
			var entries []T
			for _, p := range pages {
				if key <= p.end {
					entries = append(entries, p.entries[key])
				}
			}
			if !visit(key, entries) {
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
	err = c.ask(question{message: m, count: c.quorums.N(), hear: func(e Event) progress {
		if p, ok := l.parse(l.entries(e.Extra), after); ok {
			pages = append(pages, p)
		}
		if len(pages) < c.quorums.Q() {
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
