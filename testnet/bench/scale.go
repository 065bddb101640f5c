package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/quorate/quorate/node/client"
)

// drain queues waiters behind one holder, and gives the time for each hand-over. It
// stays level if draining is linear.
func drain(waiters int) ourRun {
	return func(ctx context.Context, s *session) (figures []float64, err error) {
		s.fences = make([]uint64, 1)
		for range *trials {
			first, err := s.Lock(ctx, s.name(0))
			if err != nil {
				return nil, err
			}
			errs := make([]error, waiters)
			var all sync.WaitGroup
			for i := range waiters {
				all.Go(func() { errs[i] = s.contend(ctx, i, 0) })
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

// lockedOnce locks that many names once each, and gives the largest node's memory
// afterwards, without the files that it has mapped.
func lockedOnce(count int) ourRun {
	return func(ctx context.Context, s *session) ([]float64, error) {
		if err := s.once(ctx, count, func(name string) error { return s.lockName(ctx, name) }); err != nil {
			return nil, err
		}
		return memory(anonymousMemory)(ctx, s)
	}
}

// ticketed gives carol that many tickets, and times her `quorate get`. It logs the granting, and her Go client's reads.
func ticketed(count int) ourRun {
	return func(ctx context.Context, s *session) (_ []float64, err error) {
		admin, err := client.Open(ctx, client.Options{Home: s.net.Home("admin")})
		if err != nil {
			return nil, err
		}
		start := time.Now()
		for i := 0; i < count && err == nil; i++ {
			err = admin.Grant(ctx, "carol", client.Ticket{Rights: []string{"read"}, Scope: fmt.Sprint(s.name(i), "/")})
		}
		log.Printf("%s: a grant takes %v", s.prefix, time.Since(start)/time.Duration(count))
		name := s.name(count-1) + "/a"
		_, putErr := s.Put(ctx, name, s.value)
		if err := errors.Join(err, putErr, admin.Close()); err != nil {
			return nil, err
		}
		carol, err := client.Open(ctx, client.Options{Home: s.net.Home("carol")})
		if err != nil {
			return nil, err
		}
		reads, err := (&meter{unit: millis}).measure(ctx, 1, func(ctx context.Context, _, _ int) error {
			o, err := carol.Get(ctx, name)
			return s.check(o.Data, err)
		})
		if err := errors.Join(err, carol.Close()); err != nil {
			return nil, err
		}
		log.Printf("%s: the Go client reads in %s", s.prefix, millis.format(median(reads)))
		return s.measure(ctx, 1, func(ctx context.Context, _, _ int) error {
			return s.check(output(s.command(ctx, "carol", "get", name)))
		})
	}
}
