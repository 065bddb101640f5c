package node

import (
	"context"
	"sync"
	"time"

	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/protocols/roster"
)

// connect keeps the node connected to the other members, until it stops.
func (n *Node) connect(k *keeper.Keeper) {
	var workers sync.WaitGroup
	defer workers.Wait()
	r := k.Roster()
	for peer := range r.Quorums().All().Nodes() {
		if m := r.Members()[peer]; m.Key != n.key.Public() {
			workers.Go(func() { n.stayConnected(m) })
		}
	}
}

// stayConnected keeps a connection to another member, and says when it comes and goes.
func (n *Node) stayConnected(m roster.Member) {
	const look, dialFor = 250 * time.Millisecond, 5 * time.Second
	for was := false; ; {
		var err error
		if !n.host.Connected(m) {
			ctx, cancel := context.WithTimeout(n.ctx, dialFor)
			_, err = n.host.Connect(ctx, m)
			cancel()
		}
		switch {
		case n.ctx.Err() != nil:
			return
		case err == nil && !was:
			n.config.Log.Info("connected to a member", "member", m.Name)
		case err != nil && was:
			n.config.Log.Warn("a member is away", "member", m.Name, "error", err)
		}
		was = err == nil
		select {
		case <-n.ctx.Done():
		case <-time.After(look):
		}
	}
}
