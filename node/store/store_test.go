package store

import (
	"bytes"
	"errors"
	"flag"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// TestMain fixes rapid's seed. Pass -rapid.seed=0 to explore with a random one.
func TestMain(m *testing.M) {
	if dir := os.Getenv(victimEnv); dir != "" {
		writeUntilKilled(dir)
	}
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

var quiet = slog.New(slog.DiscardHandler)

func check(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openStore(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(dir, quiet)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func reopen(t *testing.T, s *Store) *Store {
	t.Helper()
	check(t, s.Close())
	return openStore(t, s.dir.Name())
}

func set(key, value string) Op { return Op{Key: []byte(key), Value: []byte(value)} }

func wantValue(t rapid.TB, s *Store, key, want string) {
	t.Helper()
	if got, err := s.Get([]byte(key)); err != nil || string(got) != want {
		t.Fatalf("%s = %.20q (%d bytes), %v; want %.20q (%d bytes)", key, got, len(got), err, want, len(want))
	}
}

// damage overwrites the start of a large value in the value log of a closed store.
func damage(t *testing.T, dir string, value []byte) {
	t.Helper()
	path := filepath.Join(dir, "000001"+valueExt)
	content, err := os.ReadFile(path)
	check(t, err)
	at := bytes.Index(content, value)
	if at < 0 {
		t.Fatal("the value is not in the value log")
	}
	content[at] ^= 1
	check(t, os.WriteFile(path, content, 0o600))
}

func TestStoreAgreesWithAMap(t *testing.T) {
	s, model := openStore(t, t.TempDir()), map[string]string{}
	keys, prefixes := rapid.StringMatching("[Aa\u00ff]{1,3}"), rapid.StringMatching("[Aa\u00ff]{0,2}")
	rapid.Check(t, func(t *rapid.T) {
		var ops []Op
		for _, key := range rapid.SliceOfN(keys, 0, 6).Draw(t, "keys") {
			size := rapid.SampledFrom([]int{-1, 0, 1, LargeValueSize - 1, LargeValueSize}).Draw(t, "size")
			if size < 0 {
				ops = append(ops, Op{Key: []byte(key), Delete: true})
				delete(model, key)
				continue
			}
			model[key] = strings.Repeat(rapid.StringMatching("[a-z]").Draw(t, "fill"), size)
			ops = append(ops, set(key, model[key]))
		}
		check(t, s.Write(ops...))
		for _, op := range ops {
			clear(op.Key)
			clear(op.Value)
		}

		prefix, from, limit := prefixes.Draw(t, "prefix"), prefixes.Draw(t, "from"), rapid.IntRange(1, 40).Draw(t, "limit")
		want := slices.DeleteFunc(slices.Sorted(maps.Keys(model)), func(key string) bool { return !strings.HasPrefix(key, prefix) || key < from })
		var got []string
		check(t, s.Scan([]byte(prefix), []byte(from), func(key, value []byte) (bool, error) {
			if got = append(got, string(key)); string(value) != model[string(key)] {
				t.Errorf("Scan gives another value for %q", key)
			}
			return len(got) < limit, nil
		}))
		if want = want[:min(limit, len(want))]; !slices.Equal(got, want) {
			t.Fatalf("Scan visits %q, want %q", got, want)
		}
	})
	s = reopen(t, s)
	for key, value := range model {
		wantValue(t, s, key, value)
	}
}

func TestScanSeesNoneOfItsOwnWrites(t *testing.T) {
	s := openStore(t, t.TempDir())
	check(t, s.Write(set("a", "1"), set("c", "3")))
	var seen string
	check(t, s.Scan(nil, nil, func(_, value []byte) (bool, error) {
		seen += string(value)
		return true, s.Write(set("b", "2"), Op{Key: []byte("c"), Delete: true})
	}))
	if seen != "13" {
		t.Errorf("saw %q", seen)
	}
}

func TestRefusedWriteLeavesNothing(t *testing.T) {
	s := openStore(t, t.TempDir())
	for name, bad := range map[string][]Op{
		"an empty key":       {set("", "v")},
		"the format's key":   {{Key: formatKey, Delete: true}},
		"a Raft entry's key": {{Key: entryKey(1)}},
		"a Raft value's key": {{Key: stableKey(nil)}},
		"too large a value":  {{Key: []byte("k"), Value: make([]byte, maxValueSize+1)}},
		"too much at once":   slices.Repeat([]Op{{Key: []byte("k"), Value: make([]byte, 16<<10)}}, 256),
	} {
		if s.Write(append([]Op{set("first", "v")}, bad...)...) == nil {
			t.Errorf("%s: accepted", name)
		}
		if _, err := s.Get([]byte("first")); !errors.Is(err, ErrNotFound) {
			t.Fatalf("%s: the op before it reads as %v", name, err)
		}
	}
}

func TestWriteTakesItsDocumentedLimit(t *testing.T) {
	const count, size = 25_000, 2 << 20 / 25_000
	s, ops := openStore(t, t.TempDir()), make([]Op, count)
	value := strings.Repeat("v", size-3)
	for i := range ops {
		ops[i] = Op{Key: []byte{'k', byte(i >> 8), byte(i)}, Value: []byte(value)}
	}
	check(t, s.Write(ops...))
	wantValue(t, s, string(ops[count-1].Key), value)
}

func TestOneOwnerAtATime(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "store")
	s := openStore(t, dir)
	if info, err := os.Stat(dir); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the directory is %v, %v", info, err)
	}
	if _, err := Open(dir, quiet); !errors.Is(err, ErrInUse) {
		t.Errorf("a second Open: %v", err)
	}
	reopen(t, s)
	_, getErr := s.Get([]byte("k"))
	for name, err := range map[string]error{"Get": getErr, "Write": s.Write(set("k", "v")), "Sync": s.Sync(), "Scan": s.Scan(nil, nil, nil)} {
		if !errors.Is(err, errClosed) {
			t.Errorf("%s after Close: %v", name, err)
		}
	}
}

func TestOpenRefusesAnotherFormat(t *testing.T) {
	for stamp, want := range map[string]string{"\x02": "upgrade quorate", "": ErrCorrupt.Error(), "\x01\x01": ErrCorrupt.Error()} {
		dir := t.TempDir()
		s := openStore(t, dir)
		check(t, errors.Join(s.commit(set(string(formatKey), stamp)), s.Close()))
		if _, err := Open(dir, quiet); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("format %q: %v", stamp, err)
		}
	}
}

func TestDamagedLargeValueDoesNotReadAsEmpty(t *testing.T) {
	dir, value := t.TempDir(), bytes.Repeat([]byte("large"), LargeValueSize)
	s := openStore(t, dir)
	check(t, errors.Join(s.Write(Op{Key: []byte("k"), Value: value}), s.Close()))
	damage(t, dir, value)
	if got, err := openStore(t, dir).Get([]byte("k")); !errors.Is(err, ErrCorrupt) {
		t.Errorf("read %d bytes, %v", len(got), err)
	}
}

func TestFullDiskTakesOnlyDeletionsAndRaftsTerm(t *testing.T) {
	s := openStore(t, t.TempDir())
	log := raftOf(t, s)
	s.space.free = func() (uint64, error) { return reserve, nil }
	for name, err := range map[string]error{"Write": s.Write(set("k", "v")), "StoreLogs": log.StoreLogs(entries(1, 1, 1, 1))} {
		if !errors.Is(err, ErrDiskFull) {
			t.Errorf("%s: %v", name, err)
		}
	}
	check(t, errors.Join(s.Write(Op{Key: []byte("k"), Delete: true}), log.SetUint64([]byte("term"), 2)))
	s.space.free = s.Free
	check(t, s.Write(set("k", "v")))
}
