package e2e

import (
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestForcedUnlockEndsADurableHoldAtOnceAndThenItsCommand(t *testing.T) {
	t.Parallel()
	s := up(t)
	holder := s.alice.contend("job", "--durable").enters()
	holder.signal(syscall.SIGSTOP) // so that the end owes nothing to its help
	ended := decode[request](s.bob.ok("unlock", "--force", "job", "--json"))
	if len(ended) != 1 || ended[0].String() != "job alice held durable" || ended[0].Fence != holder.fence() {
		t.Errorf("the unlock of fence %d reports %#v", holder.fence(), ended)
	}
	next := s.bob.contend("job", "--try", "--durable").follows(holder)
	holder.signal(syscall.SIGCONT).wait().exits(74).says(`"job"`, "force")
	s.bob.seesLocks("job", "job bob held durable") // the loser's release is not the winner's

	waiter := s.alice.queue("job")
	s.alice.ok("unlock", "--force", "job").prints("").says("ended the durable hold of bob")
	next.wait().exits(74).says("force")
	waiter.follows(next).leaves()
}

func TestForcedUnlockOfALeasedHoldKeepsExclusion(t *testing.T) {
	t.Parallel()
	const lease = 4 * time.Second
	s := up(t)
	holder := s.alice.start("lock", "job", "--ttl", lease.String(), "--", "sh", "-c", stubbornFamily)
	holder.await(&holder.stdout, "\n")
	next := s.bob.start("lock", "job", "--", "sh", "-c", `ps -o stat= -p "$0"; true`, strings.TrimSpace(holder.stdout.String()))
	next.await(&next.stderr, "waiting for")
	s.bob.ok("unlock", "--force", "job").says("the hold of alice", "no longer renewed")
	if seen := next.wait().exits(0).stdout; living(seen) != 0 {
		t.Errorf("the next holder's command saw the last one's processes in the states %q", seen)
	}
	holder.wait().exits(74).says("force")

	// A holder that cannot hear of it may count on its whole lease.
	asked := time.Now()
	deaf := s.alice.contend("job", "--ttl", lease.String()).enters()
	deaf.signal(syscall.SIGSTOP)
	s.bob.ok("unlock", "--force", "job")
	s.bob.contend("job").follows(deaf)
	if took := time.Since(asked); took < lease {
		t.Errorf("a lease of %v was cut to %v", lease, took)
	}
	deaf.signal(syscall.SIGCONT).wait().exits(74)
}

func TestForcedUnlockEndsEveryHoldOnItsNameAndNoOther(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.contend("jobs", "--durable").enters()
	s.bob.ok("unlock", "--force", "job").prints("").says(`nobody holds "job"`)
	s.bob.ok("unlock", "--force", "job", "--json").prints("")
	s.bob.fails(2, "unlock", "jobs").says("--force")

	readers := []contender{s.alice.contend("job", "--durable", "--read").enters(), s.bob.contend("job", "--durable", "--read").enters()}
	s.bob.ok("unlock", "--force", "job").says("hold of alice", "hold of bob")
	s.bob.ok("lock", "job", "--try", "--", "true")
	for _, reader := range readers {
		reader.wait().exits(74)
	}
	s.bob.seesLocks("", "jobs alice held durable")
}

func TestForcedUnlockTakesTheWriteRightOrAnAdminAndIsAudited(t *testing.T) {
	t.Parallel()
	s := up(t)
	abandon := func() { s.alice.contend("app/job", "--durable", "--try").enters().signal(syscall.SIGKILL).wait() }
	abandon()
	s.carol.fails(77, "unlock", "--force", "app/job").says("write right")
	s.admin.ok("grant", "carol", "read,lock,audit", "*")
	s.admin.ok("grant", "carol", "write", "app/free")
	s.carol.fails(77, "unlock", "--force", "app/job").says("write right")
	s.carol.ok("unlock", "--force", "app/free")
	s.bob.seesLocks("", "app/job alice held durable")

	s.admin.ok("unlock", "--force", "app/job").says("hold of alice")
	abandon()
	s.admin.ok("revoke", "carol")
	s.admin.ok("grant", "carol", "write", "app/")
	s.carol.ok("unlock", "--force", "app/job").says("hold of alice")
	s.bob.ok("lock", "app/job", "--try", "--", "true")

	s.bob.audits([]string{
		"carol unlock app/job v0 denied", "carol unlock app/job v0 denied", "carol unlock app/free v0 unchanged",
		"admin unlock app/job v0 ok", "carol unlock app/job v0 ok",
	}, "--op", "unlock")
	s.bob.audits([]string{"alice lock app/job v0 ok", "alice lock app/job v0 ok"}, "--user", "alice")
}
