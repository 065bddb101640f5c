package lock

import (
	"strings"

	"github.com/quorate/quorate/protocols/wire"
)

// Inherit takes over lock state from other nodes: a floor for all fences, or a durable
// hold. That waits at the front of its queue, as if its holder had shown it, so ask
// [Table.Durable] whether it is in.
func (t *Table) Inherit(in *wire.Inherited) {
	if r := in.GetDurable(); r != nil {
		p := Party{ID: idOf(r.Session, r.Id), Op: r.Op, Name: r.Name, Action: r.Action, User: r.User, Inherited: true}
		g := r.GetGrant()
		// If it is refused, nothing has changed, and the hold stays disputed.
		_ = t.Request(p, &wire.Request{Groups: strings.Fields(g.GetGroup()), LeaseMs: uint32(DefaultLease.Milliseconds()), Fence: g.GetFence(), Held: true, Durable: true}, nil)
		return
	}
	t.Observe(in.GetFloor())
	for i := range t.floors {
		t.floors[i] = max(t.floors[i], in.GetFloor())
	}
	for _, q := range t.queues {
		q.floor = max(q.floor, in.GetFloor())
	}
}

// Durable reports whether a request has a grant that no lease will end.
func (t *Table) Durable(id ID) bool {
	e := t.entries[id]
	return e != nil && e.grant.GetDurable()
}
