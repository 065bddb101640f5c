package e2e

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestAnyBytesComeBackOnBothSidesOfOneMiB(t *testing.T) {
	t.Parallel()
	s := up(t)
	noise := make([]byte, 1<<20+1)
	rand.Read(noise)
	for name, value := range map[string]string{
		"empty": "", "newline": "\n", "binary": "\x00\xff\r\n\x1b[2J\x00", "minus-one": string(noise[:1<<20-1]), "exactly": string(noise[:1<<20]), "plus-one": string(noise),
	} {
		s.alice.put(name, value)
		s.bob.gets(name, value)
		s.bob.gets(name, value, "--no-lock")
		s.bob.ok("lock", name, "--", "sh", "-c", `quorate get "$0" | quorate put "$0"`, name)
		s.bob.gets(name, value, "--version", "2")
		if size := s.bob.history(name)[0].Size; size != uint64(len(value)) {
			t.Errorf("%s has size %d, want %d", name, size, len(value))
		}
	}
	sparse := saved(t, "")
	check(t, os.Truncate(sparse, 1<<40+1))
	s.alice.fails(2, "put", "too-large", sparse).says("1 TiB", "nothing was written")
	s.bob.fails(66, "get", "too-large")
}

func TestVersionsCountOnThroughADeletion(t *testing.T) {
	t.Parallel()
	s := up(t)
	for _, command := range []string{"get", "rm", "history"} {
		s.alice.fails(66, command, "doc").says(`no object "doc"`)
	}
	start := time.Now().Truncate(time.Microsecond)
	s.alice.put("doc", "one").says("version 1")
	s.bob.put("doc", "second", "--json").prints(`{"name":"doc","version":2}` + "\n")
	s.alice.ok("rm", "doc").says("version 3")
	s.alice.fails(66, "get", "doc").says("deleted in version 3")
	s.alice.fails(66, "get", "doc", "--no-lock")
	s.alice.fails(66, "rm", "doc")
	s.alice.ok("ls").prints("")
	s.bob.put("doc", "")

	s.alice.gets("doc", "")
	s.alice.gets("doc", "one", "--version", "1")
	s.alice.gets("doc", "second", "--version", "2")
	s.alice.fails(66, "get", "doc", "--version", "3")
	s.alice.fails(66, "get", "doc", "--version", "5").says("its last is 4")
	s.alice.fails(2, "get", "doc", "--version", "0")

	var got []string
	last := version{Time: start}
	for _, v := range s.alice.history("doc") {
		if v.Fence <= last.Fence || v.Time.Before(last.Time) || v.Time.After(time.Now()) {
			t.Errorf("%+v follows %+v", v, last)
		}
		got, last = append(got, fmt.Sprintf("%s v%d %s %d %t", v.Name, v.Version, v.User, v.Size, v.Deleted)), v
	}
	if want := []string{"doc v1 alice 3 false", "doc v2 bob 6 false", "doc v3 alice 0 true", "doc v4 bob 0 false"}; !slices.Equal(got, want) {
		t.Errorf("the history is %q, want %q", got, want)
	}
	s.alice.ok("history", "doc").hasRows("VERSION SIZE USER", "1 3 alice", "2 6 bob", "3 deleted alice", "4 0 bob")
}

// hasRows checks how each row of a table begins, whatever its columns' widths.
func (r result) hasRows(want ...string) {
	r.t.Helper()
	if !slices.EqualFunc(slices.Collect(strings.Lines(r.stdout)), want, func(row, start string) bool {
		return strings.HasPrefix(strings.Join(strings.Fields(row), " "), start)
	}) {
		r.t.Errorf("%q printed:\n%swant rows that start with %q", r.command, r.stdout, want)
	}
}

func TestIfVersionWritesOnlyOverThatVersion(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.fails(73, "put", "doc", "--if-version", "1").says("does not exist")
	s.alice.put("doc", "one", "--if-version", "0")
	s.alice.fails(73, "put", "doc", "--if-version", "0").says("at version 1")
	s.alice.fails(73, "put", "doc", "--if-version", "2")
	s.alice.fails(73, "rm", "doc", "--if-version", "2")
	s.alice.gets("doc", "one")
	s.alice.ok("rm", "doc", "--if-version", "1")
	s.alice.put("doc", "three", "--if-version", "0")

	var rivals []*process
	for i := range 6 {
		rivals = append(rivals, s.bob.piping(fmt.Sprint(i)).start("put", "doc", "--if-version", "3"))
	}
	var winners []string
	for i, p := range rivals {
		if r := p.wait(); r.code == 0 {
			winners = append(winners, fmt.Sprint(i))
		} else {
			r.exits(73)
		}
	}
	if len(winners) != 1 {
		t.Fatalf("the writers %v all replaced version 3, want exactly one", winners)
	}
	s.alice.gets("doc", winners[0])
}

func private(t *testing.T, path ...string) {
	t.Helper()
	info, err := os.Stat(filepath.Join(path...))
	check(t, err)
	if info.Mode() != 0o600 {
		t.Errorf("%s has mode %v, want 0600", filepath.Join(path...), info.Mode())
	}
}

func TestFilesAreReadAndArePrivatelyReplaced(t *testing.T) {
	t.Parallel()
	s := up(t)
	dir := t.TempDir()
	in, out, absent := filepath.Join(dir, "in"), filepath.Join(dir, "out"), filepath.Join(dir, "absent")
	check(t, os.WriteFile(in, []byte("swordfish"), 0o644))
	check(t, os.WriteFile(out, []byte("something longer, for all to read"), 0o644))
	s.alice.ok("put", "doc", in)
	s.alice.fails(1, "put", "doc", absent).says(absent)

	s.bob.ok("get", "doc", "-o", out).prints("")
	private(t, out)
	s.carol.fails(77, "get", "doc", "-o", out)
	if got := readFile(t, out); string(got) != "swordfish" {
		t.Errorf("the file holds %q", got)
	}
	s.bob.fails(66, "get", "other", "-o", absent)
	if _, err := os.Stat(absent); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a failed get left a file: %v", err)
	}
	s.bob.fails(1, "get", "doc", "-o", filepath.Join(absent, "out")).says(absent)
	if left, _ := os.ReadDir(dir); len(left) != 2 {
		t.Errorf("the folder holds %v, want only the two files", left)
	}
}

func TestBadNamesAreRefusedAndOddOnesWork(t *testing.T) {
	t.Parallel()
	s := up(t)
	for name, cause := range map[string]string{
		"": "empty", "/a": "slash", "a/": "slash", "a//b": "slash", "a/../b": `".."`, ".": `"."`, "a /b": "space",
		"a\nb": "control", "\x1b[2J": "control", "a\xff": "UTF-8", strings.Repeat("x", 1025): "1024",
	} {
		for _, args := range [][]string{{"put", name}, {"get", name}, {"rm", name}, {"history", name}, {"lock", name, "--", "echo", "in"}} {
			if r := s.alice.fails(2, args...).says(cause); strings.Contains(r.stderr, "\x1b") {
				t.Errorf("%q writes an escape to the terminal", r.command)
			}
		}
	}
	odd := []string{"-dash", "a b/c&d<e>", "caf\u00e9", strings.Repeat("x", 1024), "日本語/🔑"}
	for _, name := range odd {
		s.alice.piping(name).ok("put", "--", name)
		s.bob.ok("get", "--", name).prints(name)
	}
	s.bob.gets("cafe\u0301", "caf\u00e9") // both spellings are one name
	s.bob.ok("ls").prints(strings.Join(odd, "\n") + "\n")
}

func TestListingSpansPages(t *testing.T) {
	t.Parallel()
	s := up(t)
	alice := s.client("alice")
	names := make([]string, 1100)
	var writers sync.WaitGroup
	for w := range 20 {
		writers.Go(func() {
			for i := w; i < len(names); i += 20 {
				names[i] = fmt.Sprintf("many/%04d", i)
				if _, err := alice.Put(t.Context(), names[i], []byte("abc")); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	s.alice.put("few/a", "a")
	s.alice.put("other", "b")
	s.alice.ok("rm", names[500])
	names = slices.Delete(names, 500, 501)
	many := strings.Join(names, "\n") + "\n"

	s.bob.ok("ls").prints("few/a\n" + many + "other\n")
	s.bob.ok("ls", "many/109").prints(strings.Join(names[len(names)-10:], "\n") + "\n")
	s.bob.ok("ls", "nothing/").prints("")
	s.bob.ok("ls", "-l", "few/").hasRows("VERSION SIZE USER TIME NAME", "1 1 alice")
	if !slices.EqualFunc(decode[version](s.bob.ok("ls", "many/", "--json")), names, func(v version, name string) bool {
		return v.Name == name && v.Version == 1 && v.Size == 3 && v.User == "alice"
	}) {
		t.Error("the JSON listing is not of the objects that were written")
	}
	s.admin.ok("grant", "carol", "read", "many/")
	s.admin.ok("grant", "carol", "read", "many/0007")
	s.admin.ok("grant", "carol", "read", "other")
	s.ctl("kill", "n4") // which leaves a quorum whose nodes need not all have everything
	s.carol.ok("ls").prints(many + "other\n")
}

func TestHistorySpansPages(t *testing.T) {
	t.Parallel()
	const count = 520
	s := up(t)
	alice := s.client("alice")
	for i := 1; i <= count; i++ {
		_, err := alice.Put(t.Context(), "doc", fmt.Append(nil, i))
		check(t, err)
	}
	versions := s.bob.history("doc")
	if len(versions) != count {
		t.Fatalf("the history has %d versions, want %d", len(versions), count)
	}
	for i, v := range versions {
		if v.Version != uint64(i+1) || i > 0 && v.Fence <= versions[i-1].Fence {
			t.Fatalf("line %d of the history is %+v", i+1, v)
		}
	}
	for _, number := range []string{"1", "270", "271", "520"} {
		s.bob.gets("doc", number, "--version", number)
	}
}
