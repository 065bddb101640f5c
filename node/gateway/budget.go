package gateway

import (
	"context"
	"net/http"

	"golang.org/x/sync/semaphore"

	"github.com/quorate/quorate/node/client"
)

// These bound the memory that callers can tie up. They are apart, so that a download which
// feeds an upload cannot wait for itself.
const (
	// maxDownloads is how many large objects are sent at once.
	maxDownloads = 16
	// maxBuffered is the bytes of bodies that have been read, and not yet written to the nodes.
	maxBuffered = 64 * client.MaxSmall
)

// claim waits, within ctx, for a part of a budget, which the request then has until it ends.
// A request under a hold does not wait, since those that have the budget may be waiting for that hold.
func claim(ctx context.Context, r *http.Request, budget *semaphore.Weighted, part int64) error {
	if r.Header.Values(holdHeader) != nil {
		return nil
	}
	err := budget.Acquire(ctx, part)
	if err == nil {
		context.AfterFunc(r.Context(), func() { budget.Release(part) })
	}
	return err
}
