package main

import (
	"context"
	"errors"
	"regexp"
	"sync"
	"time"
)

// drain queues waiters behind one holder, and gives the time for each hand-over. It
// stays level if draining is linear.
func drain(waiters int) func(context.Context, *session) ([]float64, error) {
	return func(ctx context.Context, s *session) (figures []float64, err error) {
		for range *trials {
			first, err := s.Lock(ctx, s.name(0))
			if err != nil {
				return nil, err
			}
			errs := make([]error, waiters)
			var all sync.WaitGroup
			for i := range waiters {
				all.Go(func() { errs[i] = s.lock(ctx, 0, 0) })
			}
			err = s.awaitQueue(ctx, waiters+1)
			start := time.Now()
			err = errors.Join(err, first.Release(ctx))
			all.Wait()
			if err := errors.Join(err, errors.Join(errs...)); err != nil {
				return nil, err
			}
			figures = append(figures, time.Since(start).Seconds()*1000/float64(waiters))
		}
		return figures, nil
	}
}

func (s *session) awaitQueue(ctx context.Context, length int) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for queued := 0; queued < length; time.Sleep(200 * time.Millisecond) {
		queued = 0
		for _, err := range s.Locks(ctx, s.name(0)) {
			if queued++; err != nil {
				return err
			}
		}
	}
	return nil
}

var anonymousMemory = regexp.MustCompile(`RssAnon:\s*(\d+) kB`)

// lockedOnce locks that many names once each, and gives the largest node's memory
// afterwards, without the files that it has mapped.
func lockedOnce(count int) func(context.Context, *session) ([]float64, error) {
	return func(ctx context.Context, s *session) ([]float64, error) {
		_, err := s.once(ctx, count, func(name string) error { return s.lockName(ctx, name) })
		if err != nil {
			return nil, err
		}
		return memory(anonymousMemory)(ctx, s)
	}
}
