package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func stillOut(t *testing.T, contenders ...contender) {
	t.Helper()
	for _, c := range contenders {
		if c.isIn() {
			t.Fatalf("%q entered out of turn", c.cmd.Args[1:slices.Index(c.cmd.Args, "--")])
		}
	}
}

func TestWriterReaderAndWriterFinishInTheOrderThatTheyQueued(t *testing.T) {
	t.Parallel()
	s := up(t)
	holder := s.alice.contend("doc").enters()
	line := []contender{holder, s.bob.queue("doc"), s.alice.queue("doc", "--read"), s.bob.queue("doc")}
	s.bob.seesLocks("doc", "doc alice held", "doc bob waiting", "doc alice waiting read", "doc bob waiting")
	for i, c := range line {
		c.enters()
		stillOut(t, line[i+1:]...)
		c.leaves()
	}
	line[3].follows(line[1].follows(holder))
}

// relay keeps a lock shared without a gap: each member leaves only once the next is in.
// When one is made to wait instead, the rival's turn has come, and relay returns both.
func relay(a actor, member contender, flags []string, queueRival func() contender) (rival, next contender) {
	a.t.Helper()
	for range 3 {
		next = a.contend(append([]string{"doc"}, flags...)...).enters()
		member.leaves()
		member = next
	}
	rival = queueRival()
	next = a.queue("doc", flags...)
	stillOut(a.t, rival, next)
	member.leaves()
	rival.enters()
	stillOut(a.t, next)
	return rival, next
}

func TestOverlappingSharersStarveNobody(t *testing.T) {
	t.Parallel()
	s := up(t)
	read, blue, green := []string{"--read"}, []string{"--group", "blue"}, []string{"--group", "green"}
	writer, reader := relay(s.alice, s.alice.contend("doc", "--read").enters(), read, func() contender { return s.bob.queue("doc") })
	writer.leaves()
	reader.enters()

	// A writer that gives up lets in the readers behind it, though the first never left.
	writer = s.bob.queue("doc", "--ttl", "60s")
	behind := []contender{s.alice.queue("doc", "--read"), s.bob.queue("doc", "--read")}
	stillOut(t, behind...)
	writer.signal(syscall.SIGINT).wait().exits(130).prints("")
	for _, c := range append(behind, reader) {
		c.leaves()
	}

	aGreen, aBlue := relay(s.alice, s.alice.contend("doc", "--group", "blue").enters(), blue, func() contender { return s.bob.queue("doc", green...) })
	secondGreen := s.bob.queue("doc", green...)
	aGreen.leaves()
	aBlue.enters()
	stillOut(t, secondGreen)
	aBlue.leaves()
	aBlue, aGreen = relay(s.bob, secondGreen.enters(), green, func() contender { return s.alice.queue("doc", blue...) })
	aBlue.leaves()
	aGreen.leaves()
}

func TestWholeGroupEntersTogether(t *testing.T) {
	t.Parallel()
	s := up(t)
	holder := s.alice.contend("doc").enters()
	team := []contender{s.bob.queue("doc", "--group", "blue"), s.alice.queue("doc", "--group", "blue"), s.bob.queue("doc", "--group", "blue")}
	other := s.alice.queue("doc", "--group", "green")
	holder.leaves()
	for _, member := range team {
		if member.group() != "blue" || member.fence() != 0 {
			t.Errorf("a member of blue has the fence and group %q", &member.stdout)
		}
	}
	for _, member := range team {
		stillOut(t, other)
		member.leaves()
	}
	other.leaves()
}

func TestRequestForSeveralGroupsJoinsTheOneThatIsIn(t *testing.T) {
	t.Parallel()
	s := up(t)
	show := func(flags ...string) []string {
		return slices.Concat([]string{"lock", "doc", "--try"}, flags, []string{"--", "sh", "-c", `printf %s "$QUORATE_GROUP"`})
	}
	s.bob.ok(show()...).prints("")
	if group := s.bob.ok(show("--group", "blue,green")...).stdout; group != "blue" && group != "green" {
		t.Errorf("a request for blue or green entered as %q", group)
	}
	for _, group := range []string{"blue", "green"} {
		holder := s.alice.contend("doc", "--group", group).enters()
		s.bob.ok(show("--group", "blue", "--group", "green")...).prints(group)
		s.bob.ok(show("--group", "red,green,blue")...).prints(group)
		for _, flags := range [][]string{nil, {"--read"}, {"--group", "red,yellow"}} {
			s.bob.fails(75, show(flags...)...).says("held by alice")
		}
		holder.leaves()
	}
	reader := s.alice.contend("doc", "--read").enters()
	s.bob.ok(show("--group", "blue,read")...).prints("read")
	reader.leaves()
	s.bob.fails(2, show("--group", "blue", "--read")...)
	s.bob.fails(2, show("--group", "no good")...)
}

func TestSeveralNamesInOppositeOrdersDoNotDeadlock(t *testing.T) {
	t.Parallel()
	s := up(t)
	// Taken as written, each would hold its first name by the time that it got the middle one.
	middle := s.alice.contend("b").enters()
	inside := filepath.Join(t.TempDir(), "inside")
	var running []*process
	for i := range 6 {
		names := [][]string{{"a", "b", "c"}, {"c", "b", "a", "c"}}[i%2]
		p := s.bob.start(slices.Concat([]string{"lock"}, names, []string{"--", "sh", "-c", `mkdir "$0" && quorate locks --json && rmdir "$0"`, inside})...)
		p.await(&p.stderr, "waiting for")
		running = append(running, p)
	}
	middle.leaves()
	for _, p := range running {
		var held []string
		for _, r := range decode[request](p.wait().exits(0)) {
			if r.State == "held" {
				held = append(held, r.Name)
			}
		}
		if !slices.Equal(held, []string{"a", "b", "c"}) {
			t.Errorf("a command ran while %v were held", held)
		}
	}
	if _, err := os.Stat(inside); err == nil {
		t.Error("a command was cut short")
	}
}

func TestGivingUpOnOneOfSeveralNamesReleasesTheOthers(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.contend("b").enters()
	s.bob.fails(75, "lock", "a", "b", "--ttl", "60s", "--try", "--", "echo", "in").says(`"b"`, "held by alice")
	s.bob.seesLocks("", "b alice held")
	waited := s.bob.fails(75, "lock", "a", "b", "--ttl", "60s", "--timeout", "2s", "--", "echo", "in").stderr
	if strings.Count(waited, `waiting for "b", which is held by alice`) != 1 {
		t.Errorf("the waiter should name the holder once, and says:\n%s", waited)
	}
	s.bob.seesLocks("", "b alice held")
}

func TestOneOfSeveralSimultaneousTriesWins(t *testing.T) {
	t.Parallel()
	s := up(t)
	for range 5 {
		var all []contender
		for i := range 6 {
			all = append(all, []actor{s.alice, s.bob}[i%2].contend("job", "--try"))
		}
		var winners []contender
		for _, c := range all {
			eventually(t, "a try is decided", func() bool { return c.isIn() || c.hasEnded() })
			if c.isIn() {
				winners = append(winners, c)
			} else {
				c.wait().exits(75)
			}
		}
		if len(winners) != 1 {
			t.Fatalf("%d of %d tries won", len(winners), len(all))
		}
		winners[0].leaves()
	}
}
