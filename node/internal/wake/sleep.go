package wake

import (
	"context"
	"time"
)

// Sleep waits for that long, unless ctx ends. It reports whether ctx is still alive.
func Sleep(ctx context.Context, d time.Duration) bool {
	Bell(nil).Await(ctx, d)
	return ctx.Err() == nil
}

// Await returns when the bell rings, ctx ends, or that long has passed.
func (b Bell) Await(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-b:
	case <-time.After(d):
	}
}
