package owner

import (
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/transparency"
	"github.com/quorate/quorate/protocols/wire"
)

func TestOrderThatACorruptLeaderLetThroughEmptiesNothing(t *testing.T) {
	s, dir, log := rostertest.New(receipt.Ed25519{}, 1), t.TempDir(), slog.New(slog.DiscardHandler)
	disk, err := store.Open(filepath.Join(dir, "store"), log)
	check(t, err)
	defer func() { check(t, disk.Close()) }()
	k, err := keeper.Found(disk, s.Roster)
	check(t, err)
	host, err := swarm.Listen(s.Nodes[0], []string{"/ip4/127.0.0.1/tcp/0"})
	check(t, err)
	defer func() { check(t, host.Close()) }()
	o, err := Start(Config{Host: host, Keeper: k, Store: disk, Dir: dir, Log: log})
	check(t, err)
	defer func() { check(t, o.Close()) }()
	for !o.Leads() {
		wake.Sleep(t.Context(), 10*time.Millisecond)
	}
	second := rostertest.Key("second").Public()
	check(t, o.order(s.Roster.Sign(s.Admin, &wire.Change{Kind: &wire.Change_AddUser{AddUser: &wire.User{Name: "second", Key: second[:], Admin: true}}}, 1)))

	// Once the last entry is hashed, a whole round of tending has seen the order.
	for _, entry := range []*wire.Entry{{Archive: transparency.SignOrder(s.Roster, s.Admin, 3)}, {}, {}, {}} {
		index, err := o.propose(entry)
		check(t, err)
		_, err = o.tree.size.await(t.Context(), index+1, time.Minute, t.Context().Err)
		check(t, err)
	}
	if end, _ := o.state.archive(); end != 3 || o.stubbed.get() != 0 {
		t.Errorf("the order reaches to entry %d, and %d are emptied", end, o.stubbed.get())
	}
}
