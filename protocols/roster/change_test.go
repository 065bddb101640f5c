package roster_test

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

func TestOnlyTheAdminChangesTheRoster(t *testing.T) {
	s := rostertest.New(scheme, 4)
	alice := s.AddUser("alice", roster.Read|roster.Write|roster.Audit, "*")
	r := s.Roster
	change := grant("alice", roster.Lock, "*", 0)
	good, hers := r.Sign(s.Admin, change, 1), r.Sign(alice, change, 1)
	with := func(approvals ...*wire.Approval) *wire.SignedChange {
		return &wire.SignedChange{Change: good.Change, Approvals: approvals}
	}
	elsewhere := rostertest.New(scheme, 1).Roster.Notary().Sign(s.Admin, "roster change", good.Change)
	for name, signed := range map[string]*wire.SignedChange{
		"a user":                     hers,
		"a node":                     r.Sign(s.Nodes[0], change, 1),
		"a stranger":                 r.Sign(rostertest.Key("bob"), change, 1),
		"nobody":                     with(),
		"a user in the admin's name": with(&wire.Approval{Admin: public("admin"), Signature: hers.Approvals[0].Signature}),
		"the admin of another swarm": with(&wire.Approval{Admin: public("admin"), Signature: elsewhere}),
		"the admin, of other bytes":  with(r.Sign(s.Admin, change, 2).Approvals...),
	} {
		if _, err := r.Extend(signed); !errors.Is(err, fault.ErrDenied) {
			t.Errorf("signed by %s: %v", name, err)
		}
	}
	if _, err := r.Extend(good); err != nil {
		t.Errorf("signed by the admin: %v", err)
	}
}

func TestExtendRefusesEvenFromTheAdmin(t *testing.T) {
	s := rostertest.New(scheme, 4)
	s.AddUser("alice", 0, "")
	for name, tc := range map[string]struct {
		change *wire.Change
		want   error
	}{
		"a taken name":         {addUser("alice", public("bob")), fault.ErrInvalid},
		"a taken key":          {addUser("bob", public("alice")), fault.ErrInvalid},
		"a node's key":         {addUser("bob", public("n2")), fault.ErrInvalid},
		"the stranger's name":  {addUser(roster.Stranger, public("bob")), fault.ErrInvalid},
		"a short key":          {addUser("bob", []byte{1}), fault.ErrCorrupt},
		"removing the admin":   {removeUser("admin"), fault.ErrInvalid},
		"removing nobody":      {removeUser("bob"), fault.ErrNotFound},
		"granting to nobody":   {grant("bob", roster.Read, "*", 0), fault.ErrNotFound},
		"revoking from nobody": {revoke("bob", "*"), fault.ErrNotFound},
		"no rights":            {grant("alice", 0, "*", 0), fault.ErrInvalid},
		"an unknown right":     {grant("alice", roster.Read|roster.Audit<<1, "*", 0), fault.ErrInvalid},
		"no scope":             {grant("alice", roster.Read, "", 0), fault.ErrInvalid},
		"a scope not in NFC":   {grant("alice", roster.Read, "cafe\u0301/", 0), fault.ErrInvalid},
		"an unknown kind":      {&wire.Change{}, fault.ErrCorrupt},
		"a second genesis":     {&wire.Change{Kind: &wire.Change_Genesis{Genesis: genesisOf(t, s)}}, fault.ErrCorrupt},
		"too many bytes":       {removeUser(strings.Repeat("x", 128<<10)), fault.ErrCorrupt},
	} {
		if r, err := s.Roster.Extend(s.Roster.Sign(s.Admin, tc.change, 1)); r != nil || !errors.Is(err, tc.want) {
			t.Errorf("%s: %v, want %v", name, err, tc.want)
		}
	}
}

func TestExtendFollowsOneChain(t *testing.T) {
	s := rostertest.New(scheme, 1)
	s.AddUser("alice", 0, "")
	behind := s.Roster
	fork := behind.Sign(s.Admin, removeUser("alice"), 1)
	s.Change(grant("alice", roster.Read, "*", 0))
	s.Change(revoke("alice", "*"))
	chain := s.Roster.Since(0)

	for from := range 3 {
		if r, err := behind.Extend(chain[from:]...); err != nil || r.Hash() != s.Roster.Hash() {
			t.Errorf("catching up from epoch %d: %v", from, err)
		}
	}
	if r, err := s.Roster.Extend(chain[2]); r != s.Roster || err != nil {
		t.Errorf("replaying the revoked grant gives a new roster or %v", err)
	}
	for name, tc := range map[string]struct {
		r       *roster.Roster
		changes []*wire.SignedChange
	}{
		"a gap":                      {behind, chain[3:]},
		"a fork":                     {s.Roster, []*wire.SignedChange{fork}},
		"a fork after known changes": {s.Roster, append(chain[:2:2], fork)},
		"another swarm":              {behind, rostertest.New(scheme, 4).Roster.Since(0)},
	} {
		if _, err := tc.r.Extend(tc.changes...); !errors.Is(err, roster.ErrUnlinked) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestRosterNeverChanges(t *testing.T) {
	s := rostertest.New(scheme, 1)
	s.AddUser("alice", roster.Read, "prod/")
	old := s.Roster
	s.Change(revoke("alice", "*"))
	hash, revocation := s.Roster.Hash(), s.Roster.Since(old.Epoch())[0]

	if _, err := old.Extend(revocation, s.Roster.Sign(s.Admin, removeUser("admin"), 1)); err == nil {
		t.Error("a run that ends in a bad change was accepted")
	}
	if _, err := old.Extend(old.Sign(s.Admin, removeUser("alice"), 1)); err != nil {
		t.Error(err)
	}
	if !old.Named("alice").May(roster.Read, "prod/db", 1) || s.Roster.Hash() != hash {
		t.Error("extending a roster changed it or its sibling")
	}
}

func TestRestore(t *testing.T) {
	s := rostertest.New(scheme, 4)
	s.AddUser("alice", roster.Read, "prod/")
	chain := s.Roster.Since(0)
	if r, err := roster.Restore(scheme, chain); err != nil || r.Hash() != s.Roster.Hash() || !reflect.DeepEqual(r.Users(), s.Roster.Users()) {
		t.Errorf("restored another roster: %v", err)
	}
	for _, damaged := range [][]*wire.SignedChange{nil, chain[1:], {chain[0], chain[2]}} {
		if _, err := roster.Restore(scheme, damaged); err == nil {
			t.Errorf("restored from %d of 3 changes", len(damaged))
		}
	}
}

func FuzzExtend(f *testing.F) {
	s := rostertest.New(scheme, 1)
	s.AddUser("alice", roster.Read, "prod/")
	r := s.Roster
	var approved [][]byte
	for _, change := range []*wire.Change{addUser("bob", public("bob")), removeUser("alice"), grant("alice", roster.Write, "db", 9), revoke("alice", "*")} {
		signed := r.Sign(s.Admin, change, 1)
		approved = append(approved, signed.Change)
		f.Add(signed.Change, signed.Approvals[0].Signature)
	}
	f.Fuzz(func(t *testing.T, body, signature []byte) {
		signed := &wire.SignedChange{Change: body, Approvals: []*wire.Approval{{Admin: public("admin"), Signature: signature}}}
		if next, err := r.Extend(signed); err == nil && next != r && !slices.ContainsFunc(approved, func(b []byte) bool { return bytes.Equal(b, body) }) {
			t.Fatal("accepted a change that the admin did not sign")
		}
		// Restore spares the signature, and so reaches the checks of the content.
		if next, err := roster.Restore(scheme, append(r.Since(0), signed)); err == nil {
			for _, u := range next.Users() {
				if next.Named(u.Name) != u || len(next.Admins()) == 0 {
					t.Fatalf("the change leaves the user %+v", u)
				}
			}
		}
	})
}
