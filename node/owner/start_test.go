package owner

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/node/store"
)

// Raft would panic over it.
func TestADamagedEntryAmidTheLogIsReportedAtTheStart(t *testing.T) {
	dir, large := t.TempDir(), bytes.Repeat([]byte("entry"), store.LargeValueSize)
	with := func(use func(*store.RaftLog)) {
		s, err := store.Open(dir, slog.New(slog.DiscardHandler))
		check(t, err)
		entries, err := s.Raft()
		check(t, err)
		use(entries)
		check(t, s.Close())
	}
	with(func(entries *store.RaftLog) {
		for i, data := range [][]byte{nil, large, nil} {
			check(t, entries.StoreLog(&raft.Log{Index: uint64(i + 1), Data: data}))
		}
	})
	path := filepath.Join(dir, "000001.vlog")
	values, err := os.ReadFile(path)
	check(t, err)
	values[bytes.Index(values, large)] ^= 1
	check(t, os.WriteFile(path, values, 0o600))
	with(func(entries *store.RaftLog) {
		if err := (&Owner{entries: entries}).checkStart(raft.NewInmemSnapshotStore()); !errors.Is(err, store.ErrCorrupt) {
			t.Errorf("the check gave %v", err)
		}
	})
}
