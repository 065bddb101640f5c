package caller

import (
	"cmp"
	"errors"
	"slices"

	"github.com/quorate/quorate/protocols/listing"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// State is where an open request stands.
type State string

// The states, in the order in which they are listed.
const (
	Held State = "held"
	// Stale is a durable grant that too few nodes have for it to be a hold.
	Stale   State = "stale"
	Waiting State = "waiting"
)

// Request is an open request, as most nodes see it.
type Request struct {
	*wire.Queued
	State State
}

// Locks visits the open requests on names that start with prefix: by name, and
// within one the holders and then the waiters in their order.
func (c *Caller) Locks(port Port, prefix string, visit func(Request) bool) error {
	return c.call(port, prefix).survey(prefix, func(requests []Request) bool {
		return !slices.ContainsFunc(requests, func(r Request) bool { return !visit(r) })
	})
}

// survey visits the requests on one name after another.
func (c *call) survey(prefix string, visit func([]Request) bool) error {
	var requests []Request
	more := true
	flush := func() {
		if len(requests) > 0 {
			slices.SortStableFunc(requests, func(a, b Request) int { return cmp.Or(cmp.Compare(a.State, b.State), cmp.Compare(a.Rank, b.Rank)) })
			more, requests = visit(requests), nil
		}
	}
	queue := list[*wire.Queued]{action: wire.Action_LOCKS, prefix: prefix, entries: (*wire.Extra).GetQueue, name: (*wire.Queued).GetName, key: lock.QueueKey}
	err := queue.each(c, func(_ string, entries listing.Row[*wire.Queued], quorums quorum.System) bool {
		if r, ok := judgeRequest(entries, quorums); ok {
			if len(requests) > 0 && requests[0].Name != r.Name {
				flush()
			}
			requests = append(requests, r)
		}
		return more
	})
	if err == nil && more {
		flush()
	}
	return err
}

// judgeRequest makes one request of what the nodes list. What only f of them list
// is left out, unless it is durable and so would block them for good.
func judgeRequest(all listing.Row[*wire.Queued], quorums quorum.System) (Request, bool) {
	var entries []*wire.Queued
	var knowing quorum.Set
	for _, l := range all {
		if _, ok := lock.ParseID(l.Entry.GetRequest()); ok {
			entries, knowing = append(entries, l.Entry), knowing|quorum.Only(l.Node)
		}
	}
	granted := slices.DeleteFunc(slices.Clone(entries), func(q *wire.Queued) bool { return !q.Granted })
	state := Waiting
	switch durable := slices.IndexFunc(granted, (*wire.Queued).GetDurable); {
	case quorums.HasHonest(knowing&all.Nodes((*wire.Queued).GetGranted)) && 2*len(granted) > len(entries):
		state, entries = Held, granted
	case durable >= 0:
		return Request{granted[durable], Stale}, true
	case !quorums.HasHonest(knowing):
		return Request{}, false
	}
	// Of the nodes that agree the most, take the one with the middle time.
	var best []*wire.Queued
	for _, q := range entries {
		alike := slices.DeleteFunc(slices.Clone(entries), func(o *wire.Queued) bool {
			return o.User != q.User || o.Fence != q.Fence || o.Durable != q.Durable || !slices.Equal(o.Groups, q.Groups)
		})
		if len(alike) > len(best) {
			best = alike
		}
	}
	slices.SortStableFunc(best, func(a, b *wire.Queued) int { return cmp.Compare(a.SinceMs, b.SinceMs) })
	return Request{best[len(best)/2], state}, true
}

// Unlock ends the holds on a name by force, and returns them. A durable one ends at
// once, and any other when its lease does.
func (c *Caller) Unlock(port Port, name string) ([]Request, error) {
	call := c.call(port, name)
	if err := call.end(wire.Action_UNLOCK, nil); err != nil {
		return nil, err
	}
	var holders []Request
	err := call.survey(name, func(requests []Request) bool {
		holders = slices.DeleteFunc(requests, func(r Request) bool { return r.Name != name || r.State == Waiting })
		return false // the name itself sorts first
	})
	for _, r := range holders {
		if id, _ := lock.ParseID(r.Request); err == nil {
			err = call.end(wire.Action_UNLOCK, id.Wire())
		}
	}
	return holders, err
}

// Exists reports whether a name was ever written. It waits for an exclusive holder.
func (c *Caller) Exists(port Port, name string) (bool, error) {
	v, _, err := c.call(port, name).head(wire.Action_HISTORY, false)
	return err == nil && v.exists(), err
}

// Settle has a quorum store the name's highest head under a new fence, which finishes a
// write that was left half done. It fails with ErrBusy rather than wait for a holder.
func (c *Caller) Settle(port Port, name string) error {
	h, err := c.call(port, name).enter(wire.Action_SETTLE, Terms{Try: true}, false)
	if err != nil {
		return err
	}
	err = h.ready()
	h.read = err == nil
	return errors.Join(err, h.Release())
}
