package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/quorate/quorate/node/client"
)

// flooded times one `quorate get` of bob's, while alice writes as fast as she can from many clients.
func flooded(ctx context.Context, s *session) (figures []float64, err error) {
	const clients, writersEach = 256, 16
	if _, err := s.Put(ctx, s.name(0), s.value); err != nil {
		return nil, err
	}
	flood, stop := context.WithCancel(ctx)
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	for i := range clients {
		c, err := client.Open(ctx, client.Options{Home: s.net.Home("alice")})
		if err != nil {
			return nil, err
		}
		writers.Go(func() {
			l := load{func(ctx context.Context, writer, _ int) error {
				_, _ = c.Put(ctx, s.name(1+i*writersEach+writer), s.value) // the flooder may well time out
				return ctx.Err()
			}, make([]int, writersEach)}
			_, _, _ = l.run(flood, time.Hour, maxOps)
			_ = c.Close()
		})
	}
	s.settle = nil // the flood goes on
	return s.measure(ctx, 1, func(ctx context.Context, _, _ int) error {
		out, err := s.command(ctx, "bob", "get", s.name(0)).CombinedOutput()
		if err != nil || !bytes.HasSuffix(out, s.value) {
			return errors.Join(err, fmt.Errorf("bob was not served: %.300q", out))
		}
		return nil
	})
}
