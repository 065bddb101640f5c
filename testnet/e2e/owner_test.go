package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/wire"
)

// wipe starts a node again with only its identity, as the runbook says.
func (s *swarm) wipe(seat int, token string) daemon {
	s.t.Helper()
	m := s.roster().Members()[seat]
	s.ctl("kill", m.Name)
	check(s.t, os.RemoveAll(filepath.Join(s.Home(m.Name), "node")))
	return runNode(s.t, s.Home(m.Name), "--join", token, "--listen", m.Address)
}

func TestWipedOwnerElectsNobodyUntilItHasTheLog(t *testing.T) {
	t.Parallel()
	s := up(t)
	token := s.admin.line("invite")
	s.ctl("kill", "n3")
	s.admin.ok("grant", "carol", "read", "doc")
	s.alice.put("doc", "only n1 and n2 log this")
	since := saved(t, s.alice.checkpoint().Note)
	terms := func() int { return strings.Count(string(readFile(t, s.LogPath("n3"))), "now leads") }
	before := terms()

	s.ctl("kill", "n1")
	wiped := s.wipe(1, token)
	wiped.await(&wiped.stderr, `"msg":"serving"`)
	wiped.signal(syscall.SIGKILL).wait() // it must still know that it has forgotten
	wiped = runNode(t, s.Home("n2"))
	s.ctl("start", "n3")
	eventually(t, "n3 has stood", func() bool { return terms() > before || strings.Contains(wiped.stderr.String(), "gives no vote") })
	if terms() > before {
		t.Fatal("the wiped owner elected one that lacks committed entries")
	}

	s.ctl("start", "n1")
	wiped.await(&wiped.stderr, "has the whole audit log")
	s.alice.ok("audit", "verify", "--since", since)
	eventually(t, "n2 serves", func() bool { return s.admin.status().Up == 4 })
	s.ctl("kill", "n1")
	s.admin.ok("revoke", "carol") // which takes a leader, and so the vote of n2
}

func TestWipedOwnerOfTwoElectsTheOther(t *testing.T) {
	t.Parallel()
	s := up(t, "--owners", "2")
	s.alice.put("doc", "one")
	since := saved(t, s.alice.checkpoint().Note)
	wiped := s.wipe(0, s.admin.line("invite"))
	wiped.await(&wiped.stderr, "has the whole audit log")
	s.alice.ok("audit", "verify", "--since", since)
}

func TestRestoreCuresALogThatTheLeaderForked(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.put("doc", "one")
	s.alice.checkpoint()
	s.ctl("down")

	// The leader of a last term has given each owner the same log, and then an entry of its own.
	var common []*raft.Log
	var term uint64
	owners := []string{"n1", "n2", "n3"}
	for _, n := range owners {
		s.withLog(n, func(log *store.RaftLog, _ []*raft.Log) {
			last, err := log.LastIndex()
			check(t, err)
			own := make([]*raft.Log, last)
			for i := range own {
				own[i] = new(raft.Log)
				check(t, log.GetLog(uint64(i+1), own[i]))
			}
			if lastTerm := own[last-1].Term; lastTerm > term || lastTerm == term && len(own) > len(common) {
				common, term = own, lastTerm
			}
		})
	}
	for i, n := range owners {
		s.withLog(n, func(log *store.RaftLog, _ []*raft.Log) {
			entry := wire.Encode(&wire.Entry{Format: 1, Position: &wire.Position{Incarnation: uint64(i), Seq: 1}})
			check(t, log.StoreLogs(append(common, &raft.Log{Index: uint64(len(common) + 1), Term: term, Data: entry})))
		})
	}
	s.ctl("up")
	s.alice.put("doc", "two")
	s.alice.fails(65, "audit", "checkpoint").says("contradicts")

	file := filepath.Join(t.TempDir(), "forked.backup")
	s.admin.ok("backup", file, "--without-log")
	s.destroy("n3", "n4") // with a quorum up, the restore would wait a minute for leases
	s.admin.ok("restore", file, "--recovery", s.recoveryFile(), "--down-for", "1m", s.survivor("n1"), s.survivor("n2"))
	s.alice.gets("doc", "two")
	if c := s.alice.checkpoint(); !strings.Contains(c.Origin, "/restored/") {
		t.Errorf("the checkpoint is of %s", c.Origin)
	}
	s.alice.ok("audit", "verify")
}
