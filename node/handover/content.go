package handover

import (
	"context"
	"maps"
	"slices"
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
	bell   wake.Bell
	moving sync.Mutex // held while the movers run

	mu    sync.Mutex
	since roster.Epoch // of the latest change for which the movers have begun
	moved map[receipt.Hash]bool
}

// movedKey has the epoch of the latest change for which the node caught up. It may have consented
// to that change's end, so after a restart it cannot count on the movers' first run.
var movedKey = []byte("Hm")

func (s *stragglers) begin(change roster.Epoch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.since, s.moved = change, map[receipt.Hash]bool{}
}

// Expects reports whether the node will have the content of a version that it has kept,
// before it lets the change of members end. If not, it sets out to get it.
func (s *Service) Expects(record history.Record) bool {
	return s.late.expects(record.Hash, s.Keeper.Roster().Changing())
}

func (s *stragglers) expects(version receipt.Hash, change roster.Epoch) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.since < change || s.moved[version] {
		return true
	}
	s.moved[version] = false
	s.bell.Ring()
	return false
}

// pending reports whether content is still to be fetched before that change may end.
func (s *stragglers) pending(change roster.Epoch) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.since == change && slices.Contains(slices.Collect(maps.Values(s.moved)), false)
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
		if err := s.moveContent(ctx, r); err != nil {
			s.Log.Debug("the content of a half-done write was not fetched", "error", err)
			wake.Sleep(ctx, retryEvery)
			late.bell.Ring()
			continue
		}
		late.mu.Lock()
		for hash := range wanted {
			moved[hash] = true
		}
		late.mu.Unlock()
	}
}

func (s *Service) moveContent(ctx context.Context, r *roster.Roster) error {
	s.late.moving.Lock()
	defer s.late.moving.Unlock()
	return move(ctx, r, s.Movers)
}

func move(ctx context.Context, r *roster.Roster, movers []Mover) error {
	for _, mover := range movers {
		if err := mover(ctx, quorum.Of(r.Quorums().Old)); err != nil {
			return err
		}
	}
	return nil
}
