package roster_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

const everyRight = roster.Audit<<1 - 1

func TestDefaultIsDeny(t *testing.T) {
	s := rostertest.New(scheme, 1)
	s.AddUser("alice", 0, "")
	for name, may := range map[string]roster.Rights{"alice": 0, "stranger": 0, "admin": roster.Audit} {
		u := s.Roster.Named(name)
		for _, wall := range []int64{-1, 0, 1} {
			if u.May(everyRight&^may, "db", wall) || u.May(may, "db", wall) != (may != 0) {
				t.Errorf("at %d, %s has not exactly the rights %q", wall, name, may)
			}
		}
		if err := u.Denial(roster.Read, "db"); !errors.Is(err, fault.ErrDenied) || !strings.Contains(err.Error(), `read right on "db"`) {
			t.Errorf("%s is told: %v", name, err)
		}
	}
}

func TestTicketCoversItsScope(t *testing.T) {
	s := rostertest.New(scheme, 1)
	s.AddUser("alice", roster.Read, "prod/")
	s.Change(grant("alice", roster.Read, "test/db", 0))
	for name, want := range map[string]bool{
		"prod/db": true, "prod/eu/db": true, "prod/": true, "test/db": true,
		"prod": false, "production/db": false, "test/db2": false, "test/db/x": false, "test/": false, "*": false,
	} {
		if got := s.Roster.Named("alice").May(roster.Read, name, 1); got != want {
			t.Errorf("may read %q = %v", name, got)
		}
	}
}

func TestPeriodsAndRevocation(t *testing.T) {
	s := rostertest.New(scheme, 1)
	s.AddUser("alice", 0, "")
	const read, write, forever = roster.Read, roster.Write, roster.Forever
	for _, step := range []struct {
		what   string
		change *wire.Change
		wall   int64
		want   []roster.Ticket
	}{
		{"good until its end", grant("alice", read|write, "a/b", 100), 99, []roster.Ticket{{Rights: read | write, Scope: "a/b", Until: 100}}},
		{"one right cut short", grant("alice", write, "a/b", 50), 50, []roster.Ticket{{Rights: read, Scope: "a/b", Until: 100}}},
		{"no end", grant("alice", read, "a/", 0), 100, []roster.Ticket{{Rights: read, Scope: "a/", Until: forever}}},
		{"a wider ticket outlives a revocation", revoke("alice", "a/b"), 1, []roster.Ticket{{Rights: read, Scope: "a/", Until: forever}}},
		{"a narrower one does not", revoke("alice", "*"), 1, nil},
	} {
		s.Change(step.change)
		if got := s.Roster.Named("alice").Tickets(step.wall); !slices.Equal(got, step.want) {
			t.Fatalf("%s: tickets = %v, want %v", step.what, got, step.want)
		}
	}
}

func TestMayAgreesWithAModel(t *testing.T) {
	scopes := []string{"*", "a", "a/", "a/b", "a/b/", "a/b/c", "ab"}
	rights := []roster.Rights{roster.Read, roster.Write, roster.Audit}
	type ticket struct {
		right roster.Rights
		scope string
	}
	rapid.Check(t, func(t *rapid.T) {
		s := rostertest.New(scheme, 1)
		s.AddUser("alice", 0, "")
		ends := map[ticket]int64{}
		for range rapid.IntRange(1, 12).Draw(t, "changes") {
			scope := rapid.SampledFrom(scopes).Draw(t, "scope")
			if rapid.IntRange(0, 3).Draw(t, "kind") < 3 {
				right, until := rapid.SampledFrom(rights).Draw(t, "right"), rapid.Int64Range(1, 4).Draw(t, "until")
				s.Change(grant("alice", right, scope, until))
				ends[ticket{right, scope}] = until
				continue
			}
			s.Change(revoke("alice", scope))
			for held := range ends {
				if names.Covers(scope, held.scope) {
					delete(ends, held)
				}
			}
		}
		for wall := range int64(5) {
			for _, name := range scopes {
				for _, right := range rights {
					want := slices.ContainsFunc(scopes, func(scope string) bool { return names.Covers(scope, name) && wall < ends[ticket{right, scope}] })
					if got := s.Roster.Named("alice").May(right, name, wall); got != want {
						t.Fatalf("may %s %q at %d = %v, with %v", right, name, wall, got, ends)
					}
				}
			}
		}
	})
}

func TestParseRights(t *testing.T) {
	if got, err := roster.ParseRights([]string{" Write", "read", "read"}); err != nil || got.String() != "read,write" {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := roster.ParseRights([]string{"read", "admin"}); !errors.Is(err, fault.ErrInvalid) {
		t.Errorf("an unknown right: %v", err)
	}
	for rights := range everyRight + 1 {
		if got, err := roster.ParseRights(rights.Names()); got != rights || err != nil {
			t.Errorf("%q parses as %q, %v", rights, got, err)
		}
	}
}
