package e2e

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func TestSwarmOfOneWorksAndWarnsOfItself(t *testing.T) {
	t.Parallel()
	s := up(t, "--nodes", "1")
	s.doEverything("alone")
	if status := s.alice.status(); status.Quorum != 1 || status.Liars != 0 || len(status.Nodes) != 1 {
		t.Errorf("the status is %+v", status)
	}
	s.alice.run("status", "--check").exits(1).says("one node holds the whole swarm key")
}

func TestSwarmOfSevenSurvivesTwoLossesAndNotThree(t *testing.T) {
	t.Parallel()
	s := up(t, "--nodes", "7")
	if status := s.alice.status(); status.Quorum != 5 || status.Liars != 2 || len(status.Nodes) != 7 {
		t.Errorf("the status is %+v", status)
	}
	s.doEverything("whole")
	s.ctl("kill", "n1")
	s.ctl("pause", "n6")
	s.doEverything("five")
	s.ctl("kill", "n7")
	s.alice.fails(69, "get", "doc", "--timeout", "2s").says("5 of the 7", "n1 (", "n6 (", "n7 (")
}

func TestStatusDescribesAHealthySwarm(t *testing.T) {
	t.Parallel()
	s := up(t)
	var healthy result
	eventually(t, "the check passes", func() bool {
		healthy = s.carol.run("status", "--check", "--json")
		return healthy.code == 0
	})
	status := decode[status](healthy)[0]
	if status.User != "carol" || status.Quorum != 3 || status.Liars != 1 || status.Up != 4 || len(status.Warnings) != 0 {
		t.Errorf("the status is %+v", status)
	}
	for i, n := range status.Nodes {
		if n.Name != "n"+strconv.Itoa(i+1) || !n.Up || n.Owner != (i < 3) || n.Leader && !n.Owner {
			t.Errorf("node %d is %+v", i+1, n)
		}
	}
	s.carol.ok("invite", "--json").prints(`{"token":"` + s.admin.line("invite") + `"}` + "\n")
}

func TestDownStopsCleanlyAndUpResumesWithTheSameData(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.put("doc", "one")
	s.admin.ok("grant", "carol", "read", "doc")
	pid := s.pid("n1")
	if s.ctl("up"); s.pid("n1") != pid {
		t.Error("up restarted a node that was running")
	}
	s.ctl("pause", "n3")
	s.ctl("down")
	for _, n := range s.nodes() {
		if log := string(readFile(t, s.LogPath(n))); s.pid(n) != 0 || !strings.HasSuffix(log, "msg=stopped\n") {
			t.Errorf("%s did not stop cleanly:\n%s", n, log)
		}
	}
	s.ctl("down")
	testnetCommand(t).fails(1, "pause", s.Dir, "n1").says("not running")
	testnetCommand(t).fails(2, "up", s.Dir, "--nodes", "7").says("has 4 nodes")
	testnetCommand(t).fails(2, "kill", s.Dir, "n5").says("n1 to n4")

	s.ctl("up")
	s.carol.gets("doc", "one")
	s.bob.put("doc", "two", "--if-version", "1")
	if versions := s.bob.history("doc"); versions[1].Fence <= versions[0].Fence {
		t.Errorf("the fences went back: %+v", versions)
	}
	s.alice.audits([]string{"alice write doc v1 ok", "admin grant doc v0 ok", "carol read doc v1 ok", "bob write doc v2 ok", "bob history doc v0 ok"}, "--name", "doc")
}

func TestTestnetRefusesABadShapeAndLeavesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for flags, advice := range map[string]string{
		"--nodes 0": "at least one", "--nodes 65": "at most 64", "--nodes 2 --owners 3": "no more owners",
		"--cheat n2": "NODE=KIND", "--cheat n2=fib": "bad-share", "--cheat n9=bad-share": "n1 to n4",
	} {
		testnetCommand(t).fails(2, append([]string{"up", dir}, strings.Fields(flags)...)...).says(advice)
	}
	testnetCommand(t).fails(66, "down", dir).says("no testnet")
	if left, _ := os.ReadDir(dir); len(left) != 0 {
		t.Errorf("the folder holds %v", left)
	}
	check(t, os.Mkdir(filepath.Join(dir, "alice"), 0o700))
	testnetCommand(t).fails(2, "up", dir).says("in the way")
}
