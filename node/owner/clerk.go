package owner

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// Clerk takes the roster changes that clients bring a node. An admin's signature does not
// show that a change was ordered. Were it enough, one admin could give the nodes different
// changes for one epoch: no later change would reach a quorum, and after two handovers
// no quorum's shares would combine.
type Clerk struct {
	Self   quorum.Node
	Owner  *Owner // nil unless the node is one
	Dialer *swarm.Dialer
	Keeper *keeper.Keeper
}

// Adopt stores those of the changes that are new, once the leader has ordered them. If no
// leader answers, it takes the signatures for it, so that the client can work on.
func (c Clerk) Adopt(ctx context.Context, changes []*wire.SignedChange) error {
	// The wait outlasts an election, and not a client's patience.
	const wait, askEvery = 3 * time.Second, 100 * time.Millisecond
	r := c.Keeper.Roster()
	next, err := r.Extend(changes...)
	if err != nil || next == r {
		return err
	}
	asking, stop := context.WithTimeout(ctx, wait)
	var ordered, refused atomic.Bool
	var askers sync.WaitGroup
	for n := range next.OwnersAmong(r.Quorums().All() | next.Quorums().All()).Nodes() {
		askers.Go(func() {
			for again := true; again; again = wake.Sleep(asking, askEvery) {
				// The last change vouches, by its hash, for those before it.
				switch c.submit(asking, n, next.Members()[n], changes[len(changes)-1]) {
				case wire.Outcome_OK:
					ordered.Store(true)
					stop()
				case wire.Outcome_NOT_LEADER:
				default:
					refused.Store(true)
				}
			}
		})
	}
	r = c.Keeper.Await(asking, func(r *roster.Roster) bool { return r.Epoch() >= next.Epoch() })
	stop()
	askers.Wait()
	if r.Epoch() < next.Epoch() && !ordered.Load() && (refused.Load() || ctx.Err() != nil) {
		return errors.New("the owners have not ordered that roster")
	}
	return c.Keeper.Extend(changes)
}

// submit counts an owner that does not answer as not the leader.
func (c Clerk) submit(ctx context.Context, n quorum.Node, m roster.Member, change *wire.SignedChange) wire.Outcome_Code {
	if n == c.Self {
		return codeOf(c.Owner.order(change))
	}
	if c.Dialer.Connected(m) {
		request := &wire.OwnerRequest{Kind: &wire.OwnerRequest_Change{Change: change}}
		if outcome, err := c.Dialer.Ask(ctx, m, swarm.OwnerProtocol, request, requestTimeout, nil); err == nil {
			return outcome.Code
		}
	}
	return wire.Outcome_NOT_LEADER
}
