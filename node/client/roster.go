package client

import (
	"context"
	"slices"
	"time"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// User is a key that the swarm knows.
type User struct {
	Name    string   `json:"name"`
	ID      string   `json:"id"`
	Admin   bool     `json:"admin"`
	Tickets []Ticket `json:"tickets"`
}

// Ticket gives rights on a scope: a name, a prefix that ends in a slash, or "*".
type Ticket struct {
	Rights []string `json:"rights"`
	Scope  string   `json:"scope"`
	// Until is zero for a ticket that does not expire.
	Until time.Time `json:"until,omitzero"`
}

// asUser returns a fresh roster, which only a user is shown.
func (c *Client) asUser(ctx context.Context) (*roster.Roster, error) {
	answers, err := c.pingUnder(ctx, oldMembers, 0, anyStatus)
	r := c.roster.Load()
	if err == nil && (r.User(c.caller.Key.Public()) == nil || c.withheld(answers)) {
		err = errStranger
	}
	return r, err
}

// asAdmin returns a fresh roster, or denies the deed to a user who is no admin.
func (c *Client) asAdmin(ctx context.Context, deed string) (*roster.Roster, error) {
	if err := c.refresh(ctx); err != nil {
		return nil, err
	}
	r := c.roster.Load()
	if !r.IsAdmin(c.caller.Key.Public()) {
		return nil, fault.New(ErrDenied, "denied: only an admin can %s; run this with an admin's home", deed)
	}
	return r, nil
}

// Users lists the users by name, with the tickets that have not expired.
func (c *Client) Users(ctx context.Context) ([]User, error) {
	r, err := c.asUser(ctx)
	if err != nil {
		return nil, err
	}
	var users []User
	for _, u := range r.Users() {
		user := User{Name: u.Name, ID: swarm.PeerID(u.Key).String(), Admin: u.Admin, Tickets: []Ticket{}}
		for _, t := range u.Tickets(clock.Now().Wall) {
			ticket := Ticket{Rights: t.Rights.Names(), Scope: t.Scope}
			if t.Until != roster.Forever {
				ticket.Until = time.UnixMicro(t.Until).UTC()
			}
			user.Tickets = append(user.Tickets, ticket)
		}
		users = append(users, user)
	}
	return users, nil
}

// AddUser adds a user without tickets. Like every change to the roster it takes an
// admin, and returns once a quorum has stored it. If it takes more admins than one, the
// change is only proposed, and the error is a [*Proposal].
func (c *Client) AddUser(ctx context.Context, name, id string) error {
	return c.addUser(ctx, name, id, false)
}

func (c *Client) addUser(ctx context.Context, name, id string, admin bool) error {
	key, err := swarm.ParseID(id)
	if err != nil {
		return err
	}
	return c.amend(ctx, &wire.Change{Kind: &wire.Change_AddUser{AddUser: &wire.User{Name: name, Key: key[:], Admin: admin}}}, nil)
}

// RemoveUser removes a user and its tickets. What it wrote stays valid.
func (c *Client) RemoveUser(ctx context.Context, name string) error {
	return c.amend(ctx, &wire.Change{Kind: &wire.Change_RemoveUser{RemoveUser: name}}, nil)
}

// Grant gives a user a ticket. If the user has one of its rights on that very scope
// already, the new period replaces the old.
func (c *Client) Grant(ctx context.Context, user string, t Ticket) error {
	rights, err := roster.ParseRights(t.Rights)
	if err != nil {
		return err
	}
	ticket := &wire.Ticket{User: user, Rights: uint32(rights)}
	if ticket.Scope, err = names.CleanScope(t.Scope); err != nil {
		return err
	}
	if !t.Until.IsZero() {
		if ticket.Until = t.Until.UnixMicro(); ticket.Until <= 0 {
			return fault.New(ErrInvalid, "the ticket would end before 1970")
		}
	}
	return c.amend(ctx, &wire.Change{Kind: &wire.Change_Grant{Grant: ticket}}, nil)
}

// Revoke ends all of a user's tickets within a scope, which may be "*".
// Once it returns nil, the user gets no lock, renewal or key there. It
// fails if a wider ticket would leave the user its access.
func (c *Client) Revoke(ctx context.Context, user, scope string) error {
	scope, err := names.CleanScope(scope)
	if err != nil {
		return err
	}
	matched := false
	err = c.amend(ctx, &wire.Change{Kind: &wire.Change_Revoke{Revoke: &wire.Revocation{User: user, Scope: scope}}}, func(r *roster.Roster) error {
		tickets := r.Named(user).Tickets(clock.Now().Wall)
		if i := slices.IndexFunc(tickets, func(t roster.Ticket) bool { return t.Scope != scope && names.Covers(t.Scope, scope) }); i >= 0 {
			return fault.New(ErrInvalid, "nothing was revoked, because %s would keep %s on %q through the ticket on %q: revoke that scope, and grant narrower ones",
				user, tickets[i].Rights, scope, tickets[i].Scope)
		}
		matched = slices.ContainsFunc(tickets, func(t roster.Ticket) bool { return names.Covers(scope, t.Scope) })
		return nil
	})
	if err == nil && !matched && scope != names.Everything {
		return fault.New(ErrNotFound, "%s has no ticket within %q; see `quorate user ls`", user, scope)
	}
	return err
}

// amend has the owners order a change, and then a quorum store it. Check, if set,
// may object to the roster that the change would extend.
func (c *Client) amend(ctx context.Context, change *wire.Change, check func(*roster.Roster) error) error {
	const stepPatience = 2 * time.Second
	var signed *wire.SignedChange
	var next *roster.Roster
	err := c.withOwners(ctx, 0, func(answers survey) (bool, error) {
		r := c.roster.Load()
		if next != nil {
			if hash := next.Hash(); r.Passed(next.Epoch(), hash[:]) {
				return true, nil // only the answer was lost
			}
		}
		// Until another change has taken its place, the one signed may yet be ordered.
		if next == nil || r.Epoch() >= next.Epoch() {
			var err error
			if p, ok := waiting(r, change); ok && r.NeedsApproval(change) && r.IsAdmin(c.caller.Key.Public()) {
				return true, proposalOf(r, p)
			}
			signed = c.signChange(r, change)
			if next, err = r.Extend(signed); err == nil && check != nil {
				err = check(r)
			}
			if err != nil {
				return true, err
			}
		}
		reason := errNoLeader
		for _, n := range c.owners(answers) {
			if answers[n].Leader {
				if _, reason = c.askOwner(ctx, n, swarm.OwnerProtocol, &wire.OwnerRequest{Kind: &wire.OwnerRequest_Change{Change: signed}}, stepPatience, nil); reason == nil {
					return true, c.extend(signed)
				}
			}
		}
		return false, reason
	})
	if err != nil {
		return err
	}
	_, err = c.pingUnder(ctx, oldMembers, 0, func(s *wire.Status) bool {
		epoch := roster.Epoch(s.Epoch)
		return epoch >= next.Epoch() && c.roster.Load().Passed(epoch, s.Roster)
	})
	if err != nil {
		return fault.Because(err, "the change is ordered, but not known to be in force: "+err.Error(), nil)
	}
	if proposals := next.Proposals(); len(proposals) > 0 && proposals[len(proposals)-1].Epoch == next.Epoch() {
		return proposalOf(next, proposals[len(proposals)-1])
	}
	return nil
}

// signChange makes a change the next link, or proposes it if that takes more admins.
func (c *Client) signChange(r *roster.Roster, change *wire.Change) *wire.SignedChange {
	link := &wire.Change{Kind: change.Kind}
	if r.NeedsApproval(link) {
		link.Kind = &wire.Change_Propose{Propose: wire.Encode(link)}
	}
	return r.Sign(c.caller.Key, link, clock.Now().Wall)
}
