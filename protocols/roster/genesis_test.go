package roster_test

import (
	"errors"
	"testing"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

// genesisOf returns a copy of what the swarm was founded with.
func genesisOf(t testing.TB, s *rostertest.Swarm) *wire.Genesis {
	var change wire.Change
	if err := change.UnmarshalVT(s.Roster.Since(0)[0].Change); err != nil {
		t.Fatal(err)
	}
	return change.GetGenesis()
}

func TestFoundRefuses(t *testing.T) {
	s := rostertest.New(scheme, 4)
	for name, tc := range map[string]struct {
		edit func(*wire.Genesis)
		want error
	}{
		"no nodes":             {func(g *wire.Genesis) { g.Members = nil }, fault.ErrInvalid},
		"no owner":             {func(g *wire.Genesis) { g.Members = g.Members[3:] }, fault.ErrInvalid},
		"one name twice":       {func(g *wire.Genesis) { g.Members[1].Name = "n1" }, fault.ErrInvalid},
		"one key twice":        {func(g *wire.Genesis) { g.Members[1].Key = public("n1") }, fault.ErrInvalid},
		"odd node name":        {func(g *wire.Genesis) { g.Members[1].Name = "n 2" }, fault.ErrInvalid},
		"short node key":       {func(g *wire.Genesis) { g.Members[1].Key = []byte{1} }, fault.ErrCorrupt},
		"no swarm key":         {func(g *wire.Genesis) { g.Commitments = nil }, fault.ErrCorrupt},
		"threshold below q":    {func(g *wire.Genesis) { g.Commitments = g.Commitments[:64] }, fault.ErrCorrupt},
		"no admin":             {func(g *wire.Genesis) { g.Admin = nil }, fault.ErrInvalid},
		"a node as admin":      {func(g *wire.Genesis) { g.Admin.Key = public("n1") }, fault.ErrInvalid},
		"signed by some other": {func(g *wire.Genesis) { g.Admin.Key = public("bob") }, fault.ErrDenied},
	} {
		g := genesisOf(t, s)
		tc.edit(g)
		if _, err := roster.Found(scheme, roster.SignGenesis(scheme, s.Admin, g, 0)); !errors.Is(err, tc.want) {
			t.Errorf("%s: %v, want %v", name, err, tc.want)
		}
	}

	newer := genesisOf(t, s)
	newer.Format++
	for name, signed := range map[string]*wire.SignedChange{
		"nothing":        nil,
		"a later change": s.Change(addUser("bob", public("bob"))),
		"a newer format": {Change: wire.Encode(&wire.Change{Kind: &wire.Change_Genesis{Genesis: newer}})},
	} {
		if _, err := roster.Found(scheme, signed); !errors.Is(err, fault.ErrCorrupt) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestSwarmHasAtMost64Nodes(t *testing.T) {
	members := genesisOf(t, rostertest.New(scheme, 64)).Members
	if _, err := roster.ParseMembers(append(members, &wire.Member{Name: "n65", Key: public("n65")})); !errors.Is(err, fault.ErrInvalid) {
		t.Errorf("65 nodes: %v", err)
	}
}

// The fuzzer's genesis is signed, so that it reaches the checks of its content.
func FuzzFound(f *testing.F) {
	s := rostertest.New(scheme, 4)
	f.Add(wire.Encode(genesisOf(f, s)))
	f.Fuzz(func(t *testing.T, b []byte) {
		if _, err := roster.Found(scheme, &wire.SignedChange{Change: b}); err == nil {
			t.Fatal("accepted a genesis that nobody signed")
		}
		var g wire.Genesis
		if g.UnmarshalVT(b) != nil {
			return
		}
		r, err := roster.Found(scheme, roster.SignGenesis(scheme, s.Admin, &g, 0))
		if err == nil && (r.Epoch() != 1 || r.Owners() == 0 || r.Key().Threshold() != r.Quorums().Old.Q() || !r.User(s.Admin.Public()).Admin) {
			t.Fatalf("accepted %v", &g)
		}
	})
}
