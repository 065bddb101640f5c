package console

import (
	"bytes"
	"context"
	"time"
)

// restFactor is how many times as long as an answer took the swarm is then left alone.
const restFactor = 10

// pace is the time between two questions: busy after news, and up to quiet without.
type pace struct{ busy, quiet time.Duration }

// poll asks again and again, until that is of no use.
func poll[T any](p pace, ask func(context.Context) (T, error)) source {
	return func(ctx context.Context, publish func(update)) {
		var previous []byte
		for wait := p.busy; ; {
			start := time.Now()
			u := newUpdate(ask(ctx))
			if publish(u); u.final() {
				return
			}
			if wait = min(wait*3/2, p.quiet); !bytes.Equal(u.Data, previous) {
				wait, previous = p.busy, u.Data
			}
			rest := wait
			if u.Error == "" { // an outage is slow to show, and its end should not be
				rest = max(wait, restFactor*time.Since(start))
			}
			if !sleep(ctx, rest) {
				return
			}
		}
	}
}

func sleep(ctx context.Context, d time.Duration) (awoke bool) {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
