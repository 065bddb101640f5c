package e2e

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/quorate/quorate/node/client"
)

// shown returns the lines that a follower has printed, but for settling.
func (p *process) shown() (lines []string) {
	p.t.Helper()
	for _, e := range decode[entry](result{t: p.t, stdout: p.stdout.String()}) {
		if e.Op != "settle" && e.Outcome != "incomplete" {
			lines = append(lines, e.String())
		}
	}
	return lines
}

func TestFollowSurvivesAChangeOfLeader(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.put("app/before", "x")
	follower := s.bob.start("audit", "log", "--follow", "--json", "--name", "app/", "--op", "write")
	follower.await(&follower.stdout, "app/before")
	s.alice.put("app/during", "x")
	s.alice.put("elsewhere", "x")
	follower.await(&follower.stdout, "app/during")

	leader := s.leader()
	s.ctl("kill", leader)
	s.alice.put("app/after", "x")
	follower.await(&follower.stdout, "app/after")
	s.ctl("start", leader)
	s.alice.put("app/last", "x")
	follower.await(&follower.stdout, "app/last")
	want := []string{"alice write app/before v1 ok", "alice write app/during v1 ok", "alice write app/after v1 ok", "alice write app/last v1 ok"}
	if got := follower.shown(); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	follower.signal(syscall.SIGINT).wait().exits(130)
}

func TestFollowEndsWithTheTicket(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.carol.fails(77, "audit", "log", "--follow")
	s.alice.fails(2, "audit", "log", "--follow", "--until", "2030-01-01").says("leave one of them out")
	s.admin.ok("grant", "carol", "audit", "app/")
	follower := s.carol.start("audit", "log", "--follow")
	s.alice.put("hidden", "x")
	s.alice.put("app/seen", "x")
	follower.await(&follower.stdout, "app/seen")
	s.admin.ok("revoke", "carol", "app/")
	s.alice.put("app/hidden", "x")
	out := follower.wait().exits(77).says("lacks the audit right").stdout
	if strings.Contains(out, "hidden") || strings.Count(out, "OUTCOME") != 1 {
		t.Errorf("carol's follower printed:\n%s", out)
	}
}

// The lines are long and many, so that they overflow what the stream buffers.
func TestAFollowerThatStopsReadingBlocksNothingAndMissesNothing(t *testing.T) {
	t.Parallel()
	const locks = 1500
	s := up(t)
	alice := s.client("alice")
	name := func(i int) string { return fmt.Sprintf("job/%d/%s", i, strings.Repeat("x", 1000)) }
	lock := func(i int) {
		hold, err := alice.Lock(t.Context(), name(i))
		check(t, err)
		check(t, hold.Release(t.Context()))
	}
	next, stop := iter.Pull2(s.client("bob").Audit(t.Context(), client.AuditQuery{Scope: "job/", Op: "lock", Follow: true}))
	defer stop()
	seen := map[string]bool{}
	readUpTo := func(count int) {
		for len(seen) < count {
			e, err, _ := next()
			if check(t, err); seen[e.Name] {
				t.Fatalf("%.12s comes again, as %s", e.Name, e.Outcome)
			}
			if e.Outcome == "ok" {
				seen[e.Name] = true
			}
		}
	}
	lock(0)
	readUpTo(1)
	for i := 1; i < locks; i++ {
		lock(i)
	}
	s.alice.audits([]string{"alice lock " + name(locks-1) + " v0 ok"}, "--name", name(locks-1), "--op", "lock")

	// Its owner goes too, with part of the answer sent.
	readUpTo(2)
	s.ctl("kill", s.leader())
	lock(locks)
	readUpTo(locks + 1)
	for i := range locks + 1 {
		if !seen[name(i)] {
			t.Errorf("lock %d is missing", i)
		}
	}
}

func TestAJournalThatArrivesLateJoinsItsLines(t *testing.T) {
	t.Parallel()
	s := up(t, "--owners", "1")
	s.ctl("kill", "n1") // the only owner, so the others keep their journals
	var want []string
	for _, name := range []string{"c", "a", "b"} {
		s.alice.put(name, "x")
		want = append(want, "alice write "+name+" v1 ok")
	}
	s.ctl("kill", "n4")
	s.ctl("start", "n1")
	s.alice.put("later", "x")
	want = append(want, "alice write later v1 ok")
	s.alice.audits([]string{"alice write a v1 incomplete"}, "--name", "a")
	s.ctl("start", "n4")
	for i, e := range s.alice.audits(want, "--op", "write") {
		if e.String() != want[i] {
			t.Errorf("line %d is %q, want %q", i+1, e, want[i])
		}
	}
	for _, e := range decode[struct{ Index uint64 }](s.alice.ok("audit", "log", "--json", "--op", "write")) {
		if e.Index == 0 {
			t.Error("a line has no index")
		}
	}
}
