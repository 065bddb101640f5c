package access

import (
	"context"
	"errors"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/protocols/wire"
)

// Record journals one or more decisions that were taken outside the service. Once it
// returns nil they are in the store, so whatever is written after them and synced
// cannot outlive them. Ctx must end when the node stops.
func (s *Service) Record(ctx context.Context, replies []*wire.Reply) error {
	var written chan struct{}
	err := errors.New("the node is stopping")
	s.input(func() {
		if problem := s.problem(); problem != "" {
			err = errors.New(problem)
			return
		}
		if s.core.Record(clock.Now(), replies); s.recorded == nil {
			s.recorded = make(chan struct{})
		}
		written = s.recorded
	})
	if written == nil {
		return err
	}
	select {
	case <-written:
		return nil
	case <-ctx.Done():
		return err
	}
}
