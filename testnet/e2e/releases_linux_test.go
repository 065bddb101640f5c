package e2e

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

// releases returns the archives of what each release stored. See make.sh beside them.
func releases(t *testing.T) []string {
	t.Helper()
	paths, _ := filepath.Glob("testdata/releases/*.tar.zst")
	if len(paths) == 0 {
		t.Fatal("there is no stored release")
	}
	return paths
}

// stored is an unpacked release. It has a network of its own, in which its nodes' ports are free.
type stored struct {
	*swarm
	host *host
}

var storedNodes = []string{"n1", "n2", "n3", "n5"}

func unpack(t *testing.T, archive string) stored {
	t.Helper()
	s := stored{&swarm{t: t}, newInternet(t).core}
	s.host.sh("ip link set lo up")
	s.Dir = t.TempDir()
	s.admin, s.alice, s.bob, s.carol = s.as("admin"), s.as("alice"), s.as("bob"), s.as("carol")
	plain, err := zstd.NewReader(bytes.NewReader(readFile(t, archive)), zstd.WithDecoderConcurrency(1))
	check(t, err)
	defer plain.Close()
	for files := tar.NewReader(plain); ; {
		h, err := files.Next()
		if errors.Is(err, io.EOF) {
			return s
		}
		if check(t, err); h.Typeflag == tar.TypeDir {
			check(t, os.Mkdir(s.path(h.Name), 0o700))
			continue
		}
		content := make([]byte, h.Size)
		_, err = io.ReadFull(files, content)
		// The logs of a store that was not closed are mostly zeros.
		check(t, errors.Join(err, os.WriteFile(s.path(h.Name), bytes.TrimRight(content, "\x00"), 0o600), os.Truncate(s.path(h.Name), h.Size)))
	}
}

func (s stored) path(name string) string { return filepath.Join(s.Dir, name) }

func (s stored) text(name string) string {
	s.t.Helper()
	return string(readFile(s.t, s.path(name)))
}

func (s stored) as(home string) actor {
	a := at(s.t, s.path(home))
	a.under = []string{"nsenter", "--target", s.host.pid, "--user", "--preserve-credentials", "--net"}
	return a
}

func (s stored) run(node string, flags ...string) daemon {
	s.t.Helper()
	return s.as(node).serve(s.path(node), flags...)
}

func (s stored) runAll() map[string]daemon {
	s.t.Helper()
	nodes := map[string]daemon{}
	for _, name := range storedNodes {
		nodes[name] = s.run(name)
	}
	s.leader()
	return nodes
}

// objects returns the content of each version that was backed up, by name and number.
func (s stored) objects() map[string][]byte {
	s.t.Helper()
	files, err := os.ReadDir(s.path("want/objects"))
	check(s.t, err)
	versions := map[string][]byte{}
	for _, f := range files {
		versions[strings.ReplaceAll(f.Name(), "+", "/")] = readFile(s.t, s.path("want/objects"), f.Name())
	}
	return versions
}

// reports checks that an output has the lines of JSON that the release printed. It may have gained fields.
func (s stored) reports(file string, got ...map[string]any) {
	s.t.Helper()
	var want []map[string]any
	for line := range strings.Lines(s.text("want/" + file + ".jsonl")) {
		want = append(want, nil)
		check(s.t, json.Unmarshal([]byte(line), &want[len(want)-1]))
	}
	if len(want) == 0 || !slices.EqualFunc(got, want, func(got, want map[string]any) bool {
		maps.DeleteFunc(got, func(field string, _ any) bool { _, had := want[field]; return !had })
		return reflect.DeepEqual(got, want)
	}) {
		s.t.Errorf("%s is\n%v\nand was\n%v", file, got, want)
	}
}

func (a actor) rows(args ...string) []map[string]any {
	a.t.Helper()
	return decode[map[string]any](a.ok(append(args, "--json")...))
}

// hasWhatWasBackedUp reads all that a swarm keeps through a restore.
func (s stored) hasWhatWasBackedUp() {
	s.t.Helper()
	for key, content := range s.objects() {
		name, number, _ := strings.Cut(key, " ")
		s.bob.holds(name, content, "--version", number, "--timeout", "1m")
	}
	s.bob.gets("prod/doc", "second", "--timeout", "1m")
	s.bob.ok("ls").shows("empty\nlarge\n", "leaked\nprod/doc\n")
	s.bob.fails(66, "get", "gone")
	s.bob.fails(66, "get", "leaked", "--version", "1").says("purged")
	var versions []map[string]any
	for _, name := range []string{"prod/doc", "empty", "gone", "leaked", "large"} {
		versions = append(versions, s.bob.rows("history", name)...)
	}
	s.reports("history", versions...)
	s.bob.ok("lock", "job", "--once", "monday", "--", "echo", "again").prints("")
	for _, list := range []string{"user", "retention", "topic"} {
		s.reports(list, s.admin.rows(list, "ls")...)
	}
}

// goesOn checks that new work follows on the old.
func (s stored) goesOn() {
	s.t.Helper()
	for _, name := range []string{"job", "deploy"} {
		old, err := strconv.ParseUint(strings.TrimSpace(s.text("want/"+name+".fence")), 10, 64)
		if check(s.t, err); s.bob.fence(name) <= old {
			s.t.Errorf("the fence of %s is not above %d", name, old)
		}
	}
	s.alice.put("prod/doc", "third", "--if-version", "2")
	s.bob.gets("prod/doc", "third")
	if h := s.bob.history("prod/doc"); len(h) != 3 || h[2].Fence <= h[1].Fence {
		s.t.Errorf("the history is %v", h)
	}
	s.bob.piping(strings.Repeat("x", 1<<20)).run("put", "over").says("quota").exits(2)
	s.admin.ok("reshare")
	s.carol.with("QUORATE_PASSPHRASE_FILE="+s.path("files/passphrase")).gets("prod/doc", "first", "--version", "1")
}

func TestEveryReleaseStillOpens(t *testing.T) {
	t.Parallel()
	for _, archive := range releases(t) {
		for name, test := range map[string]func(stored){"folders": resumes, "files": readsFiles, "restore": restores, "age": opensAge} {
			t.Run(filepath.Base(archive)+"/"+name, func(t *testing.T) {
				t.Parallel()
				test(unpack(t, archive))
			})
		}
	}
}

func resumes(s stored) {
	t, nodes := s.t, s.runAll()
	for line := range strings.Lines(s.text("want/fragments.sha256")) {
		sum, path, _ := strings.Cut(strings.TrimSpace(line), "  ")
		eventually(t, path+" is as the release made it", func() bool {
			fragment, _ := os.ReadFile(s.path(path))
			return fmt.Sprintf("%x", sha256.Sum256(fragment)) == sum
		})
	}
	log := s.bob.audit()
	for _, old := range decode[entry](result{t: t, stdout: s.text("want/audit.jsonl")}) {
		if !slices.ContainsFunc(log, func(e entry) bool { return e.String() == old.String() && e.Fence == old.Fence }) {
			t.Errorf("the audit log has lost %v", old)
		}
	}
	for _, list := range []string{"fn", "member", "quota"} {
		s.reports(list, s.admin.rows(list, "ls")...)
	}
	s.reports("attest", s.bob.rows("attest", "double")...)
	if got := s.bob.verdicts(); len(got) != 1 || got[0].Node != "n4" {
		t.Errorf("the verdicts are %v", got)
	}

	// Every quorum now needs the node that was killed, once its quiet period is over.
	nodes["n2"].stop()
	s.hasWhatWasBackedUp()
	s.bob.gets("late", "late")
	s.bob.fails(75, "lock", "deploy", "--try", "--", "true")
	s.bob.ok("locks", "deploy").shows("alice", "durable")
	s.bob.ok("sub", "news", "--from-start", "--where", "kind=test", "--count", "3").prints("one\ntwo\nthree\n")
	s.bob.ok("sub", "news", "--name", "reader", "--count", "2").prints("two\nthree\n")
	s.bob.ok("sub", "news", "-o", s.path("files/events"), "--count", "1")
	if got := s.text("files/events"); got != "one\ntwo\nthree\n" {
		t.Errorf("the subscriber's file has %q", got)
	}
	s.alice.pub("news", "four", "--attr", "kind=new")
	s.bob.ok("sub", "news", "--from-start", "--where", "kind=new", "--count", "1").prints("four\n")
	s.run("n2")

	s.alice.piping("4\n").ok("run", "double", "--format", "jsonl").prints("8\n")
	s.bob.ok("unlock", "--force", "deploy")
	s.goesOn()
	s.bob.ok("audit", "verify", "--since", s.path("files/checkpoint"))
	s.admin.ok("backup", s.path("new.backup")) // which reads every version and module
	s.as("newcomer").ok("join", strings.TrimSpace(s.text("files/token")))
	if got := s.bob.standing().Convictions; slices.ContainsFunc(got, func(v verdict) bool { return v.Node != "n4" }) {
		t.Errorf("the convicted are %v", got)
	}
}

// readsFiles runs no node.
func readsFiles(s stored) {
	s.bob.ok("verify", s.path("files/verdict")).shows("n4 is convicted of wrong-number")
	s.bob.ok("verify", s.path("files/archive")).shows("archive is sound")
	s.bob.ok("verify", s.path("files/proof")).shows("proof is sound")
	s.bob.ok("backup", "--verify", s.path("files/backup"))
	s.bob.ok("recovery", "check", "--recovery", s.recoveryFile())
	s.as("nobody").ok("recover", s.path("files/backup"), "--recovery", s.recoveryFile()+".1", "--recovery", s.recoveryFile()+".3", "-o", s.path("plain"))
	got := recovered(s.t, s.path("plain"))
	maps.DeleteFunc(got, func(key string, _ []byte) bool { return strings.Contains(key, "monday") })
	if !maps.EqualFunc(got, s.objects(), bytes.Equal) {
		s.t.Errorf("%q were recovered, and are not what was stored", slices.Sorted(maps.Keys(got)))
	}
	module := s.text("want/idle.wasm")
	if s.text(fmt.Sprintf("plain/.quorate/modules/%x.wasm", sha256.Sum256([]byte(module)))) != module {
		s.t.Error("another module was recovered")
	}
	s.bob.ok("verify", s.path("plain/.quorate/audit.archive"))
}

func restores(s stored) {
	args := []string{"restore", s.path("files/backup"), "--recovery", s.recoveryFile(), "--down-for", "1m"}
	for _, name := range []string{"a", "b", "c", "d"} {
		args = append(args, name+"="+s.run(name, "--admin", s.admin.line("id")).address)
	}
	token := s.admin.line(args...)
	for _, user := range []actor{s.alice, s.bob, s.carol.with("QUORATE_PASSPHRASE_FILE=" + s.path("files/passphrase"))} {
		user.ok("join", token)
	}
	s.hasWhatWasBackedUp()
	s.goesOn()
	s.bob.ok("audit", "verify")
}

func opensAge(s stored) {
	age := s.alice.using("age")
	s.runAll()
	age.ok("-d", "-j", "quorate", s.path("files/age")).prints("the dump")
	s.alice.ok("age", "recipient", "vault/dump").prints(s.text("files/recipient"))
}
