package backup_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/node/backup"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// made returns a backup, sealed by that user, with one version of each name, whose content is the name.
func made(t testing.TB, signer string, names ...string) ([]byte, *roster.Roster) {
	s := rostertest.New(receipt.Ed25519{}, 1)
	var file bytes.Buffer
	w, err := backup.NewWriter(&file, s.Roster)
	check(t, err)
	author := s.AddUser("writer", roster.Write, "*")
	for _, name := range slices.Sorted(slices.Values(names)) {
		sealed, err := history.Seal(s.Roster, name, []byte(name))
		check(t, err)
		if name == "botched" {
			sealed.Body[len(sealed.Body)-1]++
		}
		h := &wire.Hist{Name: name, Version: 1, Fence: 1, Size: uint64(len(name))}
		h.Body, h.Capsule = sealed.Digests()
		record := history.Sign(s.Roster.Notary(), author, h)
		check(t, w.Object(name, record.Mark()))
		check(t, w.Version(backup.Version{Record: record, Body: sealed.Body}))
	}
	check(t, w.Module(sha256.Sum256([]byte("module")), strings.NewReader("module")))
	check(t, w.Log(strings.NewReader("log")))
	check(t, w.Seal(s.Roster, rostertest.Key(signer), 1))
	return file.Bytes(), s.Roster
}

func read(file []byte) error {
	_, err := backup.Read(bytes.NewReader(file), backup.Visitor{Version: backup.CheckPayload})
	return err
}

func TestEveryChangedMissingOrAddedByteIsFound(t *testing.T) {
	file, _ := made(t, "admin", "doc")
	check(t, read(file))
	refused := func(how string, at int, damaged []byte) {
		if err := read(damaged); !errors.Is(err, fault.ErrCorrupt) {
			t.Fatalf("with byte %d of %d %s: %v", at, len(file), how, err)
		}
	}
	for i := range file {
		changed := slices.Clone(file)
		changed[i] ^= 1 << (i % 8)
		refused("changed", i, changed)
		refused("missing", i, slices.Delete(slices.Clone(file), i, i+1))
		refused("added", i+1, slices.Insert(slices.Clone(file), i+1, 0))
		refused("at the end", i, file[:i])
	}
	for _, signer := range []string{"writer", "stranger", "n1"} {
		forged, _ := made(t, signer, "doc")
		if err := read(forged); !errors.Is(err, fault.ErrCorrupt) || !strings.Contains(err.Error(), "no admin") {
			t.Errorf("a backup by %s gives %v", signer, err)
		}
	}
}

func TestRecoveryLosesNothingToPathsOrToOneBadVersion(t *testing.T) {
	names := []string{"a", "a/b", "c/d", ".quorate", backup.IndexFile, strings.Repeat("long", 100), `..\up`}
	file, r := made(t, "admin", append(names, "botched")...)
	root, err := os.OpenRoot(t.TempDir())
	check(t, err)
	defer func() { check(t, root.Close()) }()
	err = backup.Recover(bytes.NewReader(file), r, threshold.Seed(receipt.Digest("test swarm key")), root, t.Logf)
	if !errors.Is(err, fault.ErrCorrupt) {
		t.Errorf("a version that does not open gives %v", err)
	}
	paths := map[string]string{} // by content
	check(t, fs.WalkDir(root.FS(), ".", func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		if info, err := d.Info(); err != nil || info.Mode() != 0o600 {
			t.Errorf("%s is not private", path)
		}
		content, err := root.ReadFile(path)
		paths[string(content)] = path
		return err
	}))
	index, err := root.ReadFile(backup.IndexFile)
	check(t, err)
	for _, name := range names {
		if paths[name] == "" || !strings.Contains(string(index), strings.ReplaceAll(paths[name], `\`, `\\`)) {
			t.Errorf("%q is lost, or not in the index", name)
		}
	}
	if paths["a"] != "a" || paths["c/d"] != "c/d" || len(paths) != len(names)+3 {
		t.Errorf("the files are %q", slices.Collect(maps.Values(paths)))
	}
}

func FuzzRead(f *testing.F) {
	file, _ := made(f, "admin", "doc")
	f.Add(file)
	f.Fuzz(func(t *testing.T, data []byte) {
		discard := func(r io.Reader) error { _, err := io.Copy(io.Discard, r); return err }
		if _, err := backup.Read(bytes.NewReader(data), backup.Visitor{Version: backup.CheckPayload, Log: discard}); err != nil && !errors.Is(err, fault.ErrCorrupt) {
			t.Fatal(err)
		}
	})
}
