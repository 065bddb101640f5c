package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/audit"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// Proposal is a change of the roster that waits for more admins. As an error, it says
// that a change was only proposed, and is not in force.
type Proposal struct {
	// Change is the number to give to [Client.Approve].
	Change uint64 `json:"change"`
	// Op, Name and Detail are as the audit log would show it.
	Op     string    `json:"op"`
	Name   string    `json:"name,omitempty"`
	Detail string    `json:"detail"`
	Time   time.Time `json:"time"`
	// Approvers start with its author, and Missing is how many more it takes.
	Approvers []string `json:"approvers"`
	Missing   int      `json:"missing"`
}

func (p *Proposal) Error() string {
	return fmt.Sprintf("change %d is proposed, and not yet in force: %d more of the admins must run `quorate approve %[1]d`", p.Change, p.Missing)
}

func proposalOf(r *roster.Roster, p roster.Proposal) *Proposal {
	line := audit.Describe(r, p.Change)
	shown := &Proposal{Change: uint64(p.Epoch), Op: line.Op, Name: line.Name, Detail: line.Detail, Time: clock.Date(p.Time), Missing: r.Approvals()}
	for _, key := range p.Approvers {
		if r.IsAdmin(key) {
			shown.Approvers, shown.Missing = append(shown.Approvers, r.NameOf(key)), max(shown.Missing-1, 1)
		}
	}
	// Whoever approves must be able to check whom they let in.
	if u := p.Change.GetAddUser(); u != nil {
		shown.Detail += ", id " + swarm.PeerID([32]byte(u.Key)).String()
	}
	if text := p.Change.GetAddTopic().GetPolicy() + p.Change.GetSetPolicy().GetText(); text != "" {
		shown.Detail += fmt.Sprintf("with the policy %q", text)
	}
	members, _ := roster.ParseMembers(p.Change.GetRegroup().GetMembers())
	for _, m := range members {
		if n, known := r.Member(m.Key); !known || !r.Quorums().Old.Has(n) {
			shown.Detail += fmt.Sprintf("; %s=%s/p2p/%s", m.Name, printable(m.Address), swarm.PeerID(m.Key))
		}
	}
	return shown
}

// waiting returns the proposal of that very change, if there is one.
func waiting(r *roster.Roster, change *wire.Change) (roster.Proposal, bool) {
	encoded := wire.Encode(&wire.Change{Kind: change.Kind})
	i := slices.IndexFunc(r.Proposals(), func(p roster.Proposal) bool { return bytes.Equal(wire.Encode(p.Change), encoded) })
	if i < 0 {
		return roster.Proposal{}, false
	}
	return r.Proposals()[i], true
}

// Proposals lists the changes that wait for approval, oldest first.
func (c *Client) Proposals(ctx context.Context) (list []Proposal, err error) {
	r, err := c.asUser(ctx)
	if err != nil {
		return nil, err
	}
	for _, p := range r.Proposals() {
		list = append(list, *proposalOf(r, p))
	}
	return list, nil
}

func (c *Client) proposal(ctx context.Context, change uint64) (roster.Proposal, error) {
	r, err := c.asUser(ctx)
	if err != nil {
		return roster.Proposal{}, err
	}
	i := slices.IndexFunc(r.Proposals(), func(p roster.Proposal) bool { return uint64(p.Epoch) == change })
	if i < 0 {
		return roster.Proposal{}, fault.New(ErrNotFound, "change %d does not wait for approval; see `quorate approve`", change)
	}
	return r.Proposals()[i], nil
}

// Approve adds this admin's approval to a proposal, and returns what that is. The error
// is a [*Proposal] if it takes still more. The last approval of a change of members also
// sees that through, as [Client.ChangeMembers] does, and that of an archive has the owners drop its entries.
func (c *Client) Approve(ctx context.Context, change uint64) (Proposal, error) {
	p, err := c.proposal(ctx, change)
	if err != nil {
		return Proposal{}, err
	}
	shown, approval := *proposalOf(c.roster.Load(), p), &wire.Change{Kind: &wire.Change_Approve{Approve: p.Hash[:]}}
	if regroup := p.Change.GetRegroup(); regroup != nil {
		// The newcomers may obey only the admin who proposed it, but must be there.
		if err := c.invite(ctx, regroup.Members); err != nil && !errors.Is(err, ErrDenied) {
			return shown, err
		}
	}
	if err := c.amend(ctx, approval, nil); err != nil {
		return shown, err
	}
	r := c.roster.Load()
	if i := slices.IndexFunc(r.Proposals(), func(o roster.Proposal) bool { return o.Hash == p.Hash }); i >= 0 {
		return shown, proposalOf(r, r.Proposals()[i])
	}
	if !slices.ContainsFunc(r.Enacted(), func(e roster.Enactment) bool { return e.Hash == p.Hash }) {
		return shown, fault.New(ErrConflict, "change %d was withdrawn or dropped before it had enough approvals", change)
	}
	if regroup := p.Change.GetRegroup(); regroup != nil {
		return shown, c.handOver(ctx, regroup.Members, p.Epoch)
	}
	if end := p.Change.GetArchive(); end != 0 {
		if err := c.orderArchive(ctx, end); err != nil {
			return shown, fmt.Errorf("the archive is approved, but the owners may still have its entries: keep its file, and archive again to another: %w", err)
		}
	}
	return shown, nil
}

// Withdraw takes back a proposal of this admin's.
func (c *Client) Withdraw(ctx context.Context, change uint64) error {
	p, err := c.proposal(ctx, change)
	if err != nil {
		return err
	}
	return c.amend(ctx, &wire.Change{Kind: &wire.Change_Withdraw{Withdraw: p.Hash[:]}}, nil)
}

// AddAdmin adds a user who is an admin, or makes one of the user with that name and id.
// It comes with the audit right on everything, and no other ticket.
func (c *Client) AddAdmin(ctx context.Context, name, id string) error {
	return c.addUser(ctx, name, id, true)
}

// SetApprovals sets how many admins it takes to widen access, or to change the members,
// the admins or this rule. Zero stands for a majority, as in a new swarm.
func (c *Client) SetApprovals(ctx context.Context, count uint32) error {
	return c.amend(ctx, &wire.Change{Kind: &wire.Change_Approvals{Approvals: count}}, nil)
}

// ResetAdmins removes all admins, with their tickets and proposals, and makes the home's
// identity the only one, under that name. It takes the recovery key, or enough of its parts.
func ResetAdmins(ctx context.Context, options Options, recoveryFiles []string, name string) error {
	recovery, err := home.ReadRecovery(recoveryFiles...)
	if err != nil {
		return err
	}
	h, key, err := ensureIdentity(options)
	if err != nil {
		return err
	}
	c, err := open(ctx, options, h, recovery.Key())
	if err != nil {
		return err
	}
	if c.roster.Load().Swarm() != recovery.Swarm {
		return errors.Join(fault.New(ErrInvalid, "that is the recovery key of swarm %x, and this home has joined another", recovery.Swarm), c.Close())
	}
	admin := key.Public()
	err = c.refresh(ctx)
	if u := c.roster.Load().User(admin); u != nil && !u.Admin {
		name = u.Name
	}
	if err == nil {
		err = c.amend(ctx, &wire.Change{Kind: &wire.Change_ResetAdmins{ResetAdmins: &wire.User{Name: name, Key: admin[:], Admin: true}}}, nil)
	}
	return errors.Join(err, c.Close())
}
