package e2e

import (
	"fmt"
	"maps"
	"slices"
	"testing"
)

func TestLocksListsHoldersAndWaitersToThoseWithARight(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.bob.ok("locks", "--json").prints("")
	durable := s.alice.contend("app/a", "--durable").enters()
	s.bob.queue("app/a", "--group", "blue,green")
	s.bob.contend("app/b", "--read").enters()
	leased := s.alice.contend("web").enters()

	all := []string{"app/a alice held durable", "app/a bob waiting blue,green", "app/b bob held read", "web alice held"}
	for i, r := range s.bob.seesLocks("", all...) {
		if want := []uint64{durable.fence(), 0, 0, leased.fence()}[i]; r.Fence != want {
			t.Errorf("%q has the fence %d, want %d", r, r.Fence, want)
		}
	}
	for _, object := range decode[map[string]any](s.bob.ok("locks", "--json")) {
		if fields := slices.Sorted(maps.Keys(object)); !slices.Equal(fields, []string{"durable", "fence", "group", "name", "since", "state", "user"}) {
			t.Errorf("a line has the fields %v", fields)
		}
	}
	s.bob.ok("locks").hasRows("NAME USER STATE GROUP FENCE FOR",
		fmt.Sprint("app/a alice held,durable - ", durable.fence()), "app/a bob waiting blue,green -",
		"app/b bob held read -", fmt.Sprint("web alice held - ", leased.fence()))
	s.bob.seesLocks("app/", all[:3]...)
	s.bob.seesLocks("w", all[3])
	s.bob.seesLocks("none/")

	s.admin.seesLocks("", all...)
	s.carol.fails(77, "locks")
	s.admin.ok("grant", "carol", "lock", "app/b")
	s.carol.seesLocks("", all[2])
	s.carol.seesLocks("web")
	s.carol.fails(77, "locks", "none/")
	s.admin.ok("grant", "carol", "read", "web")
	s.carol.seesLocks("", all[2:]...)
	s.admin.ok("user", "rm", "carol")
	s.carol.fails(77, "locks")
}

func TestAuditLogShowsEachLockWithItsFenceOrGroup(t *testing.T) {
	t.Parallel()
	s := up(t)
	holder := s.alice.contend("app/a", "--durable").enters()
	s.bob.fails(75, "lock", "app/a", "--try", "--", "true")
	s.bob.ok("locks", "app/")
	holder.leaves()
	s.bob.ok("lock", "app/b", "app/c", "--group", "blue", "--", "true")
	s.carol.fails(77, "lock", "app/a", "--", "true").says("lock right")

	for _, e := range s.alice.audits([]string{
		"alice lock app/a v0 ok", "bob lock app/a v0 incomplete", "bob locks app/ v0 ok",
		"bob lock app/b v0 ok", "bob lock app/c v0 ok", "carol lock app/a v0 denied",
	}, "--name", "app/") {
		if e.User == "alice" && e.Fence != holder.fence() {
			t.Errorf("%q has the fence %d, want %d", e, e.Fence, holder.fence())
		}
		if (e.Name == "app/b" || e.Name == "app/c") && e.Detail != "group blue" {
			t.Errorf("%q has the detail %q", e, e.Detail)
		}
	}
}
