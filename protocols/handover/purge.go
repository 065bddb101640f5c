package handover

import (
	"slices"

	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/listing"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// floor returns the purge that the sources prove, or nil if none of them claims one.
func (c *Copier) floor(name string, row listing.Row[*wire.NamedHead]) *wire.Purge {
	if !slices.ContainsFunc(row, func(l listing.Listed[*wire.NamedHead]) bool { return l.Entry.GetPurge() != nil }) {
		return nil
	}
	claims := make([]*wire.Purge, c.quorums().Seats())
	for _, l := range row {
		claims[l.Node] = l.Entry.GetPurge()
	}
	return history.Floor(c.Checker, c.quorums(), name, claims)
}

// purge has the store erase what the sources have, what the roster's retention lets go,
// and what it had itself begun to.
func (c *Copier) purge(o *Object, own *wire.Purge) error {
	floor := o.floor
	if o.chosen != nil {
		if before := c.Roster.Expired(o.Name, o.chosen.Head.Version); before > floor.GetBefore() {
			floor = &wire.Purge{Before: before}
		}
	}
	if floor.GetBefore() > own.GetSwept() {
		return c.Store.Purge(o.Name, floor)
	} else if own.GetBefore() > own.GetSwept() {
		return c.Store.Purge(o.Name, own)
	}
	return nil
}

// purgedSince reports whether a version has been purged since its name was listed, and
// then purges it in the store too.
func (c *Copier) purgedSince(o *Object, version uint64) bool {
	request := c.request()
	request.Kind = &wire.CopyRequest_Head{Head: o.Name}
	var row listing.Row[*wire.NamedHead]
	var heard quorum.Set
	// However few answer, the floor is only what they prove.
	_ = c.Sources.Ask(c.From, request, func(from quorum.Node, answer []byte) Progress {
		if h := new(wire.NamedHead); h.UnmarshalVT(answer) == nil {
			row, heard = append(row, listing.Listed[*wire.NamedHead]{Node: from, Entry: h}), heard|quorum.Only(from)
		}
		return c.passable(heard)
	})
	floor := c.floor(o.Name, row)
	if floor.GetBefore() <= version || o.floor.GetBefore() > version {
		return false
	}
	o.floor = floor
	return c.Store.Purge(o.Name, floor) == nil
}
