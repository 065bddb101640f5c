package e2e

import (
	"bytes"
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/quorum"
)

// traces returns the files under the folders that hold the start of a capsule, or the end of its body.
func traces(t *testing.T, sealed history.Sealed, dirs ...string) (paths []string) {
	t.Helper()
	for _, dir := range dirs {
		check(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
			var data []byte
			if err == nil && d.Type().IsRegular() {
				data, err = os.ReadFile(path)
			}
			if bytes.Contains(data, sealed.Capsule.Bytes()[:32]) || bytes.Contains(data, sealed.Body[len(sealed.Body)-32:]) {
				paths = append(paths, path)
			}
			if os.IsNotExist(err) {
				return nil // the node has just removed it
			}
			return err
		}))
	}
	return paths
}

func (s *swarm) blobs(node string) string { return filepath.Join(s.Home(node), "node", "blobs") }

// everywhere writes a version, and returns its ciphertext once each of the nodes has it.
func (s *swarm) everywhere(name, value string, nodes ...string) history.Sealed {
	s.t.Helper()
	number := decode[version](s.alice.put(name, value, "--json"))[0].Version
	for _, n := range nodes {
		node := s.talk("alice", quorum.Node(slices.Index(s.nodes(), n)))
		eventually(s.t, n+" has "+name, func() bool {
			mark, _ := node.head(name)
			return mark.GetVersion() == number
		})
	}
	return s.stored(name)
}

// used returns the disk space that a file takes, as du would.
func used(t *testing.T, path string) int64 {
	t.Helper()
	var stat syscall.Stat_t
	check(t, syscall.Stat(path, &stat))
	return stat.Blocks * 512
}

// kept returns a letter for each version: k if it is kept, p if it is purged, and d for a deletion.
func (a actor) kept(name string) (letters string) {
	a.t.Helper()
	for _, v := range decode[struct{ Purged, Deleted bool }](a.ok("history", name, "--json")) {
		switch {
		case v.Purged:
			letters += "p"
		case v.Deleted:
			letters += "d"
		default:
			letters += "k"
		}
	}
	return letters
}

func TestPurgeLeavesNoByteOnAnyNodeEvenOneThatWasAway(t *testing.T) {
	t.Parallel()
	s := up(t)
	all := s.nodes()
	bulky := strings.Repeat(rand.Text(), 30000)
	first := s.everywhere("secret", bulky, all...)
	neighbour := s.everywhere("neighbour", "stays", all...)
	if found := traces(t, first, s.homes()...); len(found) != len(all) {
		t.Fatalf("before the purge, the search finds the capsule in %v", found)
	}
	s.alice.put("large", strings.Repeat(bulky, 4))
	awaitFragments(t, 1, s.homes()...)
	eventually(t, "n4 has the record", func() bool {
		mark, _ := s.talk("alice", 3).head("large")
		return mark.GetVersion() == 1
	})
	s.ctl("kill", "n4")
	s.alice.ok("purge", "large")
	s.bob.fails(66, "get", "large", "--version", "1").says("purged")
	if left, _ := fragments(t, s.homes()[:3]...); len(left) > 0 {
		t.Errorf("these fragments are left: %v", left)
	}
	missed := s.everywhere("secret", "two", all[:3]...)
	last := s.everywhere("secret", "three", all[:3]...)

	s.admin.ok("grant", "carol", "read", "*")
	s.carol.fails(77, "purge", "secret")
	s.alice.fails(66, "purge", "absent")
	s.alice.fails(2, "purge", "secret", "--before", "4").says("last version", "nothing was purged")
	s.alice.fails(2, "purge", "secret", "--before", "0")
	s.alice.ok("purge", "secret", "--before", "3", "--json").says("n4").prints(`{"name":"secret","before":3,"unconfirmed":["n4"]}` + "\n")
	if found := slices.Concat(traces(t, first, s.homes()[:3]...), traces(t, missed, s.homes()[:3]...)); len(found) > 0 {
		t.Errorf("the purged versions are still in %v", found)
	}
	if space := used(t, s.blobs("n1")); runtime.GOOS == "linux" && space > 32<<10 {
		t.Errorf("n1's bodies still take %d bytes", space)
	}
	s.bob.gets("secret", "three")
	s.bob.fails(66, "get", "secret", "--version", "1").says("version 1", "purged").prints("")
	s.bob.fails(66, "get", "secret", "--version", "2", "--no-lock").says("purged")

	s.alice.ok("purge", "secret").says("not confirmed by n4")
	s.ctl("start", "n4")
	s.bob.fails(66, "get", "secret")
	s.bob.fails(66, "get", "secret", "--version", "1").says("purged")
	eventually(t, "n4 has erased its copy unasked", func() bool { return len(traces(t, first, s.blobs("n4"))) == 0 })
	awaitFragments(t, 0, s.Home("n4"))
	s.alice.ok("purge", "secret", "--json").prints(`{"name":"secret","before":5,"unconfirmed":[]}` + "\n")
	for n := range s.roster().Quorums().All().Nodes() {
		bob := s.talk("bob", n)
		for i, sealed := range []history.Sealed{first, missed, last} {
			if a := bob.ask(shareOf("secret", sealed.Capsule.Bytes())); a.hasShare() {
				t.Errorf("n%d gives a share for the capsule of version %d", n+1, i+1)
			}
		}
		if !bob.ask(shareOf("neighbour", neighbour.Capsule.Bytes())).hasShare() {
			t.Errorf("n%d gives no share for a capsule that was not purged", n+1)
		}
	}

	eventually(t, "only the neighbour counts against a quota", func() bool {
		nodes := decode[struct{ Nodes []struct{ Stored uint64 } }](s.alice.ok("status", "--json"))[0].Nodes
		return !slices.ContainsFunc(nodes, func(n struct{ Stored uint64 }) bool {
			return n.Stored != history.Charge("neighbour", uint64(len("stays")))
		})
	})

	s.alice.put("secret", "anew", "--if-version", "0")
	s.bob.gets("secret", "anew")
	s.bob.gets("neighbour", "stays")
	if got := s.bob.kept("secret"); got != "pppdk" || !strings.Contains(s.bob.ok("history", "secret").stdout, "purged") {
		t.Errorf("the history shows %s", got)
	}
	s.admin.audits([]string{
		"carol purge secret v0 denied", "alice purge secret v0 unchanged", "alice purge secret v2 ok", "alice purge secret v4 ok", "alice purge secret v4 ok",
	}, "--op", "purge", "--name", "secret")
	if verdicts := s.admin.verdicts(); len(verdicts) > 0 {
		t.Errorf("honest nodes are convicted: %v", verdicts)
	}
	s.ctl("down")
	for i, sealed := range []history.Sealed{first, missed, last} {
		if found := traces(t, sealed, s.Dir); len(found) > 0 {
			t.Errorf("version %d is still in %v", i+1, found)
		}
	}
}

func TestPurgeErasesAVerdictThatQuotesTheCapsule(t *testing.T) {
	t.Parallel()
	s := up(t, "--cheat", "n2=bad-share")
	sealed := s.everywhere("secret", "swordfish", s.nodes()...)
	eventually(t, "n1 keeps a verdict with the capsule", func() bool {
		s.bob.gets("secret", "swordfish")
		return len(traces(t, sealed, filepath.Join(s.Home("n1"), "node", "verdicts"))) > 0
	})
	s.alice.ok("purge", "secret")
	s.ctl("down")
	if found := traces(t, sealed, s.homes()...); len(found) > 0 {
		t.Errorf("the capsule is still in %v", found)
	}
}

func TestRetentionAndPurgesCarryOverToANewMember(t *testing.T) {
	t.Parallel()
	s := up(t)
	old := s.everywhere("logs/old", "one", s.nodes()...)
	alice := s.client("alice")
	write := func(name string, count int) {
		for i := range count {
			_, err := alice.Put(t.Context(), name, []byte(strconv.Itoa(i)))
			check(t, err)
		}
	}
	write("logs/old", 3)
	s.alice.fails(77, "retention", "set", "logs/", "--keep", "2")
	s.admin.fails(2, "retention", "set", "logs/")
	s.admin.fails(66, "retention", "rm", "logs/")
	s.admin.ok("retention", "set", "logs/vital/", "--keep", "3")
	s.admin.ok("retention", "set", "logs/busy", "--keep", "1")
	s.admin.ok("retention", "set", "logs/", "--keep", "2")
	s.bob.ok("retention", "ls", "--json").prints(`{"scope":"logs/","keep":2}` + "\n" + `{"scope":"logs/busy","keep":1}` + "\n" + `{"scope":"logs/vital/","keep":3}` + "\n")
	write("logs/vital/a", 4)
	write("other", 4)
	eventually(t, "the rule has reached what was there before it", func() bool {
		return !slices.ContainsFunc(s.nodes(), func(n string) bool { return len(traces(t, old, s.blobs(n))) > 0 })
	})

	// More versions than a node erases at once, of which n4 keeps the first while it is away.
	gone := s.everywhere("gone", "swordfish", s.nodes()...)
	s.ctl("kill", "n4")
	hold, err := alice.Lock(t.Context(), "gone")
	check(t, err)
	for range 510 {
		_, err := hold.Put(t.Context(), nil)
		check(t, err)
	}
	check(t, hold.Release(t.Context()))
	s.alice.ok("purge", "gone")
	s.ctl("start", "n4")

	// Versions expire while the newcomer copies them, and while they are read.
	body := bytes.Repeat([]byte("x"), 40<<10)
	stop, failed := make(chan struct{}), make(chan error, 2)
	repeat := func(f func() error) {
		for {
			select {
			case <-stop:
				failed <- nil
				return
			default:
				if err := f(); err != nil {
					failed <- err
					return
				}
			}
		}
	}
	put := func() (err error) { _, err = alice.Put(t.Context(), "logs/busy", body); return err }
	check(t, put())
	go repeat(put)
	go repeat(func() (err error) { _, err = alice.Get(t.Context(), "logs/busy", client.NoLock()); return err })
	d, member := s.newcomer("n5")
	s.admin.ok("member", "replace", "n3", member)
	close(stop)
	check(t, <-failed)
	check(t, <-failed)

	s.ctl("kill", "n1")
	for name, want := range map[string]string{"logs/old": "ppkk", "logs/vital/a": "pkkk", "other": "kkkk", "gone": strings.Repeat("p", 511) + "d"} {
		if got := s.bob.kept(name); got != want {
			t.Errorf("the history of %s shows %s, want %s", name, got, want)
		}
	}
	s.bob.gets("logs/old", "1", "--version", "3")
	s.bob.fails(66, "get", "logs/old", "--version", "2").says("purged")
	if found := slices.Concat(traces(t, gone, d.home, s.Home("n4")), traces(t, old, d.home)); len(found) > 0 {
		t.Errorf("purged versions are in %v", found)
	}
	s.admin.ok("retention", "rm", "logs/")
	write("logs/old", 1)
	if got := s.bob.kept("logs/old"); got != "ppkkk" {
		t.Errorf("without the rule, the history shows %s", got)
	}
}
