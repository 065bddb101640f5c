package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// smallDisks is a swarm whose nodes each have their data on a file system of their own.
type smallDisks struct {
	*swarm
	root string // the nodes' view of all files
}

// onSmallDisks starts the nodes again in a user and mount namespace, which takes no
// privileges. Their logs stay outside the small disks.
func onSmallDisks(s *swarm) smallDisks {
	s.t.Helper()
	const script = `set -e
		for data in "$2"/n*/node; do
			mv "$data" "$data.old"; mkdir "$data"
			mount -t tmpfs -o size=176m,mode=700 disk "$data"
			cp -Rp "$data.old"/. "$data"
		done
		"$1" up "$2" >&2`
	s.ctl("down")
	cmd := exec.Command("sh", "-c", script, "sh", filepath.Join(bin, "quorate-testnet"), s.Dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		s.t.Fatalf("start the nodes in a user namespace, which this system must allow: %v\n%s", err, out)
	}
	return smallDisks{s, fmt.Sprintf("/proc/%d/root", s.pid("n1"))}
}

func (d smallDisks) filler(node string) string {
	return filepath.Join(d.root, d.Home(node), "node", "filler")
}

// fill takes the last byte of a node's disk, as another program might.
func (d smallDisks) fill(node string) {
	d.t.Helper()
	f, err := os.OpenFile(d.filler(node), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	check(d.t, err)
	for block := make([]byte, 1<<20); err == nil; {
		_, err = f.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatal(err)
	}
	check(d.t, f.Close())
}

// reportsFull waits until status says so of just those nodes.
func (d smallDisks) reportsFull(want ...string) {
	d.t.Helper()
	eventually(d.t, fmt.Sprint("status shows a full disk on ", want), func() bool {
		var full []string
		report := decode[struct {
			Up    int
			Nodes []struct{ Name, Problem string }
		}](d.admin.run("status", "--json"))[0]
		for _, n := range report.Nodes {
			if strings.Contains(n.Problem, "disk is full") {
				full = append(full, n.Name)
			}
		}
		return slices.Equal(full, slices.Sorted(slices.Values(want))) && report.Up == len(report.Nodes)-len(want)
	})
}

func TestFullDisksStopServiceUntilTheyAreFreed(t *testing.T) {
	t.Parallel()
	s := onSmallDisks(up(t))
	pids := map[string]int{}
	for _, n := range s.nodes() {
		pids[n] = s.pid(n)
	}
	large := strings.Repeat("swordfish", 20000)
	s.alice.put("doc", "one")

	first := s.leader()
	s.fill(first)
	s.alice.put("doc", large)
	s.bob.gets("doc", large)
	s.reportsFull(first)
	s.admin.ok("grant", "carol", "read", "doc") // the other owners go on

	full := append(slices.DeleteFunc([]string{"n1", "n2", "n3"}, func(n string) bool { return n == first }), first)
	s.fill(full[0])
	s.fill(full[1])
	s.carol.fails(69, "get", "doc").says("disk is full")
	s.reportsFull(full...)

	for _, n := range full {
		check(t, os.Remove(s.filler(n)))
	}
	s.reportsFull()
	s.bob.gets("doc", large)
	s.alice.put("doc", "three")
	s.admin.ok("revoke", "carol")
	s.admin.audits([]string{"bob read doc v2 ok", "bob read doc v2 ok"}, "--user", "bob")
	if got := s.admin.audit("--user", "carol"); len(got) != 1 || !slices.Contains(got[0].Nodes, "n4") {
		t.Errorf("the log has %+v, want the read for which n4 gave carol its share", got)
	}
	for n, pid := range pids {
		if s.pid(n) != pid {
			t.Errorf("%s did not survive", n)
		}
	}
}
