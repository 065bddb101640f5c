package store

import (
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dgraph-io/badger/v4"
)

// The hook hangs on the text of one of Badger's log lines.
func TestBadgerAsksBeforeACompactionWritesATable(t *testing.T) {
	dir := t.TempDir()
	const tables = 4 // one fewer than would start a compaction unasked
	for i := range tables {
		s := openStore(t, dir)
		check(t, errors.Join(s.Write(set(fmt.Sprint("k", i), "v")), s.Close()))
	}
	var seen atomic.Int64
	options := badgerOptions(dir, slog.New(slog.DiscardHandler), func() {
		files, _ := filepath.Glob(filepath.Join(dir, "*.sst"))
		seen.CompareAndSwap(0, int64(len(files)))
	})
	db, err := badger.Open(options.WithCompactL0OnClose(true))
	check(t, err)
	check(t, db.Close())
	if seen.Load() != tables {
		t.Errorf("it first asked when there were %d tables, want %d", seen.Load(), tables)
	}
}

func TestACompactionWaitsForRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		guard := spaceGuard{func() (uint64, error) { return tableRoom * uint64(time.Since(start)/time.Minute), nil }}
		closed := make(chan struct{})
		close(closed)
		if guard.awaitTableRoom(closed); time.Since(start) != 0 {
			t.Error("it held up a store that closes")
		}
		if guard.awaitTableRoom(nil); time.Since(start) != time.Minute {
			t.Errorf("it went on after %v, and there was room after a minute", time.Since(start))
		}
	})
}
