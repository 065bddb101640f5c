package handover

import (
	"errors"
	"maps"
	"slices"

	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/vclock"
	"github.com/quorate/quorate/protocols/wire"
	"github.com/quorate/quorate/protocols/wire/frugal"
)

// locks brings the fence floor and the durable holds to the store. It returns the names
// that it could not yet decide or take: try again while there are any.
//
// Leased holds are not copied. A source answers only once the leases that it had given have
// run out or ended, and whoever renewed meanwhile has had to show its hold to the new members.
func (c *Copier) locks() (disputed []string, err error) {
	request := c.request()
	request.Kind = &wire.CopyRequest_Holds{Holds: true}
	var heard, believed quorum.Set
	clocks, holders := make(vclock.Vector, c.quorums().Seats()), map[string]quorum.Set{}
	err = c.Sources.Ask(c.From, request, func(from quorum.Node, answer []byte) Progress {
		var m wire.Holds
		if frugal.Decode(&m, answer) == nil {
			heard, clocks[from] = heard|quorum.Only(from), m.Clock
			for _, reply := range m.Durable {
				if names.Valid(reply.GetName()) {
					holders[string(wire.Encode(essence(reply)))] |= quorum.Only(from)
				}
			}
		}
		// Only one honest node may know the highest fence, so the highest counter of a quorum
		// counts, unless that is one which would exhaust the numbers.
		believed = 0
		for n := range heard.Nodes() {
			if clocks[n] <= lock.HighestFence(c.Wall(), clocks.Rank(c.quorums())) {
				believed |= quorum.Only(n)
			}
		}
		return c.passable(believed)
	})
	if err != nil {
		return nil, err
	}
	if !c.quorums().IsQuorum(believed) {
		return nil, errors.New("the counters of the old members are ahead of this machine's clock")
	}
	// Any quorum has that node, so the lowest will do. A liar's counter would lift this
	// node above what the others' wall clocks let them grant.
	var counters []uint64
	for n := range believed.Nodes() {
		counters = append(counters, clocks[n])
	}
	slices.Sort(counters)
	c.entered = counters[c.quorums().Old.Q()-1]
	c.Store.Inherit(&wire.Inherited{Floor: c.entered})
	for _, encoded := range slices.Sorted(maps.Keys(holders)) {
		hold := new(wire.Reply)
		nodes := holders[encoded]
		if hold.UnmarshalVT([]byte(encoded)) != nil {
			continue
		}
		switch {
		case c.quorums().IsQuorum(heard &^ nodes):
		case !c.quorums().IsQuorum(nodes) && c.over(hold): // a node that was away at its end still has it
			c.Store.Inherit(&wire.Inherited{Durable: hold, Over: true})
		case !c.quorums().HasHonest(nodes) || !c.Store.Inherit(&wire.Inherited{Durable: hold}):
			disputed = append(disputed, hold.Name)
		}
	}
	return disputed, nil
}

// over reports whether an honest node says that a durable hold was released or forced.
func (c *Copier) over(hold *wire.Reply) bool {
	request := c.request()
	request.Kind = &wire.CopyRequest_Ended{Ended: hold}
	var heard, witnesses quorum.Set
	// Without enough answers, the hold is judged by its grants alone.
	_ = c.Sources.Ask(c.From, request, func(from quorum.Node, answer []byte) Progress {
		var m wire.Ending
		if heard |= quorum.Only(from); m.UnmarshalVT(answer) == nil && m.Over {
			witnesses |= quorum.Only(from)
		}
		if c.quorums().HasHonest(witnesses) || c.quorums().IsQuorum(heard&^witnesses) {
			return Complete
		}
		return c.passable(heard)
	})
	return c.quorums().HasHonest(witnesses)
}

// essence returns what all honest nodes' grants of one hold have in common.
func essence(r *wire.Reply) *wire.Reply {
	g := &wire.Grant{Group: r.GetGrant().GetGroup(), Fence: r.GetGrant().GetFence()}
	return &wire.Reply{Session: r.Session, Id: r.Id, Op: r.Op, Name: r.Name, Action: r.Action, User: r.User, Kind: &wire.Reply_Grant{Grant: g}}
}
