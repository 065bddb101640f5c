package e2e

import (
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestHoldersPausedPastTheirLeaseCannotWriteLate(t *testing.T) {
	t.Parallel()
	const clients, pauses = 10, 2
	const next = `n=$(quorate get counter) && n=$((n + 1)) && `
	s := up(t)
	s.alice.put("counter", "0")
	var steady, slow, paused, lateWrites []*process
	for i := range clients {
		if i%(clients/pauses) == 0 {
			slow = append(slow, s.alice.start("lock", "counter", "--ttl", "2s", "--", "sh", "-c", next+`echo "$n $QUORATE_HOLDS" && exec sleep 600`))
		} else {
			steady = append(steady, s.bob.start("lock", "counter", "--ttl", "2s", "--", "sh", "-c", next+`printf $n | quorate put counter`))
		}
	}
	for range pauses {
		var i int
		eventually(t, "a slow client has read the counter", func() bool {
			i = slices.IndexFunc(slow, func(p *process) bool { return strings.HasSuffix(p.stdout.String(), "\n") })
			return i >= 0
		})
		p := slow[i].signal(syscall.SIGSTOP)
		slow, paused = slices.Delete(slow, i, i+1), append(paused, p)
		eventually(t, "the holder has stopped", func() bool { return strings.HasPrefix(states(t, strconv.Itoa(p.cmd.Process.Pid)), "T") })
		// This write is under the hold but outside its process group, so no KILL prevents it.
		value, holds, _ := strings.Cut(strings.TrimSpace(p.stdout.String()), " ")
		escaped := s.alice.piping(value)
		escaped.env = append(slices.Clone(escaped.env), "QUORATE_HOLDS="+holds)
		lateWrites = append(lateWrites, escaped.start("put", "counter"))
	}
	for _, p := range steady {
		p.wait().exits(0)
	}
	s.bob.ok("lock", "counter", "--", "true") // the last paused lease is over

	for i, p := range paused {
		p.signal(syscall.SIGCONT).wait().exits(74)
		lateWrites[i].wait().exits(74)
	}
	s.bob.gets("counter", strconv.Itoa(len(steady)))
	if versions := s.bob.history("counter"); len(versions) != 1+len(steady) {
		t.Errorf("%d acknowledged increments left the versions %+v", len(steady), versions)
	}
}

func TestSilentlyCutOffHoldersCommandIsDeadBeforeTheNextStarts(t *testing.T) {
	t.Parallel()
	network, alice, bob := proxied(t)
	var holder *process
	network.mark(func() {
		holder = alice.start("lock", "job", "--ttl", "3s", "--", "sh", "-c", stubbornFamily)
		holder.await(&holder.stdout, "\n")
	})
	family := strings.TrimSpace(holder.stdout.String())
	next := bob.start("lock", "job", "--", "sh", "-c", `ps -o stat= -p "$0"; echo in >&2`, family)
	eventually(t, "the waiter has reached every node", func() bool {
		entries := bob.audit("--user", "bob", "--op", "lock")
		return len(entries) == 1 && len(entries[0].Nodes) == 4
	})
	if n := living(states(t, family)); n != 2 {
		t.Fatalf("%d of the child and the grandchild run before the cut", n)
	}

	network.cut()
	if seen := next.wait().exits(0).says("\nin\n").stdout; living(seen) != 0 {
		t.Errorf("the next holder's command saw the last one's processes in the states %q", seen)
	}
	holder.wait().exits(74).says(`"job"`, "lost", "got TERM")
}

func TestKilledHolderIsListedUntilItsLeaseEndsAndAWaiterEnters(t *testing.T) {
	t.Parallel()
	const lease = 4 * time.Second
	s := up(t)
	asked := time.Now().Truncate(time.Millisecond)
	holder := s.alice.contend("job", "--ttl", lease.String()).enters()
	entered := time.Now()
	waiter := s.bob.queue("job")
	holder.signal(syscall.SIGKILL)
	killed := time.Now()

	listed := s.bob.seesLocks("job", "job alice held", "job bob waiting")[0]
	if listed.Fence != holder.fence() || listed.Since.Before(asked) || listed.Since.After(entered) {
		t.Errorf("a hold taken between %v and %v with fence %d is listed since %v with %d", asked, entered, holder.fence(), listed.Since, listed.Fence)
	}
	least := time.Since(entered).Truncate(time.Second)
	row := strings.Fields(strings.Split(s.bob.line("locks"), "\n")[1])
	if age, err := time.ParseDuration(row[len(row)-1]); err != nil || age < least || age > time.Since(asked)+time.Second {
		t.Errorf("a hold of about %v is listed as %q", time.Since(entered), row)
	}

	waiter.follows(holder)
	if time.Since(asked) < lease || time.Since(killed) > lease+time.Second {
		t.Errorf("with a lease of %v, the waiter entered %v after the holder asked and %v after it died", lease, time.Since(asked), time.Since(killed))
	}
}

func TestFreezingEachNodeInTurnEndsOnlyAbandonedLeases(t *testing.T) {
	t.Parallel()
	const lease = 2 * time.Second
	s := up(t)
	live := s.alice.contend("live", "--ttl", lease.String()).enters()
	rival := s.bob.queue("live")
	for _, n := range s.nodes() {
		abandoned := s.alice.contend("abandoned", "--ttl", lease.String()).enters()
		s.ctl("pause", n)
		thaw := time.After(3 * lease)
		abandoned.signal(syscall.SIGKILL)
		s.bob.contend("abandoned").follows(abandoned).leaves()
		<-thaw
		if live.hasEnded() || rival.isIn() {
			t.Fatalf("the live holder lost its lock while %s was frozen:\n%s", n, &live.stderr)
		}
		s.ctl("resume", n)
	}
	live.leaves()
	rival.follows(live).leaves()
}

func TestLeaseLastsFromOneSecondToSixty(t *testing.T) {
	t.Parallel()
	s := up(t)
	for _, ttl := range []string{"-1s", "0s", "999ms", "60001ms"} {
		s.alice.fails(2, "lock", "job", "--ttl", ttl, "--", "echo", "in").says("from 1s to 60s")
	}
	s.alice.fails(2, "lock", "job", "--ttl", "soon", "--", "echo", "in").says("--ttl")
	s.alice.fails(2, "lock", "job", "--ttl", "5s", "--durable", "--", "echo", "in").says("no lease")
	for _, ttl := range []string{"1s", "60s"} {
		s.alice.ok("lock", "job", "--ttl", ttl, "--", "echo", "in").prints("in\n")
	}
}
