package client_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/quorate/quorate/node/client"
)

func locks(t *testing.T, c *client.Client, prefix string) (requests []client.LockRequest) {
	t.Helper()
	for r, err := range c.Locks(t.Context(), prefix) {
		check(t, err)
		requests = append(requests, r)
	}
	return requests
}

// awaitLoss returns once the hold's context has ended, and checks that it was lost.
func awaitLoss(t *testing.T, hold *client.Hold) {
	t.Helper()
	select {
	case <-hold.Context().Done():
	case <-time.After(hung):
		t.Fatal("the hold's context does not end")
	}
	is(t, "the cause of the hold's end", context.Cause(hold.Context()), client.ErrLockLost)
}

func TestDurableHoldEndsWithReleaseOrClose(t *testing.T) {
	t.Parallel()
	ctx, name, alice, bob := t.Context(), fresh(t), open(t, shared.options("alice")), open(t, shared.options("bob"))
	first := lock(t, alice, name, client.Durable())
	if got := locks(t, bob, name); len(got) != 1 || !got[0].Durable || got[0].State != "held" || got[0].User != "alice" || got[0].Fence != first.Fence() {
		t.Errorf("a durable hold with fence %d is listed as %+v", first.Fence(), got)
	}
	is(t, "a rival's Lock", errOf(bob.Lock(ctx, name, client.Try())), client.ErrBusy)
	check(t, errOf(first.Put(ctx, nil)))
	check(t, first.Release(ctx))

	second := lock(t, bob, name, client.Durable(), client.Try())
	check(t, bob.Close())
	if third := lock(t, alice, name, client.Try()); second.Fence() <= first.Fence() || third.Fence() <= second.Fence() {
		t.Errorf("the fences are %d, %d and %d", first.Fence(), second.Fence(), third.Fence())
	}
}

func TestForceUnlockFencesOffADurableHolder(t *testing.T) {
	t.Parallel()
	ctx, name, alice, bob := t.Context(), fresh(t), open(t, shared.options("alice")), open(t, shared.options("bob"))
	hold := lock(t, alice, name, client.Durable())
	is(t, "ForceUnlock with no right", errOf(open(t, shared.options("carol")).ForceUnlock(ctx, name)), client.ErrDenied)
	ended, err := bob.ForceUnlock(ctx, name)
	if err != nil || len(ended) != 1 || ended[0].User != "alice" || ended[0].Fence != hold.Fence() || !ended[0].Durable {
		t.Fatalf("ForceUnlock of fence %d returned %+v, %v", hold.Fence(), ended, err)
	}
	next := lock(t, bob, name, client.Try())
	if next.Fence() <= hold.Fence() {
		t.Errorf("fence %d follows %d", next.Fence(), hold.Fence())
	}
	is(t, "a late Put", errOf(hold.Put(ctx, nil)), client.ErrLockLost)
	awaitLoss(t, hold)
	is(t, "Release", hold.Release(ctx), client.ErrLockLost)
	check(t, errOf(next.Put(ctx, nil, client.IfVersion(0))))

	check(t, next.Release(ctx))
	if ended, err := bob.ForceUnlock(ctx, name); err != nil || len(ended) != 0 {
		t.Errorf("ForceUnlock of a free name returned %+v, %v", ended, err)
	}
}

func TestContextOfAForcedHoldEndsBeforeAnotherEnters(t *testing.T) {
	t.Parallel()
	ctx, name, alice, bob := t.Context(), fresh(t), open(t, shared.options("alice")), open(t, shared.options("bob"))
	hold := lock(t, alice, name, client.Lease(3*time.Second))
	check(t, errOf(bob.ForceUnlock(ctx, name)))
	lock(t, bob, name)
	is(t, "the cause of the hold's end", context.Cause(hold.Context()), client.ErrLockLost)
	if left := hold.Remaining(); left != 0 {
		t.Errorf("another is in, and the hold counts on %v more", left)
	}
	is(t, "Release", hold.Release(ctx), client.ErrLockLost)
}

func TestContextOfALeasedHoldEndsWithoutAQuorum(t *testing.T) {
	t.Parallel()
	s := swarm{dir: t.TempDir()}
	t.Cleanup(func() { check(t, s.close()) })
	check(t, s.start())
	alice := open(t, s.options("alice"))
	durable := lock(t, alice, "durable", client.Durable(), client.Lease(3*time.Second))
	leased := lock(t, alice, "leased", client.Lease(3*time.Second))
	gone := s.nodes[2:]
	s.nodes = s.nodes[:2]
	check(t, errors.Join(gone[0].Close(), gone[1].Close()))

	awaitLoss(t, leased)
	left := leased.Remaining()
	if left == 0 {
		t.Error("the context ended with no time left to stop work")
	}
	is(t, "Put", errOf(leased.Put(t.Context(), nil)), client.ErrLockLost)
	time.Sleep(left)
	check(t, context.Cause(durable.Context()))
	brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	is(t, "the durable hold's Release", durable.Release(brief), client.ErrNoQuorum)
}

func TestLocksSpansPages(t *testing.T) {
	t.Parallel()
	// A page of 500 ends among the readers of one name.
	const single, readers = 490, 30
	prefix, alice := fresh(t)+"/", open(t, shared.options("alice"))
	var want []string
	errs := make([]error, single+readers+1)
	var lockers sync.WaitGroup
	for i := range errs {
		name, options := fmt.Sprintf("%s%03d", prefix, i), []client.LockOption{client.Lease(time.Minute)}
		if i >= single && i < single+readers {
			name, options = fmt.Sprint(prefix, single), append(options, client.Shared())
		}
		want = append(want, name+" held")
		lockers.Go(func() { _, errs[i] = alice.Lock(t.Context(), name, options...) })
	}
	lockers.Wait()
	check(t, errors.Join(errs...))

	var got []string
	for _, r := range locks(t, open(t, shared.options("bob")), prefix) {
		got = append(got, r.Name+" "+r.State)
	}
	if !slices.Equal(got, want) {
		t.Errorf("%d holds are listed as %d: %q", len(want), len(got), got)
	}
	for r, err := range alice.Locks(t.Context(), prefix) {
		if err != nil || r.Name != prefix+"000" {
			t.Errorf("the listing starts with %+v, %v", r, err)
		}
		break // the iterator must stop too
	}
}

func TestDoneKnowsOnlyTheKeysMarkedUnderItsName(t *testing.T) {
	t.Parallel()
	ctx, name, alice, bob := t.Context(), fresh(t), open(t, shared.options("alice")), open(t, shared.options("bob"))
	wantDone := func(hold *client.Hold, key string, want bool) {
		t.Helper()
		if done, err := hold.Done(ctx, key); err != nil || done != want {
			t.Errorf("Done(%q) under %q is %v, %v; want %v", key, hold.Name(), done, err, want)
		}
	}
	first := lock(t, alice, name)
	wantDone(first, "monday", false)
	check(t, first.MarkDone(ctx, "monday"))
	check(t, first.MarkDone(ctx, "monday"))
	wantDone(first, "monday", true)
	is(t, "an empty key", first.MarkDone(ctx, ""), client.ErrInvalid)
	check(t, first.Release(ctx))

	second := lock(t, bob, name)
	wantDone(second, "monday", true)
	wantDone(second, "mon", false)
	is(t, "Get", errOf(second.Get(ctx)), client.ErrNotFound)
	wantDone(lock(t, bob, name+"/other"), "monday", false)
	is(t, "Done under a released hold", errOf(first.Done(ctx, "tuesday")), client.ErrLockLost)
	is(t, "MarkDone under a shared hold", lock(t, bob, name+"/shared", client.Shared()).MarkDone(ctx, "monday"), client.ErrInvalid)
}
