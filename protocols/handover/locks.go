package handover

import (
	"maps"
	"slices"

	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/vclock"
	"github.com/quorate/quorate/protocols/wire"
)

// Locks brings the fence floor and the durable holds to the store. It returns the names
// that it could not yet decide or take: try again while there are any.
//
// Leased holds are not copied. A source answers only once the leases that it had given have
// run out or ended, and whoever renewed meanwhile has had to show its hold to the new members.
func (c *Copier) Locks() (disputed []string, err error) {
	request := c.request()
	request.Kind = &wire.CopyRequest_Holds{Holds: true}
	var heard, believed quorum.Set
	clocks, holders := make(vclock.Vector, c.quorums().Seats()), map[string]quorum.Set{}
	err = c.Sources.Ask(c.From, request, func(from quorum.Node, answer []byte) Progress {
		var m wire.Holds
		if m.UnmarshalVT(answer) == nil {
			heard, clocks[from] = heard|quorum.Only(from), m.Clock
			for _, reply := range m.Durable {
				if names.Valid(reply.GetName()) {
					holders[string(wire.Encode(essence(reply)))] |= quorum.Only(from)
				}
			}
		}
		// Only one honest node may know the highest fence, so the highest counter counts,
		// unless that is one which would exhaust the numbers.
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
	var floor uint64
	for n := range believed.Nodes() {
		floor = max(floor, clocks[n])
	}
	c.Store.Inherit(&wire.Inherited{Floor: floor})
	for _, encoded := range slices.Sorted(maps.Keys(holders)) {
		hold := new(wire.Reply)
		switch nodes := holders[encoded]; {
		case hold.UnmarshalVT([]byte(encoded)) != nil, c.quorums().IsQuorum(heard &^ nodes):
		case !c.quorums().HasHonest(nodes) || !c.Store.Inherit(&wire.Inherited{Durable: hold}):
			disputed = append(disputed, hold.Name)
		}
	}
	return disputed, nil
}

// essence returns what all honest nodes' grants of one hold have in common.
func essence(r *wire.Reply) *wire.Reply {
	g := &wire.Grant{Group: r.GetGrant().GetGroup(), Fence: r.GetGrant().GetFence()}
	return &wire.Reply{Session: r.Session, Id: r.Id, Op: r.Op, Name: r.Name, Action: r.Action, User: r.User, Kind: &wire.Reply_Grant{Grant: g}}
}
