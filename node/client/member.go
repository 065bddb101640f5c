package client

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// Member is a node of the swarm.
type Member struct {
	Name string `json:"name"`
	// State is member or, during a change, joining or leaving; or retired.
	State string `json:"state"`
	Owner bool   `json:"owner"`
	// Address ends in the node's id.
	Address string `json:"address"`
}

// Members lists every node that the swarm has or had, oldest first.
func (c *Client) Members(ctx context.Context) (list []Member, err error) {
	r, err := c.asUser(ctx)
	if err != nil {
		return nil, err
	}
	for i, m := range r.Members() {
		list = append(list, Member{m.Name, memberState(r, quorum.Node(i)), m.Owner, c.dialer.Whereabouts(m) + "/p2p/" + swarm.PeerID(m.Key).String()})
	}
	return list, nil
}

func memberState(r *roster.Roster, n quorum.Node) string {
	switch was, will := r.Quorums().Old.Has(n), r.Quorums().New.Has(n); {
	case was && will:
		return "member"
	case was:
		return "leaving"
	case will:
		return "joining"
	}
	return "retired"
}

// Newcomer is an empty node that is to become a member.
type Newcomer struct {
	NewNode
	Owner bool
	// Replaces names a member that leaves for it. It is an owner if that one was.
	Replaces string
}

// MemberChange says who joins and who leaves. The zero value only refreshes the key shares.
type MemberChange struct {
	Add    []Newcomer
	Remove []string
	// Force allows a change after which the swarm survives fewer faults.
	Force bool
}

// target returns the members after the change. What has been done already is passed over.
func (ch MemberChange) target(r *roster.Roster) ([]*wire.Member, error) {
	var members []roster.Member
	for n := range r.Quorums().New.Nodes() {
		members = append(members, r.Members()[n])
	}
	remove := func(name string) (owner bool, err error) {
		named := func(m roster.Member) bool { return m.Name == name }
		i := slices.IndexFunc(r.Members(), named)
		if i < 0 {
			return false, fault.New(ErrNotFound, "the swarm has no node %q; see `quorate member ls`", name)
		}
		members = slices.DeleteFunc(members, named)
		return r.Members()[i].Owner, nil
	}
	for _, name := range ch.Remove {
		if _, err := remove(name); err != nil {
			return nil, err
		}
	}
	for _, node := range ch.Add {
		address, key, err := swarm.ParseAddress(node.Address)
		if err == nil && node.Replaces != "" {
			var owner bool
			owner, err = remove(node.Replaces)
			node.Owner = node.Owner || owner
		}
		if err != nil {
			return nil, err
		}
		m := roster.Member{Name: node.Name, Key: key, Address: address, Owner: node.Owner}
		n, seated := r.Member(key)
		switch i := slices.IndexFunc(members, func(o roster.Member) bool { return o.Name == m.Name && o.Key == m.Key && o.Owner == m.Owner }); {
		case i < 0:
			members = append(members, m)
		case seated && !r.Quorums().Old.Has(n):
			members[i] = m // its address may have been wrong
		}
	}
	var list []*wire.Member
	for _, m := range members {
		list = append(list, m.Wire())
	}
	_, err := roster.ParseMembers(list)
	return list, err
}

// checkSize refuses to make the swarm weaker by accident.
func checkSize(r *roster.Roster, target []*wire.Member) error {
	old, size, owners := r.Quorums().Old, quorum.First(len(target)), 0
	for _, m := range target {
		if m.Owner {
			owners++
		}
	}
	switch {
	case size.F() < old.F():
		return fault.New(ErrInvalid, "%d nodes survive %d that lie, and %d would survive only %d: use `quorate member replace`, or pass --force", old.Len(), old.F(), size.Len(), size.F())
	case size.Len() < min(old.Len(), 3):
		return fault.New(ErrInvalid, "%d nodes would survive no crash: use `quorate member replace`, or pass --force", size.Len())
	case owners > 0 && owners < min(r.Owners().Len(), 3):
		return fault.New(ErrInvalid, "with %d owners, the audit log and the roster would stop when one does: use `quorate member replace`, or pass --force", owners)
	}
	return nil
}

// ChangeMembers changes the nodes, and moves the data, the locks and the swarm key to the
// new ones, while users work on. It returns when the leavers may be switched off.
//
// It takes every new member, and a quorum of the old. After an error, the same call goes
// on from where it was, another changes the target, and [Client.CancelMemberChange] goes back.
func (c *Client) ChangeMembers(ctx context.Context, change MemberChange) error {
	r, err := c.asAdmin(ctx, "change the members")
	if err != nil {
		return err
	}
	target, err := change.target(r)
	if err != nil {
		return err
	}
	present, _ := MemberChange{}.target(r)
	same := slices.EqualFunc(target, present, func(a, b *wire.Member) bool { return string(wire.Encode(a)) == string(wire.Encode(b)) })
	if same && r.Changing() == 0 && len(change.Add)+len(change.Remove) > 0 {
		return c.seeOff(ctx)
	}
	if !same && !change.Force {
		err = checkSize(r, target)
	}
	regroup := &wire.Change{Kind: &wire.Change_Regroup{Regroup: &wire.Regroup{Members: target}}}
	fresh := !same || r.Changing() == 0
	if err == nil && fresh {
		_, err = r.Extend(c.signChange(r, regroup))
	}
	if err == nil {
		err = c.invite(ctx, target)
	}
	if err == nil && fresh {
		err = c.amend(ctx, regroup, func(now *roster.Roster) error {
			if now.Term() != r.Term() {
				return fault.New(ErrConflict, "another admin has just changed the members; see `quorate member ls`")
			}
			return nil
		})
	}
	if err != nil {
		return err
	}
	return c.handOver(ctx, target, r.Epoch())
}

// oldMembers is the quorum that is enough for the roster. Until a change of members has
// ended, every decision takes one of them, and its end comes after all earlier changes.
func oldMembers(r *roster.Roster) quorum.System { return quorum.Of(r.Quorums().Old) }

// CancelMemberChange goes back to the members from before a change that has not ended.
func (c *Client) CancelMemberChange(ctx context.Context) error {
	return c.amend(ctx, &wire.Change{Kind: &wire.Change_Abandon{Abandon: true}}, nil)
}

// invite makes sure that every one of the members answers, and tells those that are empty
// where the swarm is.
func (c *Client) invite(ctx context.Context, target []*wire.Member) error {
	members, err := roster.ParseMembers(target)
	if err != nil {
		return err
	}
	request := &wire.Founding{Token: c.Invite(), Hello: c.sender.Hello(0)}
	errs := make([]error, len(members))
	var askers sync.WaitGroup
	for i, m := range members {
		askers.Go(func() {
			outcome, err := c.dialer.Ask(ctx, m, swarm.FoundingProtocol, request, c.options.patience(), nil)
			if err != nil {
				errs[i] = fault.New(ErrNoQuorum, "node %s cannot be reached (%s), and each of the new members must take part: bring it up, or leave it out", m.Name, describe(err))
			} else if outcome.Code != wire.Outcome_OK {
				errs[i] = outcomeError(m.Name, outcome)
			}
		})
	}
	askers.Wait()
	return errors.Join(errs...)
}
