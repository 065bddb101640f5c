package handover

import (
	"context"
	"maps"
	"sync"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
)

// stragglers are the large versions that surface in a change of members after the movers have
// begun. The change would end without their content, so the movers must first run again.
type stragglers struct {
	bell wake.Bell

	mu    sync.Mutex
	moved map[receipt.Hash]bool // nil while the movers have yet to begin
}

func (s *stragglers) reset(to map[receipt.Hash]bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.moved = to
}

// Expects reports whether the node will have the content of a version that it has kept,
// before it lets the change of members end. If not, it sets out to get it.
func (s *Service) Expects(record history.Record) bool {
	late := &s.late
	late.mu.Lock()
	defer late.mu.Unlock()
	if late.moved == nil || late.moved[record.Hash] {
		return true
	}
	late.moved[record.Hash] = false
	late.bell.Ring()
	return false
}

// fetchStragglers runs until ctx ends.
func (s *Service) fetchStragglers(ctx context.Context, r *roster.Roster) {
	for late := &s.late; ; {
		select {
		case <-ctx.Done():
			return
		case <-late.bell:
		}
		late.mu.Lock()
		moved, wanted := late.moved, maps.Clone(late.moved)
		late.mu.Unlock()
		if err := move(ctx, r, s.Movers); err != nil {
			s.Log.Debug("the content of a half-done write was not fetched", "error", err)
			continue // whoever settles it asks again
		}
		late.mu.Lock()
		for hash := range wanted {
			moved[hash] = true
		}
		late.mu.Unlock()
	}
}

func move(ctx context.Context, r *roster.Roster, movers []Mover) error {
	for _, mover := range movers {
		if err := mover(ctx, quorum.Of(r.Quorums().Old)); err != nil {
			return err
		}
	}
	return nil
}
