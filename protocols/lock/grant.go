package lock

import (
	"errors"

	"github.com/quorate/quorate/protocols/wire"
)

// requeue puts an extracted entry back, and says so if it has to wait.
func (t *Table) requeue(e *entry) {
	e.queue.insert(e)
	t.schedule(e.queue)
	if e.grant == nil && t.knows(e.ID) {
		t.host.Wait(&e.Party, &wire.Wait{Round: e.request.Round, Stamp: e.stamp, Rival: e.queue.rival(e)})
	}
}

// schedule grants from the front of the queue for as long as nothing conflicts,
// then asks back the grants that the first waiter outranks. The best request of
// all is first at every node, so it collects a quorum and nothing deadlocks.
func (t *Table) schedule(q *queue) {
	for len(q.waiters) > 0 && !t.Quiet() {
		e := q.waiters[0]
		group, ok := q.fits(e)
		if !ok {
			for len(q.unasked) > 0 && outranks(e, q.unasked[len(q.unasked)-1]) {
				holder := q.unasked[len(q.unasked)-1]
				q.unasked.remove(holder)
				t.host.Cancel(&holder.Party, &wire.Cancel{Grant: holder.grant.Serial})
			}
			break
		}
		if t.host.Admit(&e.Party) {
			t.give(e, group)
		} else {
			t.remove(e, false)
		}
	}
	if len(q.holders)+len(q.waiters) == 0 && t.queues[q.name] == q {
		floor := t.bucket(q.name)
		*floor = max(*floor, q.floor)
		delete(t.queues, q.name)
	}
}

func (t *Table) give(e *entry, group string) {
	e.queue.extract(e)
	t.clock++
	if group == "" {
		t.writeNumber++
	} else {
		t.readNumber++
	}
	t.extend(e)
	t.announce(e, &wire.Grant{Serial: t.clock, Group: group, WriteNumber: t.writeNumber, ReadNumber: t.readNumber, SinceMs: t.now.Wall / 1000}, false)
	e.queue.insert(e)
}

// announce sends a grant that is like base, in answer to the entry's latest request.
func (t *Table) announce(e *entry, base *wire.Grant, renewal bool) {
	r := e.request
	if r.Durable || base.Durable {
		e.expires = never
	}
	g := &wire.Grant{
		Durable: e.expires == never, SinceMs: base.SinceMs,
		Serial: base.Serial, Group: base.Group, WriteNumber: base.WriteNumber, ReadNumber: base.ReadNumber,
		Round: r.Round, Stamp: e.stamp, Renewal: renewal, LeaseMs: r.LeaseMs, ExpiresMs: e.expires.Milliseconds() + 1,
	}
	switch floor := e.queue.floor; {
	case g.Group != "":
	case r.Fence != 0 && r.Fence == base.Fence:
		g.Fence = r.Fence
	case e.class == held || r.Fence > floor && r.Fence <= HighestFence(t.now.Wall, t.clock):
		g.Fence, e.top = r.Fence, max(e.top, r.Fence)
		e.skipped, e.endorsed = r.Fence <= floor, nil
		t.Observe(r.Fence)
	default:
		// The request keeps its turn while the client proposes another fence.
		g.Floor = floor
	}
	e.grant = g
	t.host.Grant(&e.Party, g, r.Content && !renewal)
}

// end finishes the grant of an extracted entry. A fence that the client says it
// never entered on does not raise the floor, so the waiters' ranks stay usable.
func (t *Table) end(e *entry, entered bool) {
	if entered {
		e.queue.floor = max(e.queue.floor, e.top)
	}
	t.host.Ended(&e.Party, e.grant)
	e.grant, e.top, e.skipped, e.endorsed = nil, 0, false, nil
}

// ErrNoGrant reports a write or an endorsement without its exclusive grant.
var ErrNoGrant = errors.New("the exclusive grant is not live at this node")

// Use checks that the very grant is live and exclusive, with that fence, which
// from now on counts as having entered. Fresh says that the fence was above the
// floor when it was granted.
//
// Naming the serial matters. A client saw that grant while it was in, so what it
// stores under it precedes this node's grant to any later holder, however long
// the message was under way.
func (t *Table) Use(id ID, name string, serial, fence uint64) (fresh bool, err error) {
	e := t.entries[id]
	if e == nil || e.Name != name || e.grant == nil || e.grant.Serial != serial || e.grant.Fence != fence || fence == 0 {
		return false, ErrNoGrant
	}
	t.Enter(id)
	return !e.skipped, nil
}

// Enter is all that [Table.Use] changes.
func (t *Table) Enter(id ID) {
	if e := t.entries[id]; e != nil {
		e.queue.floor = max(e.queue.floor, e.grant.GetFence())
	}
}

// Endorse notes the one head that may be re-proposed under a grant that has just
// passed [Table.Use].
func (t *Table) Endorse(id ID, mark *wire.Mark) error {
	e := t.entries[id]
	if e.endorsed != nil && !e.endorsed.Same(mark) {
		return errors.New("another head was endorsed under this fence")
	}
	e.endorsed = mark
	return nil
}
