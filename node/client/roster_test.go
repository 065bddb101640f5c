package client_test

import (
	"testing"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/protocols/wire"
)

// An owner that says "ordered" and is lying leaves the admin, and through it the
// nodes, with a change that the Raft log lacks.
func TestTheRosterMovesOnPastAChangeThatWasNeverOrdered(t *testing.T) {
	s := swarm{dir: t.TempDir()}
	t.Cleanup(func() { check(t, s.close()) })
	check(t, s.start())
	h := home.At(s.options("admin").Home)
	key, err := h.Identity()
	check(t, err)
	r, err := h.Roster()
	check(t, err)
	r, err = r.Extend(r.Sign(key, &wire.Change{Kind: &wire.Change_Grant{Grant: &wire.Ticket{User: "carol", Rights: 1, Scope: "z"}}}, 0))
	check(t, err)
	check(t, h.SaveRoster(r))

	check(t, open(t, s.options("admin")).Revoke(t.Context(), "bob", "*"))
	is(t, "bob's Get", errOf(open(t, s.options("bob")).Get(t.Context(), "z")), client.ErrDenied)
	is(t, "carol's Get", errOf(open(t, s.options("carol")).Get(t.Context(), "z")), client.ErrNotFound)
}
