package access

import (
	"errors"
	"log/slog"
	"slices"
	"testing"

	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/wire"
)

func TestJournalKeepsABatchUntilItIsProven(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	log := slog.New(slog.DiscardHandler)
	disk, err := store.Open(t.TempDir(), log)
	must(err)
	defer func() { must(disk.Close()) }()
	j, err := openJournal(disk, log, 0, nil)
	must(err)
	write := func(seq uint64) {
		sealed := []journal.Sealed{{Batch: &wire.Batch{Head: &wire.Signed{Body: wire.Encode(&wire.Head{Seq: seq})}}}}
		ops, next, size := j.ops(sealed)
		must(disk.Write(ops...))
		j.wrote(sealed, size, &wire.Checkpoint{Next: next})
	}
	ships := func(when string, want ...uint64) {
		t.Helper()
		var got []uint64
		_, err := j.Ship(func(s *wire.Shipment, last *wire.Head) (Deposit, error) {
			for i := range slices.Backward(s.Batches) {
				got = append(got, last.Seq-uint64(i))
			}
			return Deposit{}, nil
		})
		if must(err); !slices.Equal(got, want) {
			t.Errorf("%s, it ships %v, want %v", when, got, want)
		}
	}

	write(1)
	ships("at first", 1)
	write(2)
	ships("with a proof outstanding", 2)
	must(j.Forget(len(j.Unproven(t.Context(), 1))))
	_, proven := disk.Get(batchKey(0))
	if _, unproven := disk.Get(batchKey(1)); !errors.Is(proven, store.ErrNotFound) || unproven != nil {
		t.Errorf("reading the proven batch gives %v, and the other %v", proven, unproven)
	}
	write(3)
	j.Rewind()
	ships("after a proof failed", 2, 3)
	j, err = openJournal(disk, log, 3, nil)
	must(err)
	ships("after a restart", 2, 3)
	if j.unproven[0].made = j.unproven[0].made.AddDate(0, 0, -1); j.backlogBytes() == 0 {
		t.Error("batches whose proof is overdue do not count towards the limit")
	}
	must(j.Forget(1))
	if ships("with all proven"); j.backlogBytes() != 0 {
		t.Errorf("the backlog is %d", j.backlogBytes())
	}
}
