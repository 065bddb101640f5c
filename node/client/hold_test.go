package client_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/quorate/quorate/node/client"
)

func TestContextEndsTheWaitForALockAndNotTheHold(t *testing.T) {
	t.Parallel()
	name, alice := fresh(t), open(t, shared.options("alice"))
	entering, entered := context.WithCancel(t.Context())
	hold, err := alice.Lock(entering, name)
	entered()
	check(t, err)

	bob, waits := waiter(t, "bob")
	is(t, "Try", errOf(bob.Lock(t.Context(), name, client.Try())), client.ErrBusy)
	waiting, cancel := context.WithCancel(t.Context())
	waited := make(chan error)
	go func() { waited <- errOf(bob.Lock(waiting, name, client.Lease(time.Minute))) }()
	if holder := <-waits; holder != "alice" {
		t.Errorf("bob waits for %q, want alice", holder)
	}
	cancel()
	is(t, "a cancelled Lock", <-waited, context.Canceled)
	deadline, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	is(t, "a Get with a deadline", errOf(bob.Get(deadline, name)), client.ErrBusy, context.DeadlineExceeded)

	check(t, errOf(hold.Put(t.Context(), nil)))
	check(t, hold.Release(entering))
	// Those who gave up have left the queue.
	beforeTheirLeasesEnd, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	check(t, errOf(alice.Lock(beforeTheirLeasesEnd, name)))
}

func TestHoldIsRenewedPastItsLease(t *testing.T) {
	t.Parallel()
	const lease = 3 * time.Second
	name, alice, bob := fresh(t), open(t, shared.options("alice")), open(t, shared.options("bob"))
	hold := lock(t, alice, name, client.Lease(lease))
	longer, cancel := context.WithTimeout(t.Context(), lease*3/2)
	defer cancel()
	is(t, "a rival's Lock", errOf(bob.Lock(longer, name)), client.ErrBusy)
	if left := hold.Remaining(); left <= 0 || left > lease {
		t.Errorf("%v remain of a lease of %v", left, lease)
	}
	check(t, hold.Release(t.Context()))
}

func TestReleasedHoldDoesNothingMore(t *testing.T) {
	t.Parallel()
	ctx, name, alice := t.Context(), fresh(t), open(t, shared.options("alice"))
	hold := lock(t, alice, name)
	check(t, hold.Release(ctx))
	is(t, "the hold's context", hold.Context().Err(), context.Canceled)

	next := lock(t, alice, name)
	check(t, hold.Release(ctx))
	is(t, "Get", errOf(hold.Get(ctx)), client.ErrLockLost)
	is(t, "Put", errOf(hold.Put(ctx, nil)), client.ErrLockLost)
	is(t, "a large Put", errOf(hold.Put(ctx, make([]byte, 2*client.MaxSmall))), client.ErrLockLost)
	check(t, errOf(next.Put(ctx, nil, client.IfVersion(0))))
	if next.Fence() <= hold.Fence() {
		t.Errorf("fence %d follows %d", next.Fence(), hold.Fence())
	}
}

func TestGroupSharesALockAndCannotWrite(t *testing.T) {
	t.Parallel()
	ctx, name, alice, bob := t.Context(), fresh(t), open(t, shared.options("alice")), open(t, shared.options("bob"))
	first := lock(t, alice, name, client.InGroup("blue"))
	second := lock(t, bob, name, client.InGroup("green", "blue"))
	if first.Group() != "blue" || second.Group() != "blue" || second.Fence() != 0 || second.Name() != name {
		t.Errorf("the holds are in %q and %q, the second on %q with fence %d", first.Group(), second.Group(), second.Name(), second.Fence())
	}
	is(t, "another group", errOf(bob.Lock(ctx, name, client.Shared(), client.Try())), client.ErrBusy)
	is(t, "Put", errOf(second.Put(ctx, nil)), client.ErrInvalid)
}

func TestGoroutinesTakeTurnsUnderOneHold(t *testing.T) {
	t.Parallel()
	ctx, hold := t.Context(), lock(t, open(t, shared.options("alice")), fresh(t))
	versions, errs := make([]uint64, 8), make([]error, 8)
	var writers sync.WaitGroup
	for i := range versions {
		writers.Go(func() {
			versions[i], errs[i] = hold.Put(ctx, []byte{byte(i)})
			if o, err := hold.Get(ctx, client.AtVersion(versions[i])); err != nil || !slices.Equal(o.Data, []byte{byte(i)}) {
				t.Errorf("version %d holds %v, %v; want %d", versions[i], o.Data, err, i)
			}
		})
	}
	writers.Wait()
	check(t, errors.Join(errs...))
	if slices.Sort(versions); !slices.Equal(versions, []uint64{1, 2, 3, 4, 5, 6, 7, 8}) {
		t.Errorf("the writes made the versions %v", versions)
	}
}
