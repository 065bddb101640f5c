package e2e

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// doEverything uses each kind of command once, on names under a new prefix.
func (s *swarm) doEverything(prefix string) {
	s.t.Helper()
	name := prefix + "/doc"
	s.alice.put(name, "one")
	s.bob.gets(name, "one")
	s.bob.ok("lock", name, "--", "sh", "-c", `quorate get "$0" && printf two | quorate put "$0"`, name).prints("one")
	s.admin.ok("grant", "carol", "read", prefix+"/")
	s.carol.gets(name, "two", "--no-lock")
	s.carol.gets(name, "one", "--version", "1")
	s.carol.ok("ls").prints(name + "\n")
	s.admin.ok("revoke", "carol")
	s.carol.fails(77, "get", name)
	s.alice.ok("rm", name)
	if versions := s.bob.history(name); len(versions) != 3 {
		s.t.Errorf("the history is %+v, want three versions", versions)
	}
	s.alice.audits([]string{"alice write " + name + " v1 ok", "bob write " + name + " v2 ok"}, "--name", name, "--op", "write")
}

func TestEverythingWorksWithAnyOneNodeKilledOrFrozen(t *testing.T) {
	t.Parallel()
	for harm, cure := range map[string]string{"kill": "start", "pause": "resume"} {
		t.Run(harm, func(t *testing.T) {
			t.Parallel()
			s := up(t)
			for i, n := range s.nodes() {
				s.ctl(harm, n)
				s.doEverything("without-" + n)
				if status := s.alice.status(); status.Up != 3 || status.Nodes[i].Up {
					t.Errorf("without %s, the status is %+v", n, status)
				}
				s.alice.run("status", "--check").exits(1).says("node " + n + " is missing")
				s.ctl(cure, n)
			}
		})
	}
}

func TestTwoNodesGoneIsReportedWithinTenSecondsWithTheirNames(t *testing.T) {
	t.Parallel()
	for harm, cure := range map[string]string{"kill": "start", "pause": "resume"} {
		t.Run(harm, func(t *testing.T) {
			t.Parallel()
			s := up(t)
			s.alice.put("doc", "one")
			s.ctl(harm, "n2")
			s.ctl(harm, "n4")
			start := time.Now()
			for _, p := range []*process{
				s.alice.start("get", "doc"), s.alice.start("get", "doc", "--no-lock"), s.alice.start("put", "doc"), s.alice.start("rm", "doc"),
				s.alice.start("lock", "job", "--", "echo", "in"), s.alice.start("lock", "job", "--try", "--", "echo", "in"),
				s.alice.start("ls"), s.alice.start("history", "doc"), s.alice.start("audit", "log"), s.alice.start("status"),
				s.admin.start("grant", "carol", "read", "*"), s.admin.start("user", "ls"),
			} {
				r := p.wait().exits(69).says("no quorum", "n2 (", "n4 (")
				if strings.Contains(r.stderr, "n1 (") || strings.Contains(r.stderr, "n3 (") {
					t.Errorf("%q blames a node that is up: %s", r.command, r.stderr)
				}
				if r.command != "status" {
					r.prints("")
				}
			}
			if waited := time.Since(start); waited > 10*time.Second {
				t.Errorf("the missing quorum was reported after %v, and the promise is 10 s", waited)
			}
			s.ctl(cure, "n4")
			s.bob.gets("doc", "one")
		})
	}
}

func TestTimeoutShortensOrLengthensTheWaitForAQuorum(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.put("doc", "one")
	s.ctl("kill", "n2")
	s.ctl("kill", "n4")
	patient, usual := s.bob.start("get", "doc", "--timeout", "1m"), s.bob.start("get", "doc")
	s.bob.fails(69, "get", "doc", "--timeout", "200ms").says("n2 (", "n4 (")
	select {
	case <-usual.done:
		t.Error("a get with a short timeout waited as long as one without")
	default:
	}
	usual.wait().exits(69)
	s.ctl("start", "n2")
	patient.wait().exits(0).prints("one")
}

func TestAcknowledgedWritesAndTheAuditLogSurviveKillingEveryNode(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.admin.ok("grant", "carol", "read", "kept/")
	var log []string
	for i := range 10 {
		name := fmt.Sprint("kept/", i)
		s.alice.put(name, name)
		s.carol.gets(name, name)
		log = append(log, "alice write "+name+" v1 ok", "carol read "+name+" v1 ok")
	}

	// The nodes die under a stream of writes, with the last of them not yet shipped.
	const stream = `i=1; while printf $i | quorate put busy; do echo $i; i=$((i + 1)); done`
	writer := s.bob.start("lock", "writer", "--ttl", "1m", "--", "sh", "-c", stream)
	writer.await(&writer.stdout, "10\n")
	for _, n := range s.nodes() {
		s.ctl("kill", n)
	}
	acknowledged := strings.Fields(writer.wait().stdout)
	for _, n := range s.nodes() {
		s.ctl("start", n)
	}

	s.alice.audits(append(log, "admin grant kept/ v0 ok"), "--name", "kept/")
	eventually(t, "every acknowledged write is in the audit log", func() bool {
		writes := slices.DeleteFunc(s.alice.audit("--name", "busy", "--op", "write"), func(e entry) bool { return e.Outcome != "ok" })
		return len(writes) >= len(acknowledged) && writes[len(acknowledged)-1].Version == uint64(len(acknowledged))
	})
	for i := range 10 {
		s.carol.gets(fmt.Sprint("kept/", i), fmt.Sprint("kept/", i))
	}
	for _, i := range acknowledged {
		s.alice.gets("busy", i, "--version", i)
	}
	// The write that was cut short may have taken effect, once.
	if last := s.alice.line("get", "busy"); last != fmt.Sprint(len(acknowledged)) && last != fmt.Sprint(len(acknowledged)+1) {
		t.Errorf("after %d acknowledged writes, the object holds %q", len(acknowledged), last)
	}
	s.admin.ok("revoke", "carol")
	s.doEverything("afterwards")
}

func TestReadsAndWritesGoOnWithoutTheRaftLeaderAndTheLogCatchesUp(t *testing.T) {
	t.Parallel()
	work := func(s *swarm) (log []string) {
		for i := 1; i <= 5; i++ {
			s.alice.put("doc", fmt.Sprint(i))
			s.bob.gets("doc", fmt.Sprint(i))
			log = append(log, fmt.Sprintf("alice write doc v%d ok", i), fmt.Sprintf("bob read doc v%d ok", i))
		}
		return log
	}
	t.Run("another is elected", func(t *testing.T) {
		t.Parallel()
		s := up(t)
		s.ctl("kill", s.leader())
		s.alice.audits(work(s), "--name", "doc")
	})
	// One of two owners can elect nobody, so whatever waited for a leader would never end.
	t.Run("none can be elected", func(t *testing.T) {
		t.Parallel()
		s := up(t, "--owners", "2")
		leader := s.leader()
		s.ctl("kill", leader)
		log := work(s)
		s.admin.fails(69, "grant", "carol", "read", "*", "--timeout", "3s").says("owner nodes", "no leader")
		s.ctl("start", leader)
		s.alice.audits(log, "--name", "doc")
	})
}

func TestNodeThatMissedWritesIsRepairedByARead(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.ctl("kill", "n4")
	values := map[string]string{"small": "swordfish", "large": strings.Repeat("swordfish", 20000)}
	for name, value := range values {
		s.alice.put(name, "old")
		s.alice.put(name, value)
	}
	s.ctl("start", "n4")
	s.ctl("kill", "n1") // so that every quorum includes n4

	n2, n4 := s.talk("alice", 1), s.talk("alice", 3)
	for name, value := range values {
		if mark, _ := n4.head(name); mark.GetVersion() != 0 {
			t.Fatalf("n4 was to have missed %q, and has %v", name, mark)
		}
		s.bob.gets(name, value)
		eventually(t, "n4 has "+name, func() bool {
			mark, body := n4.head(name)
			_, want := n2.head(name)
			return mark.GetVersion() == 2 && bytes.Equal(body, want)
		})
		s.bob.gets(name, "old", "--version", "1")
	}
}
