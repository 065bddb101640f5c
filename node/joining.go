package node

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/handover"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// invited answers an admin who is about to give the node a seat, or who finds that it has
// lost its data. The node obeys the swarm that it was told of, or the admin's word on one.
func (n *Node) invited(request *wire.Founding, admin, connection receipt.PublicKey) error {
	invite, err := home.ParseToken(request.Token)
	if err != nil {
		return err
	}
	by, err := journal.CheckHello(receipt.Notary{Scheme: receipt.Ed25519{}, Swarm: invite.Swarm}, request.Hello, connection)
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case n.roles != nil && n.roles.keeper.Roster().Swarm() != invite.Swarm:
		return errors.New("it already belongs to a swarm")
	case n.roles != nil:
		return nil
	case n.joins == invite.Swarm && n.joins != receipt.Hash{}:
		return nil
	case err != nil || by != admin || admin == receipt.PublicKey{}:
		return fault.New(fault.ErrDenied, "it was started with another --admin or --join")
	}
	n.seek(invite)
	return nil
}

// seek has the node ask a swarm's members for the roster, until that gives it a seat. It
// needs the mutex.
func (n *Node) seek(invite home.Invite) {
	const every = 200 * time.Millisecond
	if n.stopSeeking != nil {
		n.stopSeeking()
	}
	var ctx context.Context
	ctx, n.stopSeeking = context.WithCancel(n.ctx)
	n.host.Recall(receipt.Notary{Scheme: receipt.Ed25519{}, Swarm: invite.Swarm}, invite.Locations)
	for _, m := range invite.Members {
		if m.Key == n.key.Public() || ctx.Err() != nil {
			continue
		}
		n.seekers.Go(func() {
			for pause := every; ; pause = min(pause+every/10, 10*every) {
				if r, err := handover.FetchRoster(ctx, n.host.Dialer, m, invite.Swarm); err == nil {
					n.takeSeat(r)
				}
				if !wake.Sleep(ctx, pause) {
					return
				}
			}
		})
	}
}

func (n *Node) takeSeat(r *roster.Roster) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, seated := r.Serving(n.key.Public()); !seated || n.roles != nil || n.ctx.Err() != nil {
		return
	}
	n.stopSeeking()
	if err := handover.MarkBlank(n.store); err != nil {
		n.stop(err)
		return
	}
	_ = n.begin(r) // the node stops, and says why
}

// begin stores a first roster, and serves. It needs the mutex.
func (n *Node) begin(r *roster.Roster) error {
	k, err := keeper.Found(n.store, r)
	if err == nil {
		err = n.serve(k)
	}
	if err != nil {
		n.stop(err)
	}
	return err
}

// seeking is the state of an empty node that looks for its seat. The node's mutex guards it.
type seeking struct {
	joins       receipt.Hash // the swarm that it was started for, if any
	stopSeeking context.CancelFunc
	seekers     sync.WaitGroup
}
