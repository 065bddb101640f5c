package store

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// damaged returns a copy of an open store, as a kill leaves it, with one byte of the text changed.
func damaged(t *testing.T, s *Store, text string) string {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS(s.dir.Name())))
	path := filepath.Join(dir, "00001"+memExt)
	log, err := os.ReadFile(path)
	check(t, err)
	log[bytes.Index(log, []byte(text))] ^= 1
	check(t, os.WriteFile(path, log, 0o600))
	return dir
}

func TestAStoreThatLostSyncedChangesIsRefused(t *testing.T) {
	s := openStore(t, t.TempDir())
	s.tally.due = time.Time{}
	check(t, errors.Join(s.Write(set("k", "acknowledged")), s.Sync(), s.Write(set("k", "still unsynced"))))

	wantValue(t, openStore(t, damaged(t, s, "still unsynced")), "k", "acknowledged")
	dir := damaged(t, s, "acknowledged")
	for range 2 {
		if _, err := Open(dir, quiet); !errors.Is(err, ErrCorrupt) {
			t.Fatalf("a store that went back in time opens with %v", err)
		}
	}
}

func TestADamagedTableIsRefused(t *testing.T) {
	s := openStore(t, t.TempDir())
	for _, key := range []string{"a", "b", "c", "d", "e"} {
		check(t, s.Write(set(key, strings.Repeat(key, LargeValueSize-1)))) // a block each
	}
	check(t, s.Close())
	path := filepath.Join(s.dir.Name(), "000001.sst")
	sound, err := os.ReadFile(path)
	check(t, err)
	for _, at := range []int{0, len(sound) / 2, len(sound) - 100, len(sound) - 30} {
		changed := bytes.Clone(sound)
		changed[at] ^= 1
		check(t, os.WriteFile(path, changed, 0o600))
		if _, err := Open(s.dir.Name(), quiet); !errors.Is(err, ErrCorrupt) {
			t.Fatalf("with byte %d of %d changed, the store opens with %v", at, len(sound), err)
		}
	}
}
