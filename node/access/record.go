package access

import (
	"context"
	"errors"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/protocols/wire"
)

// Record journals one or more decisions that were taken outside the service. Once it
// returns nil they are in the store, so whatever is written after them and synced
// cannot outlive them. Ctx must end when the node stops. It works while the node catches
// up, since some of what that copies must go on the record.
func (s *Service) Record(ctx context.Context, replies []*wire.Reply) error {
	return s.written(ctx, func() error {
		if !s.Keeper.Roster().Quorums().All().Has(s.Self) {
			return errors.New("it is no longer a member")
		}
		if problem := s.journalProblem(); problem != "" {
			return errors.New(problem)
		}
		s.core.Record(clock.Now(), replies)
		return nil
	})
}

var errStopped = errors.New("the node is stopping")

// written runs f on the core and, unless that fails, waits until its output is written.
func (s *Service) written(ctx context.Context, f func() error) error {
	var written chan struct{}
	err := errStopped
	s.input(func() {
		if err = f(); err == nil && s.recorded == nil {
			s.recorded = make(chan struct{})
		}
		written = s.recorded
	})
	if err != nil {
		return err
	}
	select {
	case <-written:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
