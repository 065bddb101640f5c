package roster

import (
	"slices"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/wire"
)

// Charter returns the changes that lead from the genesis to the nodes' keys: those of the
// admins and the members. It lets an outsider check the nodes' signatures, and shows
// no other user and no ticket. It is empty until the members first change.
func (r *Roster) Charter() []*wire.SignedChange { return slices.Clip(r.charter[:r.bearing]) }

// Genesis returns the first change.
func (r *Roster) Genesis() *wire.SignedChange { return r.changes[0] }

// governs reports whether a change belongs in the charter.
func (d *draft) governs(change *wire.Change) bool {
	switch kind := change.GetKind().(type) {
	case *wire.Change_Approvals, *wire.Change_ResetAdmins, *wire.Change_Regroup, *wire.Change_Handover, *wire.Change_Abandon, *wire.Change_Restore:
		return true
	case *wire.Change_AddUser:
		return kind.AddUser.GetAdmin()
	case *wire.Change_RemoveUser:
		u := d.Named(kind.RemoveUser)
		return u != nil && u.Admin
	case *wire.Change_Propose:
		inner := proposed(kind.Propose)
		return inner.GetPropose() == nil && d.governs(inner)
	case *wire.Change_Approve:
		return d.isChartered(kind.Approve)
	case *wire.Change_Withdraw:
		return d.isChartered(kind.Withdraw)
	}
	return false
}

func (d *draft) isChartered(proposal []byte) bool {
	i, err := d.proposal(proposal)
	return err == nil && d.proposals[i].chartered
}

// Chartered returns a roster that knows only the nodes and the admins, for checking
// signatures with no network. It cannot be extended.
//
// Whoever once had enough admins' keys can make up a charter, as anyone can make up a
// genesis. [Roster.Contradicts] tells, given the true roster.
func Chartered(scheme receipt.Scheme, genesis *wire.SignedChange, charter []*wire.SignedChange) (*Roster, error) {
	r, err := Found(scheme, genesis)
	if err != nil || len(charter) == 0 {
		return r, err
	}
	d := r.draft()
	for _, signed := range charter {
		change, err := d.parse(signed)
		if err != nil {
			return nil, err
		}
		if Epoch(change.Epoch) <= d.epoch || !d.governs(change) {
			return nil, fault.New(fault.ErrCorrupt, "the charter has a change that does not belong there")
		}
		d.epoch = Epoch(change.Epoch)
		if err := d.take(signed, change, true); err != nil {
			return nil, err
		}
	}
	if d.bearing != len(charter) {
		return nil, fault.New(fault.ErrCorrupt, "the charter goes on past the last change of members")
	}
	return new(d.Roster), nil
}

// Contradicts reports whether another roster of the swarm has a charter that cannot be
// this one's, as far as this one reaches.
func (r *Roster) Contradicts(other *Roster) bool {
	for i, signed := range other.Charter() {
		if i < len(r.charter) {
			if HashOf(signed) != HashOf(r.charter[i]) {
				return true
			}
		} else {
			change, err := r.parse(signed)
			return err != nil || Epoch(change.Epoch) <= r.epoch
		}
	}
	return false
}
