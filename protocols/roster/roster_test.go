package roster_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

// TestMain fixes rapid's seed. Pass -rapid.seed=0 to explore with a random one.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

var scheme = receipt.Ed25519{}

func public(label string) []byte {
	key := rostertest.Key(label).Public()
	return key[:]
}

func addUser(name string, key []byte) *wire.Change {
	return &wire.Change{Kind: &wire.Change_AddUser{AddUser: &wire.User{Name: name, Key: key}}}
}

func removeUser(name string) *wire.Change {
	return &wire.Change{Kind: &wire.Change_RemoveUser{RemoveUser: name}}
}

func grant(user string, rights roster.Rights, scope string, until int64) *wire.Change {
	return &wire.Change{Kind: &wire.Change_Grant{Grant: &wire.Ticket{User: user, Rights: uint32(rights), Scope: scope, Until: until}}}
}

func revoke(user, scope string) *wire.Change {
	return &wire.Change{Kind: &wire.Change_Revoke{Revoke: &wire.Revocation{User: user, Scope: scope}}}
}

func TestMembers(t *testing.T) {
	s := rostertest.New(scheme, 4)
	r := s.Roster
	if got := r.NodeNames(r.Owners() | quorum.Only(9)); !slices.Equal(got, []string{"n1", "n2", "n3"}) {
		t.Errorf("owners = %v", got)
	}
	for i, key := range s.Nodes {
		if n, ok := r.Member(key.Public()); !ok || int(n) != i || r.ShareIndex(n) != s.Shares[i].Index() {
			t.Errorf("node %d is member %d, %v", i, n, ok)
		}
	}
	if _, ok := r.Member(s.Admin.Public()); ok {
		t.Error("the admin counts as a node")
	}
}

func TestRemovedUserKeepsOnlyItsName(t *testing.T) {
	s := rostertest.New(scheme, 1)
	alice := s.AddUser("alice", roster.Read, "*").Public()
	s.AddUser("aaron", 0, "")
	s.Change(removeUser("alice"))
	r := s.Roster
	if r.User(alice) != nil || r.Named("alice") != nil || r.NameOf(alice) != "alice" {
		t.Errorf("alice is %v, named %q", r.User(alice), r.NameOf(alice))
	}
	if users := r.Users(); len(users) != 2 || users[0].Name != "aaron" || users[1].Name != "admin" {
		t.Errorf("users = %v", users)
	}
	if name := r.NameOf(rostertest.Key("bob").Public()); name != roster.Stranger {
		t.Errorf("an unknown key is named %q", name)
	}
	s.AddUser("alice", 0, "")
	if s.Roster.User(alice).May(roster.Read, "db", 1) {
		t.Error("her old ticket came back with her")
	}
}

func TestPagesCarryALongChain(t *testing.T) {
	s := rostertest.New(scheme, 1)
	r := s.Roster
	for i := range 600 {
		s.Change(grant("admin", roster.Read, fmt.Sprint(strings.Repeat("x", 1000), i), 0))
	}
	for pages := 1; pages <= 2; pages++ {
		var err error
		if r, err = r.Extend(s.Roster.Page(r.Epoch())...); err != nil {
			t.Fatal(err)
		}
		if done := r.Hash() == s.Roster.Hash(); done != (pages == 2) {
			t.Fatalf("%d pages reach epoch %d of %d", pages, r.Epoch(), s.Roster.Epoch())
		}
	}
	if page := s.Roster.Page(r.Epoch() + 5); len(page) != 0 {
		t.Errorf("someone ahead is sent %d changes", len(page))
	}
}
