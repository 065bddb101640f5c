package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestAuditLogHasOneLineForEachOperation(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.put("app/db", "one")
	s.bob.gets("app/db", "one")
	s.bob.gets("app/db", "one", "--no-lock")
	s.bob.put("app/db", "two")
	s.alice.gets("app/db", "one", "--version", "1")
	s.alice.ok("lock", "app/db", "--", "quorate", "get", "app/db")
	s.alice.fails(73, "put", "app/db", "--if-version", "1")
	s.alice.fails(66, "get", "app/absent")
	s.bob.ok("ls", "app/")
	s.bob.ok("history", "app/db")
	s.bob.ok("rm", "app/db")
	s.admin.ok("grant", "carol", "lock", "app/")
	s.admin.ok("revoke", "carol", "app/")
	s.carol.fails(77, "get", "app/db")
	want := []string{
		"alice write app/db v1 ok",
		"bob read app/db v1 ok",
		"bob read app/db v1 ok",
		"bob write app/db v2 ok",
		"alice read app/db v1 ok",
		"alice lock app/db v0 ok",
		"alice read app/db v2 ok",
		"alice write app/db v0 unchanged",
		"alice read app/absent v0 not-found",
		"bob list app/ v0 ok",
		"bob history app/db v0 ok",
		"bob delete app/db v3 ok",
		"admin grant app/ v0 ok",
		"admin revoke app/ v0 ok",
		"carol read app/db v0 denied",
	}
	for i, e := range s.alice.audits(want, "--name", "app/") {
		if e.String() != want[i] {
			t.Errorf("line %d is %q, want %q", i+1, e, want[i])
		}
		if e.Outcome == "ok" && e.User != "admin" && len(e.Nodes) < 3 {
			t.Errorf("%q is on the record of only %v", e, e.Nodes)
		}
	}
	table := s.alice.ok("audit", "log", "--user", "carol")
	table.hasRows("TIME USER OP NAME VERSION OUTCOME NODES", "20")
	if !strings.Contains(table.stdout, "lacks the read right") {
		t.Errorf("the denial does not say what was missing:\n%s", table.stdout)
	}
}

func TestAuditLogShowsEvenASingleShare(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.put("secret", "swordfish")
	if a := s.talk("bob", 1).ask(shareOf("secret", s.stored("secret").Capsule.Bytes())); !a.hasShare() {
		t.Fatalf("n2 answers %v", a.Reply)
	}
	s.ctl("kill", "n2") // the record must have been written before the share left
	s.ctl("start", "n2")
	if nodes := s.alice.audits([]string{"bob read secret v0 incomplete"}, "--user", "bob")[0].Nodes; !slices.Equal(nodes, []string{"n2"}) {
		t.Errorf("the share is put down to %v, want n2", nodes)
	}
}

func TestAuditLogFilters(t *testing.T) {
	t.Parallel()
	s := up(t)
	now := func() string { return time.Now().Format(time.RFC3339Nano) }
	const a, b, c, d = "alice write app/a v1 ok", "bob read app/a v1 ok", "bob write app/b v1 ok", "alice write apple v1 ok"
	start := now()
	s.alice.put("app/a", "a")
	s.bob.gets("app/a", "a")
	middle := now()
	s.bob.put("app/b", "b")
	s.alice.put("apple", "c")

	s.alice.audits([]string{a, b, c, d}, "--since", start)
	s.alice.audits([]string{c, d}, "--since", middle)
	s.alice.audits([]string{a, b}, "--since", start, "--until", middle)
	s.alice.audits([]string{a, b}, "--name", "app/a")
	s.alice.audits([]string{a, b, c}, "--name", "app/")
	s.alice.audits([]string{b, c}, "--user", "bob")
	s.alice.audits([]string{a, c, d}, "--op", "write", "--since", "1h")
	s.alice.audits([]string{c}, "--name", "app/", "--user", "bob", "--op", "write")
	s.alice.audits([]string{"admin init  v0 ok"}, "--op", "init")
	s.alice.audits(nil, "--until", "2020-01-01")
	s.alice.audits(nil, "--name", "app")
	s.alice.fails(2, "audit", "log", "--op", "peek").says("read, write")
	s.alice.fails(2, "audit", "log", "--since", "yesterday")

	s.admin.ok("grant", "carol", "audit", "app/")
	s.carol.audits([]string{a, b, c, "admin grant app/ v0 ok"})
	s.carol.fails(77, "audit", "log", "--name", "apple")
}
