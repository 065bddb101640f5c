package e2e

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/wire"
)

func (s *swarm) recoveryFile() string { return filepath.Join(s.Dir, "recovery.key") }

// destroy kills nodes, and removes all that they had.
func (s *swarm) destroy(nodes ...string) {
	s.t.Helper()
	for _, n := range nodes {
		s.ctl("kill", n)
		check(s.t, os.RemoveAll(filepath.Join(s.Home(n), "node")))
		check(s.t, os.Remove(filepath.Join(s.Home(n), "identity.key")))
	}
}

// survivor returns the argument that names a node of the testnet.
func (s *swarm) survivor(name string) string {
	return name + "=" + strings.TrimSpace(string(readFile(s.t, s.Home(name), "node", "address")))
}

func (a actor) fence(name string) uint64 {
	a.t.Helper()
	fence, err := strconv.ParseUint(a.line("lock", name, "--", "sh", "-c", "echo $QUORATE_FENCE"), 10, 64)
	check(a.t, err)
	return fence
}

// recovered returns the content of each version in a recovery's folder, by name and number.
func recovered(t *testing.T, dir string) map[string][]byte {
	t.Helper()
	versions := map[string][]byte{}
	for line := range bytes.Lines(readFile(t, dir, ".quorate", "index.jsonl")) {
		var v struct {
			Name, Path string
			Version    int
		}
		if check(t, json.Unmarshal(line, &v)); v.Path != "" {
			versions[fmt.Sprint(v.Name, " ", v.Version)] = readFile(t, dir, v.Path)
		}
	}
	return versions
}

func TestAllNodesAreDestroyedAndEveryByteComesBack(t *testing.T) {
	t.Parallel()
	s := up(t, "--cheat", "n4=stale-data")
	dir := t.TempDir()
	file, plain := filepath.Join(dir, "monday.backup"), filepath.Join(dir, "plain")
	want := map[string][]byte{
		"doc 1": []byte("first"), "doc 2": []byte("second"), "doc/inner 1": []byte("collides"), "empty 1": {}, "gone 1": []byte("was here"),
		"large 1": noise(1, 3<<20+17), "large 2": noise(2, 9<<20), "leaked 1": noise(3, 2<<20), "leaked 2": []byte("rotated"),
	}
	alice := s.client("alice")
	for _, key := range slices.Sorted(maps.Keys(want)) {
		_, err := alice.Put(t.Context(), strings.Fields(key)[0], want[key])
		check(t, err)
	}
	s.alice.ok("rm", "gone")
	s.alice.ok("purge", "leaked", "--before", "2")
	delete(want, "leaked 1")
	s.alice.ok("lock", "job", "--once", "monday", "--", "true")
	module := filepath.Join(dir, "empty.wasm")
	check(t, os.WriteFile(module, []byte("\x00asm\x01\x00\x00\x00\x01\x04\x01\x60\x00\x00\x03\x02\x01\x00\x07\x0a\x01\x06_start\x00\x00\x0a\x04\x01\x02\x00\x0b"), 0o600))
	s.admin.ok("fn", "add", "idle", "--wasm", module, "--providers", "all")

	var acknowledged atomic.Int64
	stop, stopped := make(chan struct{}), make(chan error)
	go func() {
		for i := int64(1); ; i++ {
			select {
			case <-stop:
				stopped <- nil
				return
			case <-time.After(10 * time.Millisecond):
			}
			if _, err := alice.Put(t.Context(), "counter", fmt.Append(nil, i)); err != nil {
				<-stop
				stopped <- err
				return
			}
			acknowledged.Store(i)
		}
	}()
	eventually(t, "the writer is under way", func() bool { return acknowledged.Load() > 20 })
	s.alice.fails(77, "backup", file).says("admin")
	before := acknowledged.Load()
	s.admin.ok("backup", file)
	close(stop)
	check(t, <-stopped)
	s.admin.fails(2, "backup", file).says("never replaces")
	if lines := s.admin.audit("--op", "backup"); len(lines) != 1 || lines[0].User != "admin" || len(lines[0].Nodes) < 3 {
		t.Errorf("the audit log has %v", lines)
	}

	// Bob has seen a later roster, version and checkpoint than the backup has.
	s.admin.ok("grant", "carol", "read", "doc")
	s.admin.ok("grant", "carol", "read", "large")
	s.bob.put("doc", "lost")
	s.bob.ok("audit", "checkpoint")
	fence, token := s.bob.fence("job"), s.admin.line("invite")
	s.destroy(s.nodes()...)
	check(t, os.RemoveAll(s.Home("admin")))

	nobody := at(t, filepath.Join(dir, "nobody"))
	nobody.ok("backup", "--verify", file)
	damaged := readFile(t, file)
	damaged[len(damaged)/2]++
	check(t, os.WriteFile(file+".damaged", damaged, 0o600))
	nobody.fails(65, "backup", "--verify", file+".damaged")
	nobody.fails(65, "recover", file+".damaged", "--recovery", s.recoveryFile(), "-o", plain)
	nobody.ok("recover", file, "--recovery", s.recoveryFile(), "-o", plain).says(`"doc/inner"`)
	got := recovered(t, plain)
	for key, content := range want {
		if have, ok := got[key]; !ok || !bytes.Equal(have, content) {
			t.Errorf("%s is recovered with %d bytes that are not the %d which were put", key, len(have), len(content))
		}
	}
	counter := readFile(t, plain, "counter")
	if last, _ := strconv.ParseInt(string(counter), 10, 64); last < before || got["leaked 1"] != nil || !bytes.Equal(readFile(t, plain, "large"), want["large 2"]) {
		t.Errorf("the counter is %s of at least %d, a purged version has %d bytes, or the latest is not at its name", counter, before, len(got["leaked 1"]))
	}
	if modules, _ := filepath.Glob(filepath.Join(plain, ".quorate", "modules", "*")); len(modules) != 1 || !bytes.Equal(readFile(t, modules[0]), readFile(t, module)) {
		t.Errorf("the modules are %q", modules)
	}
	nobody.ok("verify", filepath.Join(plain, ".quorate", "audit.archive"))
	nobody.fails(2, "recover", file, "--recovery", s.recoveryFile(), "-o", plain).says("new or empty")

	var nodes []string
	for i, obeys := range [][]string{{"--admin", s.admin.line("id")}, {"--admin", s.admin.line("id")}, {"--join", token}, {"--join", token}} {
		nodes = append(nodes, fmt.Sprintf("n%d=%s", i+1, runNode(t, t.TempDir(), obeys...).address))
	}
	restore := func(file string, nodes ...string) []string {
		return append([]string{"restore", file, "--recovery", s.recoveryFile(), "--down-for", "1m"}, nodes...)
	}
	s.admin.fails(65, restore(file+".damaged", nodes...)...)
	s.admin.fails(1, restore(file, append(nodes[:3:3], "n4="+runNode(t, t.TempDir(), "--admin", nobody.line("id")).address)...)...).says("another --admin", "nothing was changed")
	token = strings.TrimSpace(s.admin.ok(restore(file, nodes...)...).says("admin reset", `"idle" has lost providers`).stdout)
	s.admin.ok("admin", "reset", "--recovery", s.recoveryFile())

	s.bob.ok("join", token).says("was restored")
	for key, content := range want {
		name, number, _ := strings.Cut(key, " ")
		s.bob.holds(name, content, "--version", number)
	}
	s.bob.gets("doc", "second")
	s.bob.gets("counter", string(counter))
	s.bob.fails(66, "get", "gone")
	s.bob.fails(66, "get", "leaked", "--version", "1").says("purged")
	s.bob.ok("lock", "job", "--once", "monday", "--", "echo", "again").prints("")
	if after := s.bob.fence("job"); after <= fence {
		t.Errorf("fence %d follows %d", after, fence)
	}
	s.bob.put("doc", "third")
	s.bob.put("large", string(want["large 1"]))
	s.bob.holds("large", want["large 1"])
	s.admin.ok("reshare")
	s.bob.gets("doc", "third")
	s.bob.ok("audit", "verify")
	if lines := s.bob.audit("--op", "restore"); len(lines) != 1 || lines[0].User != "(recovery key)" {
		t.Errorf("the audit log has %v", lines)
	}
	archives, _ := filepath.Glob(filepath.Join(s.Home("admin"), "audit-*.archive"))
	s.admin.ok(append([]string{"verify"}, archives...)...)
	s.admin.ok("backup", filepath.Join(dir, "tuesday.backup"))
}

// plant has a stopped node hold a deletion of a name, which a user signed and no quorum stored. Its fence is ahead of the last.
func (s *swarm) plant(node, user, name string, ahead uint64) {
	t, h := s.t, home.At(s.Home(user))
	key, err := h.Identity()
	check(t, err)
	r, err := h.Roster()
	check(t, err)
	db, err := store.Open(filepath.Join(s.Home(node), "node", "store"), slog.New(slog.DiscardHandler))
	check(t, err)
	var o wire.Object
	encoded, err := db.Get([]byte("o" + name))
	check(t, errors.Join(err, o.UnmarshalVT(encoded)))
	record := history.Sign(r.Notary(), key, &wire.Hist{Name: name, Version: o.Head.Version + 1, Prev: o.Head.Hash, Fence: o.Head.Fence + ahead})
	o.Head, o.Committed, o.Copy = record.Mark(), record.Mark(), &wire.Copy{Record: record.Signed}
	o.Purge = &wire.Purge{Before: record.Version + 1, Swept: record.Version + 1}
	copyKey := append(binary.BigEndian.AppendUint64([]byte("v"+name+"\x00"), record.Version), record.Hash[:]...)
	check(t, errors.Join(db.Write(store.Op{Key: []byte("o" + name), Value: wire.Encode(&o)}, store.Op{Key: copyKey, Value: wire.Encode(o.Copy)}), db.Close()))
}

func TestQuorumIsDestroyedAndTheSurvivorsKeepWhatIsNewer(t *testing.T) {
	t.Parallel()
	s := up(t)
	file, large := filepath.Join(t.TempDir(), "monday.backup"), noise(4, 5<<20)
	for _, name := range []string{"doc", "leaked", "target", "bait"} {
		s.alice.put(name, "old")
	}
	s.admin.ok("grant", "carol", "read", "doc")
	s.admin.ok("backup", file)
	restore := func(flags ...string) []string {
		return append([]string{"restore", file, "--recovery", s.recoveryFile()}, flags...)
	}
	_, spare := s.newcomer("spare")
	s.admin.fails(2, restore(spare)...).says("still run", "nothing was changed")

	// With n4 gone, the other three have all that follows.
	s.destroy("n4")
	s.alice.put("doc", "newer")
	s.alice.put("added", string(large))
	s.alice.ok("purge", "leaked")
	adminsRoster := readFile(t, s.Home("admin"), "roster")
	s.admin.ok("revoke", "carol")
	check(t, os.WriteFile(filepath.Join(s.Home("admin"), "roster"), adminsRoster, 0o600))
	running, fence := s.client("bob"), s.alice.fence("job")
	s.ctl("kill", "n2")
	s.plant("n2", "carol", "target", 1)
	s.plant("n2", "alice", "bait", 1<<63) // she may write, and the fence would use up the numbers
	s.ctl("start", "n2")
	oldShare := readFile(t, s.Home("n1"), "node", "share.key")
	holder := s.alice.hold("job", "--ttl", "8s")
	s.destroy("n3")

	missing := s.alice.run("status").exits(69)
	for _, text := range []string{"n3 is missing", "n4 is missing", "2 of 4 nodes answer, and it takes 3", "quorate restore"} {
		if !strings.Contains(missing.stdout+missing.stderr, text) {
			t.Errorf("status does not say %q:\n%s%s", text, missing.stdout, missing.stderr)
		}
	}

	// The first attempt is killed while it waits for the leases, and both its new nodes are lost too.
	admin := s.admin.line("id")
	attempt := func(flags ...string) (args []string, fresh []daemon) {
		fresh = []daemon{runNode(t, t.TempDir(), "--admin", admin), runNode(t, t.TempDir(), "--admin", admin)}
		return restore(append(flags, s.survivor("n1"), s.survivor("n2"), "n3="+fresh[0].address, "n4="+fresh[1].address)...), fresh
	}
	args, fresh := attempt()
	first := s.admin.start(args...)
	first.await(&first.stderr, "stay closed")
	first.signal(syscall.SIGKILL).wait().says(`n2 has a version 2 of "target" that it cannot prove`)
	s.ctl("kill", "n1")
	s.ctl("start", "n1")
	s.carol.fails(69, "get", "doc").says("being restored", "was restored") // her home has no other process that could hear first
	holder.wait().says("lost")
	for _, d := range fresh {
		d.signal(syscall.SIGKILL).wait()
	}
	args, _ = attempt("--down-for", "1m")
	s.admin.ok(args...).says("3 that were newer on the 2 surviving nodes")

	s.alice.gets("doc", "newer")
	s.alice.gets("doc", "old", "--version", "1")
	s.alice.holds("added", large)
	s.alice.fails(66, "get", "leaked", "--version", "1").says("purged")
	s.alice.gets("target", "old")
	s.alice.gets("bait", "old")
	s.carol.fails(77, "get", "doc")
	if after := s.alice.fence("job"); after <= fence+1 {
		t.Errorf("fence %d follows %d and the lost holder's", after, fence)
	}
	if bytes.Equal(oldShare, readFile(t, s.Home("n1"), "node", "share.key")) {
		t.Error("a survivor has its old share")
	}
	_, err := running.Put(t.Context(), "target", []byte("written"))
	check(t, err)
	s.admin.ok("audit", "verify")
	s.ctl("kill", "n1")
	s.alice.gets("target", "written")
	s.alice.holds("added", large)
	s.admin.ok("grant", "carol", "read", "doc")
	s.carol.gets("doc", "newer")
	if status := s.admin.ok("status", "--json").stdout; strings.Contains(status, `"convictions":[{`) {
		t.Errorf("the restore has convicted a node: %s", status)
	}
}

func TestClientsGoBackOnlyForALaterRestore(t *testing.T) {
	t.Parallel()
	s := up(t, "--nodes", "1")
	file, folder, copied := filepath.Join(t.TempDir(), "monday.backup"), filepath.Join(s.Home("n1"), "node"), t.TempDir()
	s.alice.put("doc", "kept")
	s.admin.ok("backup", file)
	adminsRoster, node := readFile(t, s.Home("admin"), "roster"), s.survivor("n1")
	// Each time the node keeps only its identity and its port, and the admin forgets too.
	restore := func() {
		s.ctl("kill", "n1")
		for _, name := range []string{"store", "snapshots", "blobs", "share.key"} {
			check(t, os.RemoveAll(filepath.Join(folder, name)))
		}
		check(t, os.WriteFile(filepath.Join(s.Home("admin"), "roster"), adminsRoster, 0o600))
		s.ctl("start", "n1")
		s.admin.ok("restore", file, "--recovery", s.recoveryFile(), "--down-for", "1m", node)
	}
	for range 2 {
		s.admin.ok("grant", "carol", "read", "doc")
		s.admin.ok("grant", "carol", "read", "other")
		s.alice.put("doc", "lost")
		s.alice.ok("audit", "checkpoint")
		s.ctl("kill", "n1")
		check(t, errors.Join(os.RemoveAll(copied), os.CopyFS(copied, os.DirFS(folder))))
		restore()
		s.alice.gets("doc", "kept").says("was restored")
		s.alice.ok("audit", "verify")
	}
	s.ctl("kill", "n1")
	check(t, errors.Join(os.RemoveAll(folder), os.Rename(copied, folder)))
	s.ctl("start", "n1")
	s.alice.fails(69, "get", "doc").says("before the last restore")
}
