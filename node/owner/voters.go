package owner

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
)

// voter returns how Raft knows an owner. A name alone would not do for a later seat: a
// node whose admission was cancelled leaves its name to another.
func voter(r *roster.Roster, n quorum.Node) raft.Server {
	m := r.Members()[n]
	if !r.QuorumsAt(0).All().Has(n) {
		m.Name = fmt.Sprintf("%s#%d", m.Name, n)
	}
	return raft.Server{ID: raft.ServerID(m.Name), Address: raft.ServerAddress(swarm.PeerID(m.Key).String())}
}

// seatsOf returns the owners, past or present, that are among the servers, and those of
// them that vote.
func seatsOf(r *roster.Roster, servers []raft.Server) (present, voting quorum.Set) {
	for n := range r.OwnersAmong(^quorum.Set(0)).Nodes() {
		want := voter(r, n)
		for _, server := range servers {
			if server.ID != want.ID || server.Address != want.Address {
				continue
			}
			if present |= quorum.Only(n); server.Suffrage == raft.Voter {
				voting |= quorum.Only(n)
			}
		}
	}
	return present, voting
}

func (o *Owner) seats() (present, voting quorum.Set) {
	return seatsOf(o.Keeper.Roster(), o.raft.GetConfiguration().Configuration().Servers)
}

// admits reports whether a node may speak Raft here. A leaver may until it is voted out.
func (o *Owner) admits(key receipt.PublicKey) bool {
	r := o.Keeper.Roster()
	admitted := r.OwnersAmong(r.Quorums().All())
	n, seated := r.Member(key)
	if !admitted.Has(n) && o.started.Load() {
		admitted, _ = o.seats()
	}
	return seated && admitted.Has(n)
}

// Voters returns the owners that vote, if this one leads them.
func (o *Owner) Voters() (voting quorum.Set) {
	if o.Leads() {
		_, voting = o.seats()
	}
	return voting
}

// govern has the Raft group follow the roster, one server at a time, until the owner
// closes. A new owner only listens until the change of members has ended, so that none
// which lags or vanishes can cost the group its majority.
func (o *Owner) govern() {
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-o.closing.Done():
			return
		case <-ticker.C:
		}
		if !o.Leads() {
			continue
		}
		if step := o.nextStep(); step != nil {
			done := make(chan error, 1)
			go func() { done <- step.Error() }() // it ends with Raft, at the latest
			select {
			case <-o.closing.Done():
			case err := <-done:
				o.Log.Debug("changed the owners' voters", "error", err)
			}
		}
	}
}

func (o *Owner) nextStep() raft.Future {
	// A new leader may have yet to apply what the log holds.
	r := o.state.current()
	if r.Epoch() < o.Keeper.Roster().Epoch() {
		return nil
	}
	present, voting := o.seats()
	wanted := r.OwnersAmong(r.Quorums().All())
	for n := range (r.Owners() &^ voting).Nodes() {
		return o.raft.AddVoter(voter(r, n).ID, voter(r, n).Address, 0, requestTimeout)
	}
	for n := range (wanted &^ present).Nodes() {
		return o.raft.AddNonvoter(voter(r, n).ID, voter(r, n).Address, 0, requestTimeout)
	}
	// Those that are away go first, and the leader last.
	unwanted := present &^ wanted
	for _, nodes := range []quorum.Set{unwanted & o.away(r, unwanted), unwanted &^ quorum.Only(o.Self), unwanted} {
		for n := range nodes.Nodes() {
			return o.raft.RemoveServer(voter(r, n).ID, 0, requestTimeout)
		}
	}
	return nil
}

func (o *Owner) away(r *roster.Roster, among quorum.Set) (nodes quorum.Set) {
	for n := range (among &^ quorum.Only(o.Self)).Nodes() {
		if !o.Host.Connected(r.Members()[n]) {
			nodes |= quorum.Only(n)
		}
	}
	return nodes
}

// AwaitLog returns once this owner has the log up to the change of members that is under
// way. On a nil owner it does nothing.
func (o *Owner) AwaitLog(ctx context.Context, _ quorum.System) error {
	for o != nil {
		_, moved := o.Applied()
		if o.state.current().Epoch() >= o.Keeper.Roster().Changing() {
			return o.awaitWhole(ctx)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-moved:
		}
	}
	return nil
}

// Roster returns the later of the node's roster and that of the entries which were applied.
func (o *Owner) Roster() *roster.Roster {
	if r := o.state.current(); r.Epoch() > o.Keeper.Roster().Epoch() {
		return r
	}
	return o.Keeper.Roster()
}
