package owner

import (
	"context"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/node/access"
	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/node/witness"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

func TestShipmentThatTheCheckpointLacksIsShippedAgain(t *testing.T) {
	s, dir, log := rostertest.New(receipt.Ed25519{}, 1), t.TempDir(), slog.New(slog.DiscardHandler)
	disk, err := store.Open(filepath.Join(dir, "store"), log)
	check(t, err)
	defer func() { check(t, disk.Close()) }()
	k, err := keeper.Found(disk, s.Roster)
	check(t, err)
	host, err := swarm.Listen(s.Nodes[0], []string{"/ip4/127.0.0.1/tcp/0"})
	check(t, err)
	defer func() { check(t, host.Close()) }()
	service, err := access.Start(access.Config{
		Key: s.Nodes[0], Share: func(*roster.Roster) *threshold.KeyShare { return s.Shares[0] }, Keeper: k, Checker: journal.NewChecker(s.Roster), Store: disk, BlobsPath: filepath.Join(dir, "blobs"), Log: log,
	})
	check(t, err)

	// Raft's own entries are 1 and 2, so the tree has another leaf for the first shipment.
	size, err := loadGauge(disk, sizeKey)
	check(t, err)
	for range 4 {
		check(t, tree{disk, size}.append(tlog.RecordHash(nil)))
	}
	o, err := Start(Config{Host: host, Keeper: k, Store: disk, Dir: dir, Log: log, Witness: &witness.Witness{Key: s.Nodes[0], Keeper: k, Store: disk, Log: log}})
	check(t, err)
	defer func() { check(t, o.Close()) }()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer cancel()
	workers.Go(func() {
		if err := service.Run(ctx); err != nil {
			t.Error(err)
		}
	})
	workers.Go(func() {
		(&Shipper{Owner: o, Dialer: host.Dialer, Keeper: k, Journal: service.Journal, Log: log}).Run(ctx)
	})

	// The journal stores under this key how many batches are proven.
	for proven := []byte(nil); len(proven) == 0 || slices.Max(proven) == 0; proven, _ = disk.Get([]byte("sh")) {
		check(t, ctx.Err())
		time.Sleep(20 * time.Millisecond)
	}
	var shipped []uint64
	applied, _ := o.Applied()
	check(t, o.Scan(1, applied, func(index uint64, _ *wire.Shipment) error {
		shipped = append(shipped, index)
		return nil
	}))
	if !slices.Equal(shipped, []uint64{3, 4}) {
		t.Errorf("the node's one batch was shipped as the entries %v, want 3 and 4", shipped)
	}
}
