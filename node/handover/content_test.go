package handover

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster/rostertest"
)

func TestAStragglerHoldsUpItsChangeUntilItsContentIsFetched(t *testing.T) {
	swarm := rostertest.New(receipt.Ed25519{}, 4)
	swarm.Regroup("n5", "n6", "n7", "n8")
	change, version := swarm.Roster.Changing(), receipt.Hash{1}
	synctest.Test(t, func(t *testing.T) {
		outcomes := make(chan error)
		s := &Service{Log: slog.New(slog.DiscardHandler), late: stragglers{bell: wake.New()}}
		s.Movers = []Mover{func(context.Context, quorum.System) error { return <-outcomes }}
		go s.fetchStragglers(t.Context(), swarm.Roster)
		is := func(when string, expected bool) {
			t.Helper()
			synctest.Wait()
			if expects, pending := s.late.expects(version, change), s.late.pending(change); expects != expected || pending == expected {
				t.Errorf("%s: expected %t, pending %t", when, expects, pending)
			}
		}
		is("before the movers begin", true)
		s.late.begin(change)
		is("after they began", false)
		outcomes <- errors.New("the old members are away")
		outcomes <- nil
		is("after the second try", true)
	})
}
