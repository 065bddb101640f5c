package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"syscall"

	"github.com/quorate/quorate/node/client"
)

func (c *channel) open(ctx context.Context, s *session, user string) (*client.Client, error) {
	opened, err := client.Open(ctx, client.Options{Home: s.net.Home(user)})
	if err == nil {
		c.closers = append(c.closers, opened.Close)
	}
	return opened, err
}

// addTopic adds one with the default policy, under the workload's name.
func (c *channel) addTopic(ctx context.Context, s *session) error {
	admin, err := c.open(ctx, s, "admin")
	if err != nil {
		return err
	}
	return admin.AddTopic(ctx, client.Topic{Name: s.prefix})
}

// ourEvents goes through the Go client. Each subscriber has a client of its own, and saves
// its cursor and reports its deliveries as `quorate sub` does.
func ourEvents(senders int) func(context.Context, *session, *channel) error {
	return func(ctx context.Context, s *session, c *channel) error {
		if err := c.addTopic(ctx, s); err != nil {
			return err
		}
		for i := range c.receive {
			if err := c.subscribe(ctx, s, i); err != nil {
				return err
			}
		}
		var publishers []*client.Publisher
		for range senders {
			p, err := s.Publisher(ctx, s.prefix, client.PublishOptions{})
			if err != nil {
				return err
			}
			publishers, c.closers = append(publishers, p), append(c.closers, func() error { return p.Close(context.WithoutCancel(ctx)) })
		}
		sent := 0
		c.senders, c.send = senders, func(ctx context.Context, body []byte) error {
			_, err := publishers[sent%senders].Send(ctx, body, nil)
			sent++
			return err
		}
		return nil
	}
}

func (c *channel) subscribe(ctx context.Context, s *session, i int) error {
	bob, err := c.open(ctx, s, "bob")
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
	return nil
}

// commandEvents goes through one `quorate pub --lines`, and a `quorate sub` for each subscriber.
func commandEvents(ctx context.Context, s *session, c *channel) error {
	if err := c.addTopic(ctx, s); err != nil {
		return err
	}
	for i := range c.receive {
		sub := s.command(ctx, "bob", "sub", s.prefix, "--from-start", "--name", fmt.Sprint(i))
		stdout, err := sub.StdoutPipe()
		if err := cmp.Or(err, sub.Start()); err != nil {
			return err
		}
		c.closers = append(c.closers, func() error {
			err := sub.Process.Signal(syscall.SIGTERM)
			_ = sub.Wait() // its exit code tells of the signal
			return err
		})
		lines := bufio.NewReaderSize(stdout, 1<<20)
		c.receive[i] = func(ctx context.Context) ([]byte, error) {
			defer context.AfterFunc(ctx, func() { _ = stdout.Close() })()
			line, err := lines.ReadSlice('\n')
			return bytes.TrimSuffix(line, []byte("\n")), err
		}
	}
	pub := s.command(context.WithoutCancel(ctx), "alice", "pub", s.prefix, "--lines")
	pub.Stderr = os.Stderr
	stdin, err := pub.StdinPipe()
	if err := cmp.Or(err, pub.Start()); err != nil {
		return err
	}
	c.closers = append(c.closers, pub.Wait, stdin.Close)
	c.senders, c.send = 1, func(_ context.Context, body []byte) error {
		_, err := stdin.Write(append(body, '\n'))
		return err
	}
	return nil
}
