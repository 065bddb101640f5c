package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/quorate/quorate/node/client"
)

const (
	subscribers = 3
	// ahead is how far a publisher may run ahead of the slowest subscriber.
	ahead = 4096
)

// channel is a way from one publisher to the subscribers.
type channel struct {
	send    func(ctx context.Context, body []byte) error
	receive [subscribers]func(ctx context.Context) ([]byte, error)
	ordered bool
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
	var owed [subscribers]chan struct{}
	for i, receive := range c.receive {
		owed[i] = make(chan struct{}, window)
		readers.Go(func() {
			for next := uint64(0); ; next++ {
				body, err := receive(ctx)
				if err != nil || len(body) != len(s.value) || c.ordered && binary.BigEndian.Uint64(body) != next {
					fail(cmp.Or(err, fmt.Errorf("event %d is not the one that was sent", next)))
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
		return c.send(ctx, append(binary.BigEndian.AppendUint64(make([]byte, 0, len(s.value)), uint64(i)), s.value[8:]...))
	})
	for range window { // which takes the delivery of all that was sent
		err = cmp.Or(err, await())
	}
	return figures, err
}

// ourEvents is a topic with the default policy. Each subscriber has a client of its own, and
// saves its cursor and reports its deliveries as `quorate sub` does.
func ourEvents(ctx context.Context, s *session, c *channel) error {
	open := func(user string) (*client.Client, error) {
		opened, err := client.Open(ctx, client.Options{Home: s.net.Home(user)})
		if err == nil {
			c.closers = append(c.closers, opened.Close)
		}
		return opened, err
	}
	admin, err := open("admin")
	if err != nil {
		return err
	}
	if err := admin.AddTopic(ctx, client.Topic{Name: s.prefix}); err != nil {
		return err
	}
	for i := range c.receive {
		bob, err := open("bob")
		if err != nil {
			return err
		}
		sub, err := bob.Subscribe(ctx, s.prefix, client.SubscribeOptions{Name: fmt.Sprint(i)})
		if err != nil {
			return err
		}
		c.closers = append(c.closers, sub.Close)
		c.receive[i] = func(ctx context.Context) ([]byte, error) {
			if !sub.Ready() {
				if err := sub.Commit(); err != nil {
					return nil, err
				}
			}
			e, err := sub.Next(ctx)
			return e.Body, err
		}
	}
	p, err := s.Publisher(ctx, s.prefix, client.PublishOptions{})
	if err != nil {
		return err
	}
	c.ordered, c.closers = true, append(c.closers, func() error { return p.Close(context.WithoutCancel(ctx)) })
	c.send = func(ctx context.Context, body []byte) error {
		_, err := p.Send(ctx, body, nil)
		return err
	}
	return nil
}
