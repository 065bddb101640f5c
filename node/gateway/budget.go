package gateway

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/quorate/quorate/node/client"
)

// These bound the memory that callers can tie up. They are apart, since a download may feed an upload.
const (
	// maxDownloads is how many large objects are sent at once.
	maxDownloads = 16
	// maxBuffered is the bytes of bodies that have been read, and not yet written to the nodes.
	maxBuffered = 64 * client.MaxSmall
	// maxQueueing ends the wait of a request that is behind stalled ones, or whose caller has gone unnoticed.
	maxQueueing = time.Minute
)

// claim waits, within ctx, for a part of a budget. The request has it until it ends, less what it
// gives back sooner. One under a hold does not wait, since those that have the budget may be waiting for that hold.
func (g *Gateway) claim(ctx context.Context, r *http.Request, budget *semaphore.Weighted, part int64) (keepOnly func(int64), err error) {
	if r.Header.Values(holdHeader) != nil {
		_, err := g.leases.find(r)
		return func(int64) {}, err
	}
	ctx, cancel := context.WithTimeout(ctx, maxQueueing)
	defer cancel()
	if err := budget.Acquire(ctx, part); err != nil {
		return nil, fmt.Errorf("the gateway is busy with other transfers, and this one did not get its turn: %w", err)
	}
	var kept atomic.Int64
	kept.Store(part)
	context.AfterFunc(r.Context(), func() { budget.Release(kept.Swap(0)) })
	return func(rest int64) {
		if rest < part && kept.CompareAndSwap(part, rest) {
			budget.Release(part - rest)
		}
	}, nil
}
