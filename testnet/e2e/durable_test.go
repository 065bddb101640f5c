package e2e

import (
	"syscall"
	"testing"

	"github.com/quorate/quorate/node/client"
)

func TestDurableLockOutlivesItsHolderAndEveryNode(t *testing.T) {
	t.Parallel()
	s := up(t)
	holder := s.alice.contend("job", "--durable").enters()
	living := s.alice.contend("other", "--durable").enters()
	holder.signal(syscall.SIGKILL).wait()
	s.bob.fails(75, "lock", "job", "--timeout", (client.DefaultLease * 6 / 5).String(), "--", "echo", "in").says("held by alice")

	stillHeld := func() {
		t.Helper()
		s.bob.fails(75, "lock", "job", "--try", "--", "echo", "in").says("held by alice")
		if fence := s.bob.seesLocks("", "job alice held durable", "other alice held durable")[0].Fence; fence != holder.fence() {
			t.Errorf("the fence went from %d to %d", holder.fence(), fence)
		}
	}
	for _, n := range s.nodes() {
		s.ctl("kill", n)
	}
	s.ctl("up")
	stillHeld()
	s.ctl("down")
	s.ctl("up")
	stillHeld()

	living.leaves()
	s.bob.contend("other", "--try").follows(living).leaves()
	s.bob.ok("unlock", "--force", "job").says("ended the durable hold of alice")
	s.bob.contend("job", "--try").follows(holder).leaves()
}

func TestDurableLockIsReleasedHoweverItsCommandExits(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.piping("one").ok("lock", "job", "--durable", "--try", "--", "quorate", "put", "job")
	s.bob.fails(42, "lock", "job", "--durable", "--try", "--", "sh", "-c", "exit 42")
	s.alice.fails(127, "lock", "job", "--durable", "--try", "--", "no-such-program")
	s.bob.hold("job", "--durable", "--try").signal(syscall.SIGTERM).wait().exits(143)
	s.alice.ok("lock", "job", "--durable", "--read", "--try", "--", "quorate", "get", "job").prints("one")
	s.bob.ok("lock", "job", "--try", "--", "true")
}

func TestNodeThatMissedTheEndOfADurableHoldDoesNotBlockTheName(t *testing.T) {
	t.Parallel()
	s := up(t)
	// With n4 away, n1 is in every quorum, and so is sure to have the grants.
	s.ctl("kill", "n4")
	names := []string{"forced", "released", "tried"}
	holders := map[string]contender{}
	for _, name := range names {
		holders[name] = s.alice.contend(name, "--durable").enters()
	}
	holders["forced"].signal(syscall.SIGKILL).wait()
	s.ctl("start", "n4")
	s.ctl("kill", "n1")
	s.bob.ok("unlock", "--force", "forced")
	holders["released"].leaves()
	holders["tried"].leaves()

	s.ctl("start", "n1")
	s.ctl("kill", "n2")
	s.bob.seesLocks("", "forced alice stale durable", "released alice stale durable", "tried alice stale durable")
	s.bob.contend("forced").follows(holders["forced"]).leaves()
	s.bob.contend("released").follows(holders["released"]).leaves()
	s.bob.contend("tried", "--try").follows(holders["tried"]).leaves()
	s.bob.seesLocks("")
}
