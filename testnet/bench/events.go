package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	subscribers = 3
	// ahead is how far a publisher may run ahead of the slowest subscriber.
	ahead = 4096
	// An event is its number, in this many digits, and padding.
	digits = 10
)

// channel is a way from one publisher to the subscribers.
type channel struct {
	send    func(ctx context.Context, body []byte) error
	receive [subscribers]func(ctx context.Context) ([]byte, error)
	// senders take turns, and each one's events must keep their order. With none, no order is checked.
	senders int
	closers []func() error
}

// delivering measures the events that reach every subscriber, with that many on their way
// at most. With one, each operation is the way of an event to the last subscriber.
func delivering(window int, open func(context.Context, *session, *channel) error) ourRun {
	return func(ctx context.Context, s *session) (figures []float64, err error) {
		var c channel
		defer func() {
			for i := range c.closers {
				err = errors.Join(err, c.closers[len(c.closers)-1-i]())
			}
		}()
		ctx, stop := context.WithTimeout(ctx, time.Minute+time.Duration(*trials)**duration)
		defer stop()
		if err := open(ctx, s, &c); err != nil {
			return nil, err
		}
		return c.measure(ctx, s, window)
	}
}

func (c *channel) measure(ctx context.Context, s *session, window int) ([]float64, error) {
	ctx, fail := context.WithCancelCause(ctx)
	var readers sync.WaitGroup
	defer readers.Wait()
	defer fail(nil)
	padding := strings.Repeat("x", max(*size-digits, 0))
	var owed [subscribers]chan struct{}
	for i, receive := range c.receive {
		owed[i] = make(chan struct{}, window)
		readers.Go(func() {
			for got := make([]int, c.senders); ; {
				body, err := receive(ctx)
				if err = cmp.Or(err, checkEvent(body, padding, got)); err != nil {
					fail(err)
					return
				}
				select {
				case <-owed[i]:
				default:
					fail(errors.New("more events came than were sent"))
				}
			}
		})
	}
	await := func() error {
		for _, room := range owed {
			select {
			case room <- struct{}{}:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		return nil
	}
	figures, err := s.measure(ctx, 1, func(ctx context.Context, _, i int) error {
		if err := await(); err != nil {
			return err
		}
		return c.send(ctx, fmt.Appendf(make([]byte, 0, digits+len(padding)), "%0*d%s", digits, i, padding))
	})
	for range window { // which takes the delivery of all that was sent
		err = cmp.Or(err, await())
	}
	return figures, err
}

// checkEvent counts an event in got, which has how many came from each sender.
func checkEvent(body []byte, padding string, got []int) error {
	split := min(len(body), digits)
	i, err := strconv.Atoi(string(body[:split]))
	if err != nil || i < 0 || string(body[split:]) != padding {
		return fmt.Errorf("the event %.20q was never sent", body)
	}
	if senders := len(got); senders > 0 {
		if got[i%senders]++; got[i%senders] != i/senders+1 {
			return fmt.Errorf("event %d came out of turn", i)
		}
	}
	return nil
}
