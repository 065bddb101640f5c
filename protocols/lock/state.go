package lock

import (
	"errors"
	"slices"
	"time"

	"github.com/quorate/quorate/protocols/wire"
)

// Rules is the version of the rules by which a table decides. It must change with
// any of them, or an auditor would convict the nodes of another release.
const Rules = 1

// State returns all that the table's decisions depend on. It is valid until the
// next input.
func (t *Table) State() *wire.State {
	s := &wire.State{
		Rules: Rules, Clock: t.clock, WriteNumber: t.writeNumber, ReadNumber: t.readNumber,
		Quiet: int64(t.quiet), Due: int64(t.due), Floors: t.floors[:],
	}
	for _, e := range t.matching(func(*entry) bool { return true }) {
		open := &wire.Open{
			Party: e.Reply(), Request: e.request, Class: uint32(e.class), Stamp: e.stamp, Rank: e.rank,
			Expires: int64(e.expires), Forced: e.forced, Top: e.top, Floor: e.queue.floor,
		}
		if g := e.grant; g != nil {
			_, unasked := slices.BinarySearchFunc(e.queue.unasked, e, compare)
			open.Cancelled = !unasked
			open.Party.Kind = &wire.Reply_Grant{Grant: &wire.Grant{
				Serial: g.Serial, Group: g.Group, Fence: g.Fence, WriteNumber: g.WriteNumber, ReadNumber: g.ReadNumber, Durable: g.Durable, SinceMs: g.SinceMs,
			}}
		}
		s.Open = append(s.Open, open)
	}
	return s
}

// Resume returns a table that decides as the one that was in that state. Without
// floors, they all equal the clock, as after a restart.
func Resume(host Host, s *wire.State) (*Table, error) {
	t := NewTable(host)
	t.clock, t.writeNumber, t.readNumber, t.quiet, t.due = s.Clock, s.WriteNumber, s.ReadNumber, time.Duration(s.Quiet), time.Duration(s.Due)
	t.raiseFloors()
	copy(t.floors[:], s.Floors)
	for _, open := range s.Open {
		party, g := open.GetParty(), open.GetParty().GetGrant()
		id, ok := ParseID(&wire.RequestID{Session: party.GetSession(), Id: party.GetId()})
		if !ok || t.knows(id) || open.Class > uint32(unranked) || open.Request == nil && (g == nil || class(open.Class) != unranked) {
			return nil, errors.New("no table can be in that state")
		}
		e := t.create(Party{ID: id, Op: party.Op, Name: party.Name, Action: party.Action, User: party.User}, open.Stamp)
		e.request, e.class, e.rank, e.expires = open.Request, class(open.Class), open.Rank, time.Duration(open.Expires)
		e.forced, e.grant, e.top, e.queue.floor = open.Forced, g, open.Top, open.Floor
		if e.queue.insert(e); open.Cancelled {
			e.queue.unasked.remove(e)
		}
	}
	return t, nil
}

func (t *Table) raiseFloors() {
	for i := range t.floors {
		t.floors[i] = t.clock
	}
}

// Conflicts reports whether a grant to a request for that group would overlap another's.
func (t *Table) Conflicts(name string, id ID, group string) bool {
	q := t.queues[name]
	return q != nil && slices.ContainsFunc(q.holders, func(e *entry) bool { return e.ID != id && (group == "" || group != e.grant.Group) })
}
