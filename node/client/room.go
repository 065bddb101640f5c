package client

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/quorate/quorate/protocols/fault"
)

// A room lets in only as much work as the nodes get through well within the client's
// patience. The rest waits its turn, before any of its clocks has started.
type room struct{ *semaphore.Weighted }

const (
	roomBytes = 8 << 20
	// leastBytes is what anything counts for, so that at most 1,024 are let in.
	leastBytes = 8 << 10
)

func newRoom() room { return room{semaphore.NewWeighted(roomBytes)} }

// enter waits for room for something that moves that many bytes. Leave may be called again.
func (r room) enter(ctx context.Context, bytes int) (leave func(), err error) {
	weight := int64(min(max(bytes, leastBytes), roomBytes))
	if !r.TryAcquire(weight) {
		if err := r.Acquire(ctx, weight); errors.Is(err, context.DeadlineExceeded) {
			return nil, fault.Because(ErrBusy, "this client has more under way than the nodes got through in time; nothing was changed, so try again later", err)
		} else if err != nil {
			return nil, err
		}
	}
	return sync.OnceFunc(func() { r.Release(weight) }), nil
}
