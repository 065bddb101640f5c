package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/protocols/caller"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/names"
)

// DefaultLease is the lease of a lock without the [Lease] option.
const DefaultLease = lock.DefaultLease

// LockOption changes the terms of a lock, which by default is exclusive, has a
// lease of 10 s, and is waited for.
type LockOption func(*caller.Terms)

// Shared takes a read lock, which readers share.
func Shared() LockOption { return InGroup(lock.ReadGroup) }

// InGroup shares the lock with holders of the same group. Of several groups, any
// will do, and [Hold.Group] says which it was.
func InGroup(groups ...string) LockOption {
	return func(t *caller.Terms) { t.Groups = append(t.Groups, groups...) }
}

// Lease sets how long the lock outlives a holder that vanishes: 1 s to 60 s.
func Lease(d time.Duration) LockOption { return func(t *caller.Terms) { t.Lease = d } }

// Try fails with [ErrBusy] rather than wait for a holder.
func Try() LockOption { return func(t *caller.Terms) { t.Try = true } }

// Durable drops the lease once the lock is entered. The hold then outlives the client
// and every outage, until [Hold.Release], [Client.Close] or [Client.ForceUnlock].
func Durable() LockOption { return func(t *caller.Terms) { t.Durable = true } }

// Hold is a lock that the client is in. It is renewed until [Hold.Release], and is
// safe for concurrent use.
type Hold struct {
	client      *Client
	name, group string
	fence       uint64
	ctx         context.Context
	end         context.CancelCauseFunc
	safeUntil   atomic.Int64

	// Whoever has the token in turn has these to itself, once it has stopped the keeper.
	turn       chan struct{}
	port       *port
	inner      *caller.Hold // nil once released
	keeper     *time.Timer  // starts it
	stopKeeper context.CancelFunc
	kept       chan struct{} // receives when the keeper has stopped
	unhook     func() bool
}

// errReleased is the cause of the end of a hold that was not lost.
var errReleased = fault.Because(ErrLockLost, "the lock was released", context.Canceled)

// Lock takes the lock on a name. The context bounds only the wait for it.
func (c *Client) Lock(ctx context.Context, name string, options ...LockOption) (*Hold, error) {
	terms := caller.Terms{Lease: DefaultLease}
	for _, option := range options {
		option(&terms)
	}
	name, err := names.Clean(name)
	if err = errors.Join(err, lock.CheckTerms(terms.Groups, terms.Lease)); err != nil {
		return nil, err
	}
	p, err := c.admit(ctx, 0)
	if err != nil {
		return nil, err
	}
	inner, err := c.on(name).Lock(p, name, terms)
	if err != nil {
		p.close()
		return nil, err
	}
	p.leave()
	h := &Hold{
		client: c, name: name, group: inner.Group(), fence: inner.Fence(),
		turn: make(chan struct{}, 1), port: p, inner: inner, kept: make(chan struct{}, 1),
	}
	h.ctx, h.end = context.WithCancelCause(context.Background())
	p.look = h.look
	h.unhook = context.AfterFunc(c.closing, func() { _ = h.Release(context.Background()) })
	h.resume(2 * time.Millisecond) // a new hold is often used or released at once
	return h, nil
}

func (h *Hold) look() {
	h.safeUntil.Store(int64(h.inner.SafeUntil()))
	if err := h.inner.Err(); err != nil {
		h.end(err)
	}
}

// resume has a goroutine keep the hold until the next turn, unless that comes within the delay.
func (h *Hold) resume(delay time.Duration) {
	h.look()
	h.port.forget(h.inner.ID())
	h.port.ctx, h.stopKeeper = context.WithCancel(context.Background())
	h.keeper = time.AfterFunc(delay, func() {
		_ = h.inner.Keep() // look reports a loss
		h.look()
		h.kept <- struct{}{}
	})
	h.turn <- struct{}{}
}

// inTurn runs f in the keeper's place, unless ctx has ended or the hold was released.
func (h *Hold) inTurn(ctx context.Context, f func() error) error {
	select {
	case <-h.turn:
	default:
		select {
		case <-h.turn:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if h.inner == nil || ctx.Err() != nil {
		h.turn <- struct{}{}
		return cmp.Or(context.Cause(h.ctx), ctx.Err())
	}
	if h.stopKeeper(); !h.keeper.Stop() {
		<-h.kept
	}
	h.port.ctx = ctx
	err := f()
	if h.inner == nil {
		h.turn <- struct{}{}
	} else {
		h.resume(0)
	}
	return err
}

// inRoom is [Hold.inTurn] for an operation that sends that many bytes. The hold is kept while it waits for room.
func (h *Hold) inRoom(ctx context.Context, bytes int, f func() error) error {
	leave, err := h.client.operations.enter(ctx, bytes)
	if err != nil {
		return err
	}
	defer leave()
	return h.inTurn(ctx, f)
}

// Name returns the name that is held.
func (h *Hold) Name() string { return h.name }

// Fence returns a number greater than that of every earlier exclusive holder of
// the name. It is zero for a shared hold.
func (h *Hold) Fence() uint64 { return h.fence }

// Group returns the group that shares the hold, which is empty if it is exclusive.
func (h *Hold) Group() string { return h.group }

// Context ends when the hold does. If it is lost, that is a fifth of the lease
// before anyone else can enter, and the cause matches [ErrLockLost].
func (h *Hold) Context() context.Context { return h.ctx }

// Remaining returns for how long nobody else can enter, even if no renewal gets
// through and unless the hold is released.
func (h *Hold) Remaining() time.Duration {
	return max(time.Duration(h.safeUntil.Load())-clock.Now().Mono, 0)
}

// Get is [Client.Get] under the hold.
func (h *Hold) Get(ctx context.Context, options ...ReadOption) (Object, error) {
	which, err := selector(options)
	if err != nil {
		return Object{}, err
	}
	var o caller.Object
	err = h.inRoom(ctx, 0, func() (err error) {
		o, err = h.inner.Read(which.Version)
		return err
	})
	return h.client.object(ctx, which, o, err)
}

// Put is [Client.Put] under the hold, which must be exclusive.
func (h *Hold) Put(ctx context.Context, data []byte, options ...WriteOption) (uint64, error) {
	return h.write(ctx, change(caller.Change{Data: data}, options))
}

// Remove is [Client.Remove] under the hold, which must be exclusive.
func (h *Hold) Remove(ctx context.Context, options ...WriteOption) (uint64, error) {
	return h.write(ctx, change(caller.Change{Delete: true}, options))
}

func (h *Hold) write(ctx context.Context, change caller.Change) (uint64, error) {
	return h.client.propose(ctx, change, func(r io.Reader) (Content, error) { return h.upload(ctx, r) }, func(change caller.Change) (version uint64, err error) {
		err = h.inRoom(ctx, len(change.Data), func() (err error) {
			version, err = h.inner.Write(change)
			return err
		})
		return version, err
	})
}

// Release gives the lock up, even if ctx has ended. It returns [ErrLockLost] if the
// hold was lost before. Further calls do nothing.
func (h *Hold) Release(ctx context.Context) error {
	var result error
	_ = h.inTurn(context.WithoutCancel(ctx), func() error { // fails only if it was released before
		h.unhook()
		h.look()
		h.end(errReleased)
		h.port.ctx, h.port.look = ctx, nil
		result = h.inner.Release()
		h.inner = nil
		h.port.close()
		return nil
	})
	return result
}
