package owner

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/quorate/quorate/node/access"
	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	shipEvery = 200 * time.Millisecond
	// complainAfter is how long shipping may fail before that is worth a warning.
	complainAfter = 10 * time.Second
)

// Shipper takes a node's journal to whichever owner leads. No request waits for it.
type Shipper struct {
	Self    quorum.Node
	Owner   *Owner // nil on a node that is not one
	Dialer  *swarm.Dialer
	Keeper  *keeper.Keeper
	Journal *access.Journal
	Log     *slog.Logger

	leader quorum.Node // who last took a shipment
}

// Run ships until ctx ends.
func (s *Shipper) Run(ctx context.Context) {
	ticker := time.NewTicker(shipEvery)
	defer ticker.Stop()
	for lastGood, complained := time.Now(), false; ; {
		more, err := s.Journal.Ship(func(shipment *wire.Shipment) error { return s.send(ctx, shipment) })
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			if lastGood = time.Now(); complained {
				complained = false
				s.Log.Info("the journal reaches the audit log again")
			}
		case !complained && time.Since(lastGood) > complainAfter:
			complained = true
			s.Log.Warn("the journal does not reach the audit log, and is kept here meanwhile", "error", err)
		}
		if more && err == nil {
			continue
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		case <-s.Journal.Urged:
		}
	}
}

func (s *Shipper) send(ctx context.Context, shipment *wire.Shipment) error {
	if s.Owner.Leads() {
		return s.Owner.take(uint32(s.Self), shipment)
	}
	r := s.Keeper.Roster()
	request := &wire.OwnerRequest{Kind: &wire.OwnerRequest_Shipment{Shipment: shipment}}
	// A large shipment on a slow line needs time; a small one must not wait on a frozen leader.
	const bytesPerSecond = 128 << 10
	patience := time.Second + time.Duration(request.SizeVT())*time.Second/bytesPerSecond
	failure := errors.New("no owner is connected")
	for n := range (r.Owners() &^ quorum.Only(s.Self)).From(s.leader) {
		m := r.Members()[n]
		if !s.Dialer.Connected(m) {
			continue
		}
		outcome, err := s.Dialer.Ask(ctx, m, swarm.OwnerProtocol, request, patience, nil)
		if err == nil && outcome.Code == wire.Outcome_OK {
			s.leader = n
			return nil
		}
		if failure = err; err == nil {
			failure = errors.New(m.Name + ": " + outcome.Detail)
		} else if n == s.leader {
			s.leader++
		}
	}
	return failure
}
