package lock

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/quorate/quorate/protocols/wire"
)

// ErrForced reports a request that was ended by force.
var ErrForced = errors.New("it was unlocked by force")

// Force ends a request on a name. A leased grant is only no longer renewed, since
// its holder may count on it to the end of the lease.
func (t *Table) Force(id ID, name string) {
	switch e := t.entries[id]; {
	case e == nil || e.Name != name:
	case e.grant == nil || e.grant.Durable:
		t.Release(id, true)
	default:
		e.forced = true
	}
}

// QueueKey returns what orders the entries of [Table.Survey].
func QueueKey(q *wire.Queued) string {
	return q.GetName() + "\x00" + string(q.GetRequest().GetSession()) + string(binary.BigEndian.AppendUint64(nil, q.GetRequest().GetId()))
}

// Survey visits the requests on names that start with prefix, in the order of their
// keys and past the key after.
func (t *Table) Survey(prefix, after string, visit func(*wire.Queued) bool) {
	from, _, _ := strings.Cut(after, "\x00")
	names := slices.DeleteFunc(slices.Collect(maps.Keys(t.queues)), func(name string) bool { return name < from || !strings.HasPrefix(name, prefix) })
	slices.Sort(names)
	for _, name := range names {
		entries := slices.Concat(t.queues[name].holders, t.queues[name].waiters)
		slices.SortFunc(entries, compareIDs)
		for _, e := range entries {
			q := &wire.Queued{Name: name, Request: e.Wire(), User: e.User, Groups: e.request.GetGroups(), SinceMs: e.arrived, Rank: e.rank}
			if g := e.grant; g != nil {
				q.Granted, q.Groups, q.Fence, q.Durable, q.SinceMs = true, strings.Fields(g.Group), g.Fence, g.Durable, g.SinceMs
			}
			if QueueKey(q) > after && !visit(q) {
				return
			}
		}
	}
}
