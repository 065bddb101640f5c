package e2e

import (
	"fmt"
	"slices"
	"testing"
)

type proposal struct {
	Change, Missing int
	Op, Detail      string
	Approvers       []string
}

// proposes returns the number of a change that waits for another admin.
func (a actor) proposes(args ...string) string {
	a.t.Helper()
	return fmt.Sprint(decode[proposal](a.ok(append(args, "--json")...).says("not yet in force"))[0].Change)
}

func TestOneStolenAdminKeyOfThreeWidensNothing(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.put("secret", "hunter2")
	thief, second, third := s.admin, s.alice, s.bob
	s.admin.ok("user", "add", "alice", s.alice.line("id"), "--admin")
	second.ok("approve", s.admin.proposes("user", "add", "bob", s.bob.line("id"), "--admin")).says("is in force")

	grant := thief.proposes("grant", "admin", "read", "*")
	if again := thief.proposes("grant", "admin", "read", "*"); again != grant {
		t.Errorf("the same change waits as %s and as %s", grant, again)
	}
	thief.fails(77, "approve", grant).says("already approved")
	thief.fails(77, "get", "secret")
	s.carol.fails(77, "approve", grant)
	thief.proposes("user", "rm", "bob")
	thief.proposes("user", "add", "mallory", at(t, t.TempDir()).line("id"), "--admin")
	thief.proposes("admin", "approvals", "1")
	thief.proposes("member", "rm", "n4", "--force")
	if waiting := decode[proposal](third.ok("approve", "--json")); len(waiting) != 5 || waiting[0].Missing != 1 || len(third.members("member")) != 4 {
		t.Errorf("the proposals are %+v", waiting)
	}

	// Any one admin can narrow access at once.
	third.ok("approve", second.proposes("grant", "carol", "read", "secret"))
	s.carol.gets("secret", "hunter2")
	third.ok("revoke", "carol")
	s.carol.fails(77, "get", "secret")
	if lines := second.audit("--op", "grant", "--name", "secret"); len(lines) != 1 || lines[0].Detail != "read to carol; approved by alice, bob" {
		t.Errorf("the log has %+v", lines)
	}

	removal := second.proposes("user", "rm", "admin")
	thief.fails(77, "approve", removal, "--withdraw")
	third.ok("approve", removal)
	third.fails(66, "approve", grant)
	thief.fails(77, "revoke", "alice")

	_, add := s.newcomer("m1")
	third.ok("approve", second.proposes("member", "replace", "n4", add)).says("m1=")
	if got := second.members("member"); !slices.Equal(got, []string{"n1", "n2", "n3", "m1"}) {
		t.Errorf("the members are %v", got)
	}

	heir := at(t, t.TempDir())
	heir.ok("join", second.line("invite"))
	heir.fails(77, "user", "ls")
	heir.ok("admin", "reset", "--recovery", s.Home("recovery.key"))
	second.fails(77, "grant", "carol", "read", "*")
	second.fails(77, "get", "secret")
	heir.ok("grant", "carol", "read", "*")
	s.carol.gets("secret", "hunter2")
	at(t, t.TempDir()).ok("verify", saved(t, heir.ok("audit", "prove", "3").stdout))
}
