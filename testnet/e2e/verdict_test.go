package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/node/client"
)

type verdict struct{ Node, Kind, Explanation string }

type standing struct {
	Convictions []verdict
	Suspicions  []struct {
		Node, Reason string
		By           []string
	}
}

func (a actor) verdicts(flags ...string) []verdict {
	a.t.Helper()
	return decode[verdict](a.ok(append([]string{"audit", "verdicts", "--json"}, flags...)...))
}

func (a actor) standing() standing {
	a.t.Helper()
	return decode[standing](a.ok("status", "--json"))[0]
}

// provoke gives every kind of liar its chance, and checks that users notice nothing.
func (s *swarm) provoke(round int) {
	s.t.Helper()
	name := fmt.Sprint("doc", round)
	s.alice.put(name, "one")
	s.alice.put(name, "two")
	s.bob.gets(name, "two")
	first := s.alice.contend(name).enters()
	second := s.bob.queue(name)
	third := s.bob.contend(name)
	third.await(&third.stderr, "waiting")
	if second.isIn() || third.isIn() {
		s.t.Fatal("two holders overlap")
	}
	first.leaves()
	if second.follows(first); third.isIn() {
		s.t.Fatal("two holders overlap")
	}
	second.leaves()
	third.follows(second).leaves()
}

func TestEachLiarIsConvicted(t *testing.T) {
	t.Parallel()
	for kind, c := range map[string]struct{ liar, says string }{
		"wrong-number": {"n1", "wrong lock number"},
		"stale-data":   {"n2", "served stale data"},
		"double-grant": {"n3", "one lock to two holders"},
		"false-busy":   {"n4", "falsely claimed"},
		"deny-grant":   {"n2", "kept two journals"},
		"reorder":      {"n4", "reordered its queue"},
		"bad-share":    {"n3", "false key share"},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := up(t, "--cheat", c.liar+"="+kind)
			// Whether a command hears the liar among the first three is up to chance.
			round := 0
			eventually(t, "there is a verdict", func() bool {
				round++
				s.provoke(round)
				return len(s.alice.verdicts()) > 0
			})
			dir := t.TempDir()
			if got := s.alice.verdicts("--save", dir); len(got) != 1 || got[0].Node != c.liar || got[0].Kind != kind {
				t.Fatalf("got %v, want only %s convicted of %s", got, c.liar, kind)
			}
			eventually(t, "status shows it", func() bool {
				return slices.Equal(s.carol.standing().Convictions, []verdict{{Node: c.liar, Kind: kind}})
			})
			s.alice.run("status", "--check").exits(1).says(c.liar + " is convicted")
			s.carol.fails(77, "audit", "verdicts")
			s.ctl("down")

			path := filepath.Join(dir, c.liar+"-"+kind+".verdict")
			file := readFile(t, path)
			v, err := client.VerifyVerdict(file)
			if check(t, err); !strings.Contains(v.Explanation, c.says) {
				t.Errorf("the explanation %q does not say %q", v.Explanation, c.says)
			}
			var slowest time.Duration
			for _, node := range s.nodes() {
				if info, err := os.Stat(filepath.Join(s.Home(node), "node", "verdicts", filepath.Base(path))); err == nil {
					slowest = max(slowest, info.ModTime().Sub(v.Time))
				}
			}
			t.Logf("%d bytes, on the nodes %v after the lie: %s", len(file), slowest.Round(time.Millisecond), v.Explanation)
			for i := 0; i < len(file); i += 1 + len(file)/500 {
				file[i] ^= 1 << (i % 8)
				if _, err := client.VerifyVerdict(file); !errors.Is(err, client.ErrCorrupt) {
					t.Errorf("with byte %d of %d changed: %v", i, len(file), err)
				}
				file[i] ^= 1 << (i % 8)
			}

			outsider := at(t, t.TempDir())
			if out := outsider.ok("verify", path).stdout; !strings.Contains(out, v.Explanation) {
				t.Errorf("verify prints %q", out)
			}
			file[len(file)-1]++
			check(t, os.WriteFile(path, file, 0o600))
			outsider.fails(65, "verify", path)
		})
	}
}

func TestSilenceAndAnInflatedClockOnlyRaiseSuspicion(t *testing.T) {
	t.Parallel()
	for kind, reason := range map[string]string{"silent": "slow to answer", "inflate-clock": "far ahead"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := up(t, "--cheat", "n4="+kind)
			round := 0
			eventually(t, "n4 is suspected", func() bool {
				round++
				s.provoke(round)
				for _, doubt := range s.alice.standing().Suspicions {
					if doubt.Node == "n4" && strings.Contains(doubt.Reason, reason) {
						return true
					}
				}
				return false
			})
			if fence := s.alice.contend("doc1").enters().fence(); fence > 1<<20 {
				t.Errorf("the fence has risen to %d", fence)
			}
			if got := s.alice.verdicts(); len(got) != 0 {
				t.Errorf("got the verdicts %v", got)
			}
			s.alice.ok("status", "--check")
		})
	}
}

func TestCrashesConvictNobodyAndTheAuditGoesOn(t *testing.T) {
	t.Parallel()
	s := up(t)
	c := s.client("alice")
	// Enough for several signed states in each journal.
	load := func() {
		for i := range 600 {
			hold, err := c.Lock(t.Context(), fmt.Sprint("name", i%7), client.Lease(time.Second))
			check(t, err)
			check(t, hold.Release(t.Context()))
		}
	}
	for round, node := range s.nodes() {
		load()
		holder := s.bob.contend("kept", "--durable").enters()
		s.ctl("kill", node)
		s.provoke(round)
		s.ctl("start", node)
		holder.leaves()
	}
	s.alice.audit("--name", "kept") // waits for the journals
	for _, doubt := range s.alice.standing().Suspicions {
		if !strings.Contains(doubt.Reason, "slow to answer") {
			t.Errorf("%s is suspected: %s", doubt.Node, doubt.Reason)
		}
	}
	if got := s.alice.verdicts(); len(got) != 0 {
		t.Fatalf("got the verdicts %v", got)
	}

	s.ctl("up", "--cheat", "n4=wrong-number")
	load()
	eventually(t, "n4 is convicted", func() bool { return len(s.alice.verdicts()) == 1 })
	s.ctl("down")
	s.ctl("up", "--cheat", "n4=none")
	if got := s.alice.verdicts(); len(got) != 1 || got[0].Node != "n4" {
		t.Errorf("after a restart, the verdicts are %v", got)
	}
}
