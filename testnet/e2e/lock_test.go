package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func TestEightProcessesIncrementACounterUnderALock(t *testing.T) {
	t.Parallel()
	const processes, rounds = 8, 5
	const increment = `n=$(quorate get counter) && printf %d $((n + 1)) | quorate put counter && echo "$n $QUORATE_FENCE"`
	s := up(t)
	s.alice.put("counter", "0")

	fences := make([]uint64, processes*rounds) // by the value that was read
	for range rounds {
		var running []*process
		for i := range processes {
			running = append(running, []actor{s.alice, s.bob}[i%2].start("lock", "counter", "--", "sh", "-c", increment))
		}
		for _, p := range running {
			var read, fence uint64
			_, err := fmt.Sscan(p.wait().exits(0).stdout, &read, &fence)
			check(t, err)
			if fences[read] != 0 {
				t.Fatalf("two holders read %d", read)
			}
			fences[read] = fence
		}
	}

	s.bob.gets("counter", strconv.Itoa(len(fences)))
	versions := s.bob.history("counter")
	for i, fence := range fences {
		if written := versions[i+1].Fence; fence != written || fence <= versions[i].Fence {
			t.Errorf("holder %d saw fence %d and wrote under %d, after fence %d", i, fence, written, versions[i].Fence)
		}
	}
}

func TestLockPassesOnItsCommandsExitCode(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.piping("through").ok("lock", "job", "--", "cat").prints("through")
	s.alice.fails(42, "lock", "job", "--", "sh", "-c", "exit 42")
	s.alice.fails(127, "lock", "job", "--", "no-such-program").says("no-such-program")
	s.alice.hold("job").signal(syscall.SIGTERM).wait().exits(128 + int(syscall.SIGTERM))
	s.bob.ok("lock", "job", "--timeout", "3s", "--", "sh", "-c", "sleep 3.1; echo late").prints("late\n") // the timeout is not the command's
}

func TestBusyLockIsWaitedForUnlessTriedOrTimedOut(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.put("doc", "one")
	holder := s.alice.hold("doc")

	s.bob.fails(75, "lock", "doc", "--try", "--", "echo", "in").says("held by alice")
	for _, p := range []*process{
		s.bob.start("lock", "doc", "--timeout", "3s", "--", "echo", "in"),
		s.bob.start("get", "doc", "--timeout", "3s"),
		s.bob.piping("two").start("put", "doc", "--timeout", "3s"),
	} {
		p.wait().exits(75).prints("").says("held by alice")
	}
	s.bob.gets("doc", "one", "--no-lock")
	s.bob.gets("doc", "one", "--version", "1")

	waiter := s.bob.start("get", "doc")
	waiter.await(&waiter.stderr, `waiting for "doc", which is held by alice`)
	holder.signal(syscall.SIGTERM)
	waiter.wait().exits(0).prints("one")
}

func TestReadersShareALockAndCannotWriteUnderIt(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.put("doc", "one")
	s.alice.hold("doc", "--read")
	s.bob.gets("doc", "one")
	s.bob.ok("lock", "doc", "--read", "--", "sh", "-c", `echo "$QUORATE_GROUP"; quorate get doc`).prints("read\none")
	s.bob.fails(2, "lock", "doc", "--read", "--", "quorate", "put", "doc").says("exclusive")
	s.bob.fails(75, "lock", "doc", "--try", "--", "true")
}

func TestRevokedHolderLosesItsLockAndItsCommand(t *testing.T) {
	t.Parallel()
	s := up(t)
	holder := s.bob.start("lock", "job", "--ttl", "4s", "--", "sh", "-c", "echo $$; exec sleep 60")
	holder.await(&holder.stdout, "\n")
	s.admin.ok("revoke", "bob")
	pid, err := strconv.Atoi(strings.TrimSpace(holder.wait().exits(74).says(`"job"`, "lost").stdout))
	check(t, err)
	if syscall.Kill(pid, 0) == nil {
		t.Error("the command outlived its lock")
	}
	s.alice.ok("lock", "job", "--", "true")
}
