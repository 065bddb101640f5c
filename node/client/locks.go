package client

import (
	"context"
	"iter"
	"strings"
	"time"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/protocols/caller"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/names"
)

// LockRequest is a holder or a waiter.
type LockRequest struct {
	Name string `json:"name"`
	User string `json:"user"`
	// State is held, waiting or stale. The last is a durable grant that only a few
	// nodes have, because they missed its end or its holder died while taking it.
	State string `json:"state"`
	// Group is empty for an exclusive request. A waiter may have several, with commas.
	Group   string `json:"group"`
	Fence   uint64 `json:"fence"`
	Durable bool   `json:"durable"`
	// Since is when it was granted or began to wait, by the nodes' clocks.
	Since time.Time `json:"since"`
}

func lockRequest(r caller.Request) LockRequest {
	request := LockRequest{
		Name: r.Name, User: r.User, State: string(r.State), Group: strings.Join(r.Groups, ","),
		Durable: r.Durable, Since: clock.Date(r.SinceMs * 1000),
	}
	if r.State != caller.Waiting {
		request.Fence = r.Fence
	}
	return request
}

// Locks yields the holders and waiters of the names that start with prefix and on
// which the user has a right. An error is the last thing that it yields.
func (c *Client) Locks(ctx context.Context, prefix string) iter.Seq2[LockRequest, error] {
	return c.listed(ctx, prefix, lockRequest, c.caller.Locks)
}

// ForceUnlock ends the holds on a name, and returns them. It takes the write right,
// or an admin. A leased hold is no longer renewed, and ends when its holder notices
// or its lease does. A durable one ends at once, even if its holder is still at work:
// only its fence then protects the data.
func (c *Client) ForceUnlock(ctx context.Context, name string) ([]LockRequest, error) {
	ended, err := c.run(ctx, name, 0, func(p *port, name string) ([]caller.Request, error) { return c.caller.Unlock(p, name) })
	if err != nil {
		return nil, err
	}
	var holders []LockRequest
	for _, r := range ended {
		holders = append(holders, lockRequest(r))
	}
	return holders, nil
}

// CheckOnceKey says what is wrong, if anything, with a key for [Hold.Done].
func CheckOnceKey(key string) error {
	_, err := names.Marker("", key)
	return err
}

// Done reports whether [Hold.MarkDone] was ever called with this key under the name.
// Together they run a job once for each key. They need only the lock right, and do
// not touch the object of that name.
func (h *Hold) Done(ctx context.Context, key string) (done bool, err error) {
	err = h.onMarker(ctx, key, func(p *port, marker string) (err error) {
		done, err = h.client.on(marker).Exists(p, marker)
		return err
	})
	return done, err
}

// MarkDone records for good that the job with this key has succeeded.
func (h *Hold) MarkDone(ctx context.Context, key string) error {
	return h.onMarker(ctx, key, func(p *port, marker string) error {
		_, err := h.client.on(marker).Write(p, marker, caller.Change{})
		return err
	})
}

func (h *Hold) onMarker(ctx context.Context, key string, f func(*port, string) error) error {
	marker, err := names.Marker(h.name, key)
	if err != nil {
		return err
	}
	if h.group != "" {
		return fault.New(ErrInvalid, "%q is held by the group %s, and a once-only run takes an exclusive hold", h.name, h.group)
	}
	if err := context.Cause(h.ctx); err != nil {
		return err
	}
	p, err := h.client.newPort(ctx)
	if err != nil {
		return err
	}
	defer p.close()
	if err := f(p, marker); err != nil {
		return err
	}
	return context.Cause(h.ctx)
}
