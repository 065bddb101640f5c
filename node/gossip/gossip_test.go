package gossip

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	pubsub "github.com/libp2p/go-libp2p-pubsub"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/node/access"
	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// network is a swarm of four, whose members join one by one and serve no client.
type network struct {
	*rostertest.Swarm
	t      *testing.T
	joined []roster.Member
}

func newNetwork(t *testing.T) *network {
	return &network{Swarm: rostertest.New(receipt.Ed25519{}, 4), t: t}
}

// host returns a member's host, connected to those that came before.
func (w *network) host(n quorum.Node) *swarm.Host {
	host, err := swarm.Listen(w.Nodes[n], []string{"/ip4/127.0.0.1/tcp/0"})
	check(w.t, err)
	w.t.Cleanup(func() { check(w.t, host.Close()) })
	for _, m := range w.joined {
		_, err := host.Connect(w.t.Context(), m)
		check(w.t, err)
	}
	w.joined = append(w.joined, roster.Member{Key: w.Nodes[n].Public(), Address: host.Listening()[0]})
	return host
}

// honest runs a member's access service and gossip until the test ends.
func (w *network) honest(n quorum.Node) *Gossip {
	t, dir, log := w.t, w.t.TempDir(), slog.New(slog.DiscardHandler)
	disk, err := store.Open(filepath.Join(dir, "store"), log)
	check(t, err)
	t.Cleanup(func() { check(t, disk.Close()) })
	k, err := keeper.Found(disk, w.Roster)
	check(t, err)
	g := &Gossip{Host: w.host(n), Keeper: k, Checker: journal.NewChecker(w.Roster), Log: log}
	g.Access, err = access.Start(access.Config{
		Self: n, Key: w.Nodes[n], Share: func(*roster.Roster) *threshold.KeyShare { return w.Shares[n] }, Keeper: k, Checker: g.Checker, Store: disk,
		BlobsPath: filepath.Join(dir, "blobs"), Log: log,
	})
	check(t, err)
	var workers sync.WaitGroup
	t.Cleanup(workers.Wait)
	workers.Go(func() {
		if err := g.Access.Run(t.Context()); err != nil {
			t.Error(err)
		}
	})
	workers.Go(func() {
		if err := g.Run(t.Context()); err != nil {
			t.Error(err)
		}
	})
	return g
}

// puppet joins as a member that publishes what the test likes. It returns once
// the listener will hear it.
func (w *network) puppet(n quorum.Node, listener *Gossip) *pubsub.Topic {
	t := w.t
	router, err := pubsub.NewGossipSub(t.Context(), w.host(n).Libp2p, pubsub.WithFloodPublish(true))
	check(t, err)
	topic, err := router.Join(fmt.Sprintf("quorate/1/%x", w.Roster.Swarm()))
	check(t, err)
	eventually(t, "the listener has subscribed", func() bool { return slices.Contains(topic.ListPeers(), listener.Host.Libp2p.ID()) })
	return topic
}

// head returns a head of node n with that counter, signed by the node signer.
func (w *network) head(n, signer quorum.Node, counter uint64) *wire.Signed {
	return journal.NewWriter(w.Roster.Notary(), w.Nodes[signer], n, 1).Seal([][]byte{{0}}, counter, 0, w.Roster.Epoch(), false).Batch.Head
}

func latest(g *Gossip) *wire.Head { return g.Access.Journal.Last().Head }

func TestIdleNodesFollowTheOthersCounters(t *testing.T) {
	t.Parallel()
	w := newNetwork(t)
	nodes := []*Gossip{w.honest(0), w.honest(1), w.honest(2), w.honest(3)}
	nodes[0].Access.Observe(9_000_000)
	nodes[1].Access.Observe(5_000_000)
	for _, idle := range nodes[2:] {
		eventually(t, "an idle node follows", func() bool { return latest(idle).Clock >= 5_000_000 })
		if counter := latest(idle).Clock; counter != 5_000_000 {
			t.Errorf("an idle node went to %d, which only one other has reached", counter)
		}
	}
}

func TestOneLiarCannotMoveACounter(t *testing.T) {
	t.Parallel()
	const liar, inflated = 3, 1 << 60
	w := newNetwork(t)
	listener := w.honest(0)
	topic := w.puppet(liar, listener)
	// A roster change rides with each head, and shows when the message was taken up.
	publish := func(head *wire.Signed) {
		w.AddUser(fmt.Sprint("user", w.Roster.Epoch()), 0, "")
		check(t, topic.Publish(t.Context(), wire.Encode(&wire.Gossip{Head: head, Changes: w.Roster.Since(w.Roster.Epoch() - 1)})))
		eventually(t, "the message is heard", func() bool { return latest(listener).Epoch == uint64(w.Roster.Epoch()) })
	}
	leadsTo := func(what string, head *wire.Signed, want uint64) {
		t.Helper()
		publish(head)
		publish(nil) // messages are taken in turn, so the one before is done with
		if counter := latest(listener).Clock; counter != want {
			t.Fatalf("after %s the counter is %d, want %d", what, counter, want)
		}
	}

	start := latest(listener).Clock
	leadsTo("the liar's own inflated head", w.head(liar, liar, inflated), start)
	leadsTo("the same again", w.head(liar, liar, inflated+1), start)
	leadsTo("a head that it signed for another", w.head(1, liar, inflated), start)
	leadsTo("a head under the signature of a different one", &wire.Signed{Body: w.head(2, 2, inflated).Body, Signature: w.head(2, 2, 1).Signature}, start)
	leadsTo("a head of no member", w.head(4, liar, inflated), start)
	leadsTo("a true head that it passed on", w.head(1, 1, start+500), start+500)
}
