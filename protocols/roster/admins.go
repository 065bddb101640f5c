package roster

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/wire"
)

// maxProposals is how many of one admin's proposals may wait for approval.
const maxProposals = 256

// Proposal is a change that waits for more admins.
type Proposal struct {
	// Epoch and Hash are those of the link that proposed it.
	Epoch  Epoch
	Hash   receipt.Hash
	Change *wire.Change
	Time   int64
	// Approvers start with its author.
	Approvers []receipt.PublicKey

	chartered bool
}

// government is the admins' part of a roster. Its slices are copied before they change.
type government struct {
	recovery  receipt.PublicKey
	approvals int                 // zero for a majority
	admins    []receipt.PublicKey // everyone who ever was one
	proposals []Proposal
	enacted   []Enactment
	charter   []*wire.SignedChange
	bearing   int // how much of the charter bears on the nodes
}

// Enactment says that the approval at an epoch put a proposal in force.
type Enactment struct {
	Epoch Epoch
	Proposal
}

// Admins lists them by name.
func (r *Roster) Admins() (admins []*User) {
	for _, key := range r.admins {
		if u := r.users[key]; u != nil && u.Admin {
			admins = append(admins, u)
		}
	}
	slices.SortFunc(admins, func(a, b *User) int { return cmp.Compare(a.Name, b.Name) })
	return admins
}

// IsAdmin reports whether the key is an admin's.
func (r *Roster) IsAdmin(key receipt.PublicKey) bool {
	u := r.users[key]
	return u != nil && u.Admin
}

// WasAdmin reports whether the key ever was an admin's.
func (r *Roster) WasAdmin(key receipt.PublicKey) bool { return slices.Contains(r.admins, key) }

// IsRecovery reports whether the key is the one that the recovery file gives.
func (r *Roster) IsRecovery(key receipt.PublicKey) bool {
	return key == r.recovery && key != receipt.PublicKey{}
}

// Approvals returns how many admins it takes to widen access, or to change the members,
// the admins or this rule.
func (r *Roster) Approvals() int {
	count := len(r.Admins())
	return min(cmp.Or(r.approvals, count/2+1), count)
}

// Proposals returns the changes that wait for approval, oldest first. Do not modify it.
func (r *Roster) Proposals() []Proposal { return r.proposals }

// Enacted returns the proposals that were put in force, oldest first. Do not modify it.
func (r *Roster) Enacted() []Enactment { return r.enacted }

// NeedsApproval reports whether one admin can only propose a change.
func (r *Roster) NeedsApproval(change *wire.Change) bool {
	switch kind := change.Kind.(type) {
	case *wire.Change_Revoke, *wire.Change_Handover, *wire.Change_Abandon, *wire.Change_ResetAdmins, *wire.Change_Restore,
		*wire.Change_Propose, *wire.Change_Approve, *wire.Change_Withdraw:
		return false
	case *wire.Change_RemoveUser:
		if u := r.Named(kind.RemoveUser); u == nil || !u.Admin {
			return false
		}
	case *wire.Change_Regroup:
		if r.onlyReshares(kind.Regroup) {
			return false
		}
	}
	return r.Approvals() > 1
}

func (r *Roster) onlyReshares(g *wire.Regroup) bool {
	old := r.Quorums().Old
	return len(g.GetMembers()) == old.Len() && !slices.ContainsFunc(g.Members, func(m *wire.Member) bool {
		key, _ := receipt.ParsePublicKey(m.GetKey())
		n, known := r.Member(key)
		return !known || !old.Has(n)
	})
}

// signer returns the key that signed a change, if that may sign such a one.
func (d *draft) signer(signed *wire.SignedChange, change *wire.Change, verify bool) (receipt.PublicKey, error) {
	may, denial := d.IsAdmin, "denied: only an admin can change the roster; run this with an admin's home"
	if change.GetResetAdmins() != nil {
		may, denial = d.IsRecovery, "denied: only the swarm's recovery key can reset its admins"
	} else if _, restores := change.Kind.(*wire.Change_Restore); restores {
		may, denial = d.IsRecovery, "denied: only the swarm's recovery key can restore it"
	}
	if len(signed.Approvals) == 1 {
		approval := signed.Approvals[0]
		key, _ := receipt.ParsePublicKey(approval.GetAdmin())
		if may(key) && (!verify || d.notary.Verify(key, changePurpose, signed.Change, approval.Signature)) {
			return key, nil
		}
	}
	return receipt.PublicKey{}, fault.New(fault.ErrDenied, "%s", denial)
}

// take acts on the link at the draft's epoch.
func (d *draft) take(signed *wire.SignedChange, change *wire.Change, verify bool) error {
	by, err := d.signer(signed, change, verify)
	if err != nil {
		return err
	}
	chartered, terms, sharings := d.governs(change), len(d.terms), len(d.sharings)
	if chartered && change.Epoch == 0 {
		return fault.New(fault.ErrCorrupt, "roster change %d lacks its number", d.epoch)
	}
	switch kind := change.Kind.(type) {
	case *wire.Change_Propose:
		err = d.propose(Proposal{d.epoch, HashOf(signed), proposed(kind.Propose), change.Time, []receipt.PublicKey{by}, chartered})
	case *wire.Change_Approve:
		err = d.approve(kind.Approve, by)
	case *wire.Change_Withdraw:
		err = d.withdraw(kind.Withdraw, by)
	default:
		if d.NeedsApproval(change) {
			return fault.New(fault.ErrDenied, "denied: it takes %d admins to make that change, so it must be proposed", d.Approvals())
		}
		err = d.apply(change)
	}
	if chartered {
		if d.charter = append(slices.Clip(d.charter), signed); len(d.terms) > terms || len(d.sharings) > sharings {
			d.bearing = len(d.charter)
		}
	}
	return err
}

// proposed returns nil for what is no change.
func proposed(encoded []byte) *wire.Change {
	change := new(wire.Change)
	if change.UnmarshalVT(encoded) != nil {
		return nil
	}
	return change
}

func (d *draft) propose(p Proposal) error {
	waiting := 0
	for _, other := range d.proposals {
		if other.Approvers[0] == p.Approvers[0] {
			waiting++
		}
	}
	switch {
	case p.Change == nil || !d.NeedsApproval(p.Change):
		return fault.New(fault.ErrInvalid, "that change needs no approval")
	case waiting >= maxProposals:
		return fault.New(fault.ErrInvalid, "%d of this admin's proposals wait for approval, which is the limit; see `quorate approve`", waiting)
	}
	// Nobody is asked to approve what cannot be done.
	if err := d.draft().apply(p.Change); err != nil {
		return err
	}
	d.proposals = append(slices.Clip(d.proposals), p)
	return nil
}

func (d *draft) proposal(hash []byte) (int, error) {
	i := slices.IndexFunc(d.proposals, func(p Proposal) bool { return string(p.Hash[:]) == string(hash) })
	if i < 0 {
		return 0, fault.New(fault.ErrNotFound, "that change does not wait for approval; see `quorate approve`")
	}
	return i, nil
}

func (d *draft) approve(hash []byte, by receipt.PublicKey) error {
	i, err := d.proposal(hash)
	if err != nil {
		return err
	}
	p := d.proposals[i]
	// One who approved before may finish it, if fewer admins are needed by now.
	repeated := slices.Contains(p.Approvers, by)
	if !repeated {
		p.Approvers = append(slices.Clip(p.Approvers), by)
	}
	if len(slices.DeleteFunc(slices.Clone(p.Approvers), func(key receipt.PublicKey) bool { return !d.IsAdmin(key) })) >= d.Approvals() {
		d.dropProposals(func(other Proposal) bool { return other.Hash == p.Hash })
		d.enacted = append(d.enacted, Enactment{d.epoch, p})
		return d.apply(p.Change)
	}
	if repeated {
		return fault.New(fault.ErrDenied, "denied: %s has already approved change %d, and it takes %d admins", d.NameOf(by), p.Epoch, d.Approvals())
	}
	d.proposals = slices.Clone(d.proposals)
	d.proposals[i] = p
	return nil
}

// withdraw is only for the author, or a stolen key could veto its own removal.
func (d *draft) withdraw(hash []byte, by receipt.PublicKey) error {
	i, err := d.proposal(hash)
	if err != nil {
		return err
	}
	p := d.proposals[i]
	if p.Approvers[0] != by {
		return fault.New(fault.ErrDenied, "denied: only %s, who proposed change %d, can withdraw it", d.NameOf(p.Approvers[0]), p.Epoch)
	}
	d.dropProposals(func(other Proposal) bool { return other.Hash == p.Hash })
	return nil
}

func (d *draft) dropProposals(match func(Proposal) bool) {
	d.proposals = slices.DeleteFunc(slices.Clone(d.proposals), match)
}

func (d *draft) setApprovals(count uint32) error {
	if admins := len(d.Admins()); int(count) > admins {
		return fault.New(fault.ErrInvalid, "the swarm has %d admins, so a change cannot take %d", admins, count)
	}
	d.approvals = int(count)
	return nil
}

// addAdmin adds a user, or promotes the one with that very name and key. An admin may
// read the audit log. Data takes a ticket, as for anyone.
func (d *draft) addAdmin(user *wire.User) error {
	if u := d.Named(user.GetName()); u == nil || u.Admin || string(u.Key[:]) != string(user.Key) {
		if _, err := d.addUser(user); err != nil {
			return err
		}
	}
	u, err := d.edit(user.Name, names.Everything)
	if err != nil {
		return err
	}
	u.Admin = true
	if u.grant(Audit, names.Everything, Forever); !d.WasAdmin(u.Key) {
		d.admins = append(slices.Clip(d.admins), u.Key)
	}
	return nil
}

func (d *draft) remove(u *User) {
	delete(d.users, u.Key)
	delete(d.keys, u.Name)
	// A later user may get the name, and must not get what was meant for this one.
	d.dropProposals(func(p Proposal) bool {
		return p.Approvers[0] == u.Key || p.Change.GetGrant().GetUser() == u.Name || p.Change.GetRemoveUser() == u.Name ||
			p.Change.GetSetQuota().GetUser() == u.Name
	})
}

func (d *draft) resetAdmins(user *wire.User) error {
	for _, u := range d.Admins() {
		d.remove(u)
	}
	d.approvals = 0
	return d.addAdmin(user)
}
