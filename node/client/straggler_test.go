package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/node/access"
	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/wire"
)

// A writer leaves its record on n1 alone. It is first read when all the new members have caught up.
func TestLargeWriteThatSurfacesLateInAChangeKeepsItsContent(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), swarm{dir: t.TempDir()}
	writing, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var deaf atomic.Bool
	dealing, dealt := make(chan struct{}), make(chan struct{})
	caughtUp, deal := sync.OnceFunc(func() { close(dealing) }), sync.OnceFunc(func() { close(dealt) })
	defer deal()
	s.configure = func(name string, config *node.Config) {
		config.Deal = func(*wire.Dealing) { caughtUp(); <-dealt }
		config.Hooks = access.Hooks{
			Hear: func(_ journal.Session, messages []journal.Incoming) bool {
				write := slices.ContainsFunc(messages, func(in journal.Incoming) bool {
					return in.Message.GetStore() != nil && in.Message.Action == wire.Action_WRITE
				})
				return name == "n1" || !write && (name != "n4" || !deaf.Load())
			},
			Reply: func(r *wire.Reply, _ *wire.Extra) {
				if r.GetStored() != nil {
					giveUp()
				}
			},
		}
	}
	t.Cleanup(func() { check(t, s.close()) })
	check(t, s.start())
	admin, bob, data := open(t, s.options("admin")), open(t, s.options("bob")), bytes.Repeat([]byte("large"), client.MaxSmall)
	is(t, "the write", errOf(open(t, s.options("alice")).Put(writing, "x", data)), context.Canceled)

	var change client.MemberChange
	for i := 5; i <= 8; i++ {
		name := fmt.Sprint("n", i)
		n, err := node.Start(node.Config{Home: filepath.Join(s.dir, name), Join: admin.Invite(), Log: slog.New(slog.DiscardHandler)})
		check(t, err)
		s.nodes = append(s.nodes, n)
		change.Add = append(change.Add, client.Newcomer{NewNode: client.NewNode{Name: name, Address: n.Address()}, Replaces: fmt.Sprint("n", i-4)})
	}
	changed := make(chan error, 1)
	go func() { changed <- admin.ChangeMembers(ctx, change) }()
	select {
	case <-dealing:
	case err := <-changed:
		t.Fatal(err)
	}

	deaf.Store(true)
	reading, cancel := context.WithTimeout(ctx, hung)
	defer cancel()
	err := client.ErrInvalid
	for errors.Is(err, client.ErrInvalid) {
		_, err = bob.Get(reading, "x")
	}
	check(t, err)
	fragments, err := filepath.Glob(filepath.Join(s.dir, "n[5-8]", "node", "fragments", "[^.]*"))
	if err != nil || len(fragments) < 3 {
		t.Errorf("the version was read while the new members had only the fragments %v (%v)", fragments, err)
	}
	deaf.Store(false)
	if deal(); <-changed != nil { // the nodes may have given the admin up meanwhile
		check(t, admin.ChangeMembers(ctx, change))
	}
	for _, n := range s.nodes[:4] {
		check(t, n.Close())
	}
	if o, err := bob.Get(ctx, "x"); err != nil || !bytes.Equal(o.Data, data) {
		t.Errorf("after the change it has %d of %d bytes: %v", len(o.Data), len(data), err)
	}
}
