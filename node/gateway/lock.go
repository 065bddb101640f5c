package gateway

import (
	"context"
	"crypto/rand"
	"net/http"
	"sync"
	"time"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/fault"
)

const (
	holdHeader = "Quorate-Hold"
	maxLeases  = 10_000
)

// lease is a hold that the gateway keeps for an HTTP client. Nothing can tell that client
// of a loss, so the hold is never given up before the time that it was last promised,
// except at its own request.
type lease struct {
	*client.Hold
	id     string
	ttl    time.Duration
	expiry *time.Timer
}

type leases struct {
	open sync.WaitGroup // one for each that is not yet released

	mu       sync.Mutex
	byID     map[string]*lease
	draining bool
}

// grant is the answer to a request for a lock, or for its renewal.
type grant struct {
	Hold  string `json:"hold"`
	Fence uint64 `json:"fence"`
	Group string `json:"group"`
	// ValidMs counts from the request, so that its sender needs no clock but its own.
	ValidMs int64 `json:"valid_ms"`
}

// promise follows the start of the lease's timer.
func (l *lease) promise(asked, started time.Time) grant {
	valid := started.Sub(asked) + min(l.ttl, l.Remaining())
	return grant{l.id, l.Fence(), l.Group(), valid.Milliseconds()}
}

func (s *leases) add(hold *client.Hold, ttl time.Duration, asked time.Time) (grant, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draining || len(s.byID) >= maxLeases {
		return grant{}, refuse(http.StatusServiceUnavailable, "other", "the gateway is stopping, or has %d holds already; use another", maxLeases)
	}
	l, now := &lease{Hold: hold, id: rand.Text(), ttl: ttl}, time.Now()
	l.expiry = time.AfterFunc(ttl, func() { _ = s.end(l) }) // nobody is left to tell
	s.byID[l.id] = l
	s.open.Add(1)
	return l.promise(asked, now), nil
}

func notHeld(name string) error {
	return fault.New(client.ErrLockLost, "this gateway has no such hold on %q: it was released, or not renewed in time; stop the work that it guarded", name)
}

// find returns the lease that a request names, which may have been lost.
func (s *leases) find(r *http.Request) (*lease, error) {
	name, err := client.CleanName(r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	id := r.Header.Get(holdHeader)
	if id == "" {
		return nil, fault.New(client.ErrInvalid, "give the id of the hold in the header %s", holdHeader)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.byID[id]; l != nil && l.Name() == name {
		return l, nil
	}
	return nil, notHeld(name)
}

func (s *leases) renew(l *lease) (grant, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	switch {
	case l.Context().Err() != nil:
		return grant{}, context.Cause(l.Context())
	case s.draining:
		return grant{}, fault.New(client.ErrLockLost, "the gateway is stopping, and renews no hold; stop the work on %q, and release it", l.Name())
	case !l.expiry.Stop():
		return grant{}, notHeld(l.Name())
	}
	l.expiry.Reset(l.ttl)
	return l.promise(now, now), nil
}

func (s *leases) end(l *lease) error {
	s.mu.Lock()
	l.expiry.Stop()
	_, open := s.byID[l.id]
	delete(s.byID, l.id)
	s.mu.Unlock()
	if !open {
		return notHeld(l.Name())
	}
	defer s.open.Done()
	return l.Release(context.Background())
}

// drain gives out no more time, and waits until what was given has passed.
func (g *Gateway) drain() {
	s := &g.leases
	s.mu.Lock()
	s.draining = true
	open := len(s.byID)
	s.mu.Unlock()
	if open > 0 {
		g.notice("waiting until the locks that were given out, %d in all, are released or run out", open)
	}
	s.open.Wait()
}

func (g *Gateway) acquire(w http.ResponseWriter, r *http.Request) error {
	asked := time.Now()
	q := parameters(r, "ttl", "read", "group", "try", "timeout")
	ttl, timeout := q.duration("ttl", client.DefaultLease), q.duration("timeout", g.config.Timeout)
	options := []client.LockOption{client.Lease(ttl), client.InGroup(q.Values["group"]...)}
	if q.flag("read") {
		if options = append(options, client.Shared()); q.Has("group") {
			q.fail("read does not go with group")
		}
	}
	if q.flag("try") {
		options = append(options, client.Try())
	}
	if r.ContentLength != 0 {
		q.fail("a request for a lock has no body: put its terms in the query, as in ?ttl=30s")
	}
	if q.err != nil {
		return q.err
	}
	ctx, cancel := within(r.Context(), timeout)
	defer cancel()
	hold, err := g.config.Client.Lock(ctx, r.PathValue("name"), options...)
	if err != nil {
		return err
	}
	granted, err := g.leases.add(hold, ttl, asked)
	if err != nil {
		_ = hold.Release(ctx) // it was never used
		return err
	}
	return reply(w, http.StatusOK, granted)
}

func (g *Gateway) renew(w http.ResponseWriter, r *http.Request) error {
	if err := parameters(r).err; err != nil {
		return err
	}
	l, err := g.leases.find(r)
	if err != nil {
		return err
	}
	granted, err := g.leases.renew(l)
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, granted)
}

func (g *Gateway) release(w http.ResponseWriter, r *http.Request) error {
	l, err := g.leases.find(r)
	if err == nil {
		err = g.leases.end(l)
	}
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func (g *Gateway) listLocks(w http.ResponseWriter, r *http.Request) error {
	return replyUnder(w, r, g.config.Client.Locks)
}
