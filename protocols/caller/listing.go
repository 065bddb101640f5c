package caller

import (
	"strings"

	"github.com/quorate/quorate/protocols/listing"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// list is a sorted list that each node keeps, and serves in pages.
type list[T any] struct {
	action    wire.Action
	prefix    string
	after     string // the key to start after
	entries   func(*wire.Extra) []T
	name, key func(T) string
}

// each visits, in order, every key that some node lists.
func (l list[T]) each(c *call, visit func(key string, row listing.Row[T], quorums quorum.System) bool) error {
	for after := l.after; after != listing.End; {
		pages, err := l.pages(c, after)
		if err != nil {
			return err
		}
		quorums := c.quorums // a visit may move the call to other members
		after = listing.Merge(quorums, pages, func(key string, row listing.Row[T]) bool { return visit(key, row, quorums) })
	}
	return nil
}

func (l list[T]) pages(c *call, after string) (pages []listing.Page[T], err error) {
	c.name = l.prefix
	m := c.message(l.action)
	m.Kind = &wire.Message_List{List: &wire.List{After: []byte(after)}}
	var heard quorum.Set
	err = c.ask(question{message: m, count: quorum.MaxNodes, forget: func() { pages, heard = nil, 0 }, hear: func(e Event) progress {
		if p, ok := listing.NewPage(e.Node, l.entries(e.Extra), after, l.checkedKey); ok {
			pages, heard = append(pages, p), heard|quorum.Only(e.Node)
		}
		if !c.quorums.IsQuorum(heard) {
			return lacking
		}
		return passable
	}})
	return pages, err
}

func (l list[T]) checkedKey(entry T) (string, bool) {
	name, key := l.name(entry), l.key(entry)
	return key, name >= names.PastMarkers && names.Valid(name) && strings.HasPrefix(name, l.prefix) && len(key) <= 2*names.MaxName
}
