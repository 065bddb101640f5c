package caller

import (
	"cmp"
	"strings"

	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/listing"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// ListAfter visits, in byte order, the head of each object that starts with prefix, sorts
// after that name, and that the user may read. The port's roster must be current.
func (c *Caller) ListAfter(port Port, prefix, after string, visit func(history.Record) bool) error {
	l := lister{call: c.call(port, prefix), after: after, visit: visit}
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
		visit := l.single
		if strings.HasSuffix(scope, "/") {
			visit = l.folder
		}
		if err := visit(scope); err != nil || l.stopped {
			return err
		}
	}
	return nil
}

type lister struct {
	*call
	after   string
	visit   func(history.Record) bool
	stopped bool
}

func (l *lister) emit(v *version) {
	if !v.record.Deleted() {
		l.stopped = !l.visit(v.record)
	}
}

func (l *lister) single(name string) error {
	if name <= l.after {
		return nil
	}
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

func (l *lister) folder(prefix string) (err error) {
	heads := list[*wire.Listed]{
		action: wire.Action_LIST, prefix: prefix, after: l.after, entries: (*wire.Extra).GetListing,
		name: (*wire.Listed).GetName, key: (*wire.Listed).GetName,
	}
	listErr := heads.each(l.call, func(name string, entries listing.Row[*wire.Listed], quorums quorum.System) bool {
		if v := l.decided(entries, name, quorums); v != nil {
			l.emit(v)
		} else {
			err = l.single(name)
		}
		return err == nil && !l.stopped
	})
	return cmp.Or(err, listErr)
}

// decided returns the version of a name, unless the nodes must be asked about it.
func (l *lister) decided(entries listing.Row[*wire.Listed], name string, quorums quorum.System) *version {
	for _, e := range entries {
		v := &version{mark: e.Entry.GetHead()}
		for _, other := range entries {
			v.takeRecord(name, other.Entry.GetRecord())
		}
		agreeing := entries.Nodes(func(other *wire.Listed) bool { return other.GetHead().Same(v.mark) })
		if v.described() && (quorums.IsQuorum(agreeing) || l.latest(entries, name, quorums, v.mark)) {
			return v
		}
	}
	return nil
}

// latest reports whether an honest node knows a version to be committed, and every later head
// is made up. An honest node of each quorum has what was committed since, and its record.
func (l *lister) latest(entries listing.Row[*wire.Listed], name string, quorums quorum.System, mark *wire.Mark) bool {
	certified := entries.Nodes(func(e *wire.Listed) bool { return e.GetCommitted() && e.Head.SameVersion(mark) })
	if mark.GetVersion() > 0 && !quorums.HasHonest(certified) {
		return false
	}
	return entries.Nodes(func(e *wire.Listed) bool {
		if e.GetHead().GetVersion() <= mark.GetVersion() {
			return false
		}
		r := l.port.Roster()
		record, err := history.ParseAt(name, e.Head, e.Record)
		return err == nil && r.NameOf(record.AuthorKey()) != roster.Stranger && record.Authentic(r.Notary())
	}) == 0
}
