package roster_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

func regroup(members ...*wire.Member) *wire.Change {
	return &wire.Change{Kind: &wire.Change_Regroup{Regroup: &wire.Regroup{Members: members}}}
}

func TestMembersChangeInTwoSteps(t *testing.T) {
	s := rostertest.New(scheme, 4)
	s.Regroup("n2", "n3", "n4", "m1")
	joint := s.Roster
	if q := joint.Quorums(); q.Old != 0b1111 || q.New != 0b11110 || joint.Changing() != 2 || joint.Owners() != 0b111 {
		t.Fatalf("the joint step has %b, and the owners %b", q, joint.Owners())
	}
	short, forged := s.Handover(rostertest.SwarmKey, 3), s.Handover(rostertest.SwarmKey, 3)
	short.GetHandover().Consents = short.GetHandover().Consents[1:]
	forged.GetHandover().Consents[3] = forged.GetHandover().Consents[0]
	for what, change := range map[string]*wire.Change{
		"another key": s.Handover("other", 3), "a low threshold": s.Handover(rostertest.SwarmKey, 2), "a high one": s.Handover(rostertest.SwarmKey, 4),
		"a consent too few": short, "a forged consent": forged,
	} {
		if _, err := joint.Extend(joint.Sign(s.Admin, change, 1)); !errors.Is(err, fault.ErrCorrupt) {
			t.Errorf("a handover with %s: %v", what, err)
		}
	}
	stale := s.Handover(rostertest.SwarmKey, 3)
	s.Regroup("n2", "n3", "n4", "m1")
	if _, err := s.Roster.Extend(s.Roster.Sign(s.Admin, stale, 1)); err == nil {
		t.Error("consents to one change ended another")
	}
	s.Change(s.Handover(rostertest.SwarmKey, 3))
	r := s.Roster
	if _, serves := r.Serving(s.Nodes[0].Public()); serves || r.Leavers() != 1 || r.Owners() != 0b10110 || r.Sharing().Epoch != 4 || r.QuorumsAt(1) != quorum.Of(0b1111) || r.Changing() != 0 {
		t.Errorf("afterwards the system is %b, with the leavers %b and the owners %b", r.Quorums(), r.Leavers(), r.Owners())
	}
	for what, m := range map[string]*wire.Member{
		"a retired node": rostertest.Member("n1", true), "a retired name": {Name: "n1", Key: public("m2"), Owner: true},
		"a user's key": {Name: "m2", Key: public("admin"), Owner: true}, "a member as owner": rostertest.Member("n4", true), "no owner": rostertest.Member("n4", false),
	} {
		if _, err := r.Extend(r.Sign(s.Admin, regroup(m), 1)); !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("a change to %s: %v", what, err)
		}
	}
	s.Regroup("n2", "n3", "n4", "m1")
	if s.Change(s.Handover(rostertest.SwarmKey, 3)); s.Roster.Leavers() != 0 {
		t.Error("a retired node is still heard after a resharing")
	}
}

func TestASwarmHasSixtyFourSeatsInItsLife(t *testing.T) {
	s := rostertest.New(scheme, 1)
	for i := range quorum.MaxNodes - 1 {
		s.Regroup(fmt.Sprint("m", i))
		s.Change(s.Handover(rostertest.SwarmKey, 1))
	}
	if _, err := s.Roster.Extend(s.Roster.Sign(s.Admin, regroup(rostertest.Member("one-more", true)), 1)); !errors.Is(err, fault.ErrInvalid) {
		t.Errorf("a seat past the last: %v", err)
	}
}

func addAdmin(name string) *wire.Change {
	return &wire.Change{Kind: &wire.Change_AddUser{AddUser: &wire.User{Name: name, Key: public(name), Admin: true}}}
}

func propose(change *wire.Change) *wire.Change {
	return &wire.Change{Kind: &wire.Change_Propose{Propose: wire.Encode(change)}}
}

func approveLast(r *roster.Roster) *wire.Change {
	var hash []byte
	if proposals := r.Proposals(); len(proposals) > 0 {
		hash = proposals[len(proposals)-1].Hash[:]
	}
	return &wire.Change{Kind: &wire.Change_Approve{Approve: hash}}
}

// together has the founder propose a change, and the second admin approve it.
func together(t testing.TB, s *rostertest.Swarm, change *wire.Change) {
	s.Change(propose(change))
	next, err := s.Roster.Extend(s.Roster.Sign(rostertest.Key("second"), approveLast(s.Roster), 1))
	if s.Roster = next; err != nil {
		t.Fatal(err)
	}
}

func threeAdmins(t testing.TB) *rostertest.Swarm {
	s := rostertest.New(scheme, 4)
	s.AddUser("alice", roster.Read, "secret/")
	s.Change(addAdmin("second"))
	together(t, s, addAdmin("third"))
	return s
}

func TestNoRunOfChangesByOneAdminOfThreeWidensAnything(t *testing.T) {
	s := threeAdmins(t)
	var members []*wire.Member
	for _, m := range s.Roster.Members() {
		members = append(members, m.Wire())
	}
	moves := []*wire.Change{
		grant("admin", roster.Read, "*", 0), grant("alice", roster.Write, "*", 0), addUser("mallory", public("mallory")), addAdmin("mallory"), addAdmin("alice"),
		removeUser("second"), revoke("third", "*"), {Kind: &wire.Change_Approvals{Approvals: 1}}, {Kind: &wire.Change_Abandon{}},
		{Kind: &wire.Change_ResetAdmins{ResetAdmins: addAdmin("admin").GetAddUser()}},
		regroup(members...), regroup(members[:3]...), regroup(append(members[:3:3], rostertest.Member("m1", false))...), regroup(append(members[:3:3], members[0])...),
	}
	rng, taken := rand.New(rand.NewPCG(1, 1)), 0
	r := s.Roster
	for range 2000 {
		change := &wire.Change{Kind: moves[rng.IntN(len(moves))].Kind}
		change = []*wire.Change{change, propose(change), propose(propose(change)), approveLast(r)}[rng.IntN(4)]
		if next, err := r.Extend(r.Sign(s.Admin, change, 1)); err == nil {
			r, taken = next, taken+1
		}
		if len(r.Admins()) != 3 || r.Approvals() != 2 || len(r.Users()) != 4 || r.Quorums() != s.Roster.Quorums() ||
			r.Named("admin").May(roster.Read, "x", 1) || r.Named("alice").May(roster.Write, "x", 1) {
			t.Fatalf("one admin got its way with %v", change)
		}
	}
	if taken < 100 {
		t.Errorf("only %d changes were taken", taken)
	}
}

func TestCharterLeadsToTheNodesKeysAndShowsNoTicket(t *testing.T) {
	s := threeAdmins(t)
	if len(s.Roster.Charter()) != 0 {
		t.Error("there is a charter before any change of members")
	}
	early := s.Roster
	s.Nodes = append(s.Nodes, rostertest.Key("m1"))
	together(t, s, regroup(rostertest.Member("m1", true)))
	together(t, s, grant("alice", roster.Write, "secret/", 0))
	s.Change(s.Handover(rostertest.SwarmKey, 1))
	r, charter := s.Roster, s.Roster.Charter()

	outside, err := roster.Chartered(scheme, r.Genesis(), charter)
	if err != nil || !slices.Equal(outside.Members(), r.Members()) || outside.Sharing().Epoch != r.Sharing().Epoch || outside.Named("alice") != nil || r.Contradicts(outside) || early.Contradicts(outside) {
		t.Fatalf("the charter gives another roster: %v", err)
	}
	// The last is the handover, without which the rest is still true.
	for i := range len(charter) - 1 {
		if cut, err := roster.Chartered(scheme, r.Genesis(), slices.Delete(slices.Clone(charter), i, i+1)); err == nil && !r.Contradicts(cut) {
			t.Errorf("the charter does without its change %d", i)
		}
	}
	// The founder once ruled alone, so its key can make up a past.
	founder := rostertest.New(scheme, 4)
	founder.Regroup("phantom")
	if madeUp, err := roster.Chartered(scheme, r.Genesis(), founder.Roster.Charter()); err != nil || !r.Contradicts(madeUp) {
		t.Errorf("the true roster does not contradict a made-up charter: %v", err)
	}
}

func FuzzChartered(f *testing.F) {
	s := rostertest.New(scheme, 4)
	genesis := s.Roster
	s.Regroup("n1", "m1")
	f.Add(s.Roster.Charter()[0].Change)
	f.Add(genesis.Sign(s.Admin, propose(addAdmin("second")), 1).Change)
	f.Fuzz(func(t *testing.T, body []byte) {
		approval := &wire.Approval{Admin: public("admin"), Signature: genesis.Notary().Sign(s.Admin, "roster change", body)}
		r, err := roster.Chartered(scheme, genesis.Genesis(), []*wire.SignedChange{{Change: body, Approvals: []*wire.Approval{approval}}})
		if err == nil && (r.Quorums().Old != genesis.Quorums().Old || r.OwnersAmong(r.Quorums().New) == 0) {
			t.Fatalf("one change led to %b", r.Quorums())
		}
	})
}
