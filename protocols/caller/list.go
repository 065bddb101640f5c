package caller

import (
	"maps"
	"slices"
	"strings"

	"github.com/quorate/quorate/protocols/access"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// List visits, in byte order, the head of each object that starts with prefix and
// that the user may read. The port's roster must be current.
func (c *Caller) List(port Port, prefix string, visit func(history.Record) bool) error {
	l := lister{call: c.call(port, prefix), visit: visit}
	user, wall := port.Roster().User(c.Key.Public()), port.Now().Wall
	var scopes []string
	if !user.May(roster.Read, names.Folder(prefix), wall) {
		for _, t := range user.Tickets(wall) {
			// Tickets come sorted, so a wider scope is just before those that it covers.
			covered := len(scopes) > 0 && names.Covers(scopes[len(scopes)-1], t.Scope)
			if t.Rights&roster.Read != 0 && strings.HasPrefix(t.Scope, prefix) && !covered {
				scopes = append(scopes, t.Scope)
			}
		}
	}
	if len(scopes) == 0 {
		return l.folder(prefix) // with no ticket at all, the nodes deny it on the record
	}
	for _, scope := range scopes {
		list := l.single
		if strings.HasSuffix(scope, "/") {
			list = l.folder
		}
		if err := list(scope); err != nil || l.stopped {
			return err
		}
	}
	return nil
}

type lister struct {
	*call
	visit   func(history.Record) bool
	stopped bool
}

func (l *lister) emit(v *version) {
	if !v.record.Deleted() {
		l.stopped = !l.visit(v.record)
	}
}

func (l *lister) single(name string) error {
	l.name = name
	v, err := l.current(wire.Action_LIST)
	if err == nil {
		err = v.describe(l.call)
	}
	if err == nil {
		l.emit(v)
	}
	return err
}

// page is one node's listing.
type page struct {
	heads map[string]*wire.Listed
	end   string // the last name that it speaks for
}

// pastAll sorts after every name, which is UTF-8.
const pastAll = "\xff"

func (l *lister) folder(prefix string) error {
	for after := ""; after != pastAll && !l.stopped; {
		pages, err := l.pages(prefix, after)
		if err != nil {
			return err
		}
		// Go as far as a quorum speaks for, so that no f nodes can slow the listing.
		slices.SortStableFunc(pages, func(a, b page) int { return strings.Compare(b.end, a.end) })
		after = pages[l.quorums.Q()-1].end
		listed := map[string]bool{}
		for _, p := range pages {
			for name := range p.heads {
				if name <= after {
					listed[name] = true
				}
			}
		}
		for _, name := range slices.Sorted(maps.Keys(listed)) {
			if v := agreedIn(pages, name, l.quorums); v != nil {
				l.emit(v)
			} else if err := l.single(name); err != nil {
				return err
			}
			if l.stopped {
				break
			}
		}
	}
	return nil
}

func (l *lister) pages(prefix, after string) (pages []page, err error) {
	l.name = prefix
	m := l.message(wire.Action_LIST)
	m.Kind = &wire.Message_List{List: &wire.List{After: after}}
	err = l.ask(question{message: m, count: l.quorums.N(), hear: func(e Event) progress {
		listing := e.Extra.GetListing()
		p := page{heads: make(map[string]*wire.Listed, len(listing)), end: pastAll}
		last := after
		for _, entry := range listing {
			if clean, err := names.Clean(entry.GetName()); err != nil || clean != entry.Name || clean <= last || !strings.HasPrefix(clean, prefix) {
				p.heads = nil
				break
			}
			p.heads[entry.Name], last = entry, entry.Name
		}
		if len(listing) >= access.Page {
			p.end = last
		}
		if p.heads != nil && len(listing) <= access.Page {
			pages = append(pages, p)
		}
		if len(pages) < l.quorums.Q() {
			return lacking
		}
		return passable
	}})
	return pages, err
}

// agreedIn returns the version of a name, if a quorum lists one head or none.
func agreedIn(pages []page, name string, quorums quorum.System) *version {
	for _, p := range pages {
		v, agreeing := &version{mark: p.heads[name].GetHead()}, 0
		for _, o := range pages {
			if name <= o.end && o.heads[name].GetHead().Same(v.mark) {
				agreeing++
				v.takeRecord(name, o.heads[name].GetRecord())
			}
		}
		if agreeing >= quorums.Q() && v.described() {
			return v
		}
	}
	return nil
}
