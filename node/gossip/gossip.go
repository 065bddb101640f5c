// Package gossip spreads roster changes and journal heads among the members. Any
// message may be lost, so each is repeated for as long as it matters.
package gossip

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	pubsub "github.com/libp2p/go-libp2p-pubsub"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/quorate/quorate/node/access"
	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/vclock"
	"github.com/quorate/quorate/protocols/wire"
	"github.com/quorate/quorate/protocols/wire/frugal"
)

const beat = 500 * time.Millisecond

// beatAmong slows the beat in a large swarm, so that a node hears no more messages a
// second than in one of eight.
func beatAmong(nodes int) time.Duration { return max(beat, beat*time.Duration(nodes)/8) }

// Gossip is one member's part.
type Gossip struct {
	Host    *swarm.Host
	Keeper  *keeper.Keeper
	Checker *journal.Checker
	Access  *access.Service
	// Heard, if set, is given each head, with the highest counter that an honest node is
	// known to have reached.
	Heard func(signed *wire.Signed, head *wire.Head, rank uint64)
	// Share, if set, is given the host's one router, for other topics.
	Share func(*pubsub.PubSub) error
	Log   *slog.Logger

	mu     sync.Mutex
	lowest roster.Epoch // of the members heard since the last beat; zero if none was
}

func (g *Gossip) isMember(id peer.ID) bool {
	key, err := swarm.KeyOf(id)
	r := g.Keeper.Roster()
	n, seated := r.Member(key)
	return err == nil && seated && (r.Quorums().All() | r.Leavers()).Has(n) // a leaver must hear that it is one
}

// Run gossips until ctx ends.
func (g *Gossip) Run(ctx context.Context) error {
	router, err := pubsub.NewGossipSub(ctx, g.Host.Libp2p, pubsub.WithFloodPublish(true),
		pubsub.WithPeerFilter(func(id peer.ID, _ string) bool { return g.isMember(id) }),
		pubsub.WithAppSpecificRpcInspector(func(from peer.ID, _ *pubsub.RPC) error {
			if !g.isMember(from) {
				// A newcomer may be a step ahead. On a new connection it subscribes again.
				go func() { _ = g.Host.Libp2p.Network().ClosePeer(from) }() // it ends with the host
				return errors.New("not a member")
			}
			return nil
		}))
	if err != nil {
		return fmt.Errorf("start gossip: %w", err)
	}
	topic, err := router.Join(fmt.Sprintf("quorate/1/%x", g.Keeper.Roster().Swarm()))
	var subscription *pubsub.Subscription
	if err == nil {
		subscription, err = topic.Subscribe(pubsub.WithBufferSize(4 * quorum.MaxNodes))
	}
	if err == nil && g.Share != nil {
		err = g.Share(router)
	}
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return fmt.Errorf("start gossip: %w", err)
	}
	var listener sync.WaitGroup
	defer listener.Wait()
	listener.Go(func() { g.listen(ctx, subscription) })

	ticker := time.NewTicker(beat)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		ticker.Reset(beatAmong(g.Keeper.Roster().Quorums().All().Len()))
		message := &wire.Gossip{Head: g.Access.Journal.Last().Batch.Head}
		g.mu.Lock()
		if g.lowest != 0 {
			message.Changes, g.lowest = g.Keeper.Roster().Page(g.lowest), 0
		}
		g.mu.Unlock()
		if err := topic.Publish(ctx, wire.Encode(message)); err != nil && ctx.Err() == nil {
			g.Log.Warn("gossip failed", "error", err)
		}
	}
}

func (g *Gossip) listen(ctx context.Context, subscription *pubsub.Subscription) {
	clocks := make(vclock.Vector, quorum.MaxNodes)
	for {
		received, err := subscription.Next(ctx)
		if err != nil {
			return
		}
		var message wire.Gossip
		if !g.isMember(received.GetFrom()) || frugal.Decode(&message, received.Data) != nil {
			continue
		}
		// A page that starts past this node's roster was meant for another.
		if err := g.Keeper.Extend(message.Changes); err != nil && !errors.Is(err, roster.ErrUnlinked) {
			g.Log.Warn("gossip brought a roster change that was not taken", "from", received.GetFrom(), "error", err)
		}
		head, err := g.Checker.Head(message.Head)
		if err != nil {
			continue
		}
		clocks.Observe(quorum.Node(head.Node), head.Clock)
		rank := clocks.Rank(g.Checker.Quorums())
		if g.Access.Observe(rank); g.Heard != nil {
			g.Heard(message.Head, head, rank)
		}
		g.mu.Lock()
		if epoch := roster.Epoch(head.Epoch); g.lowest == 0 || epoch < g.lowest {
			g.lowest = epoch
		}
		g.mu.Unlock()
	}
}
