package client_test

import (
	"context"
	"errors"
	"fmt"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/quorate/quorate/node/client"
)

// operations returns one call of each kind that asks the nodes.
func operations(ctx context.Context, c *client.Client, name string) map[string]func() error {
	return map[string]func() error{
		"Get":     func() error { return errOf(c.Get(ctx, name)) },
		"NoLock":  func() error { return errOf(c.Get(ctx, name, client.NoLock())) },
		"Put":     func() error { return errOf(c.Put(ctx, name, nil)) },
		"Remove":  func() error { return errOf(c.Remove(ctx, name)) },
		"Lock":    func() error { return errOf(c.Lock(ctx, name)) },
		"History": func() error { return errOf(c.History(ctx, name)) },
		"List":    func() error { return last(c.List(ctx, name)) },
		"Audit":   func() error { return last(c.Audit(ctx, client.AuditQuery{Scope: name})) },
		"Grant":   func() error { return c.Grant(ctx, "carol", client.Ticket{Rights: []string{"read"}, Scope: name}) },
	}
}

func TestErrorsHaveTheirKinds(t *testing.T) {
	t.Parallel()
	ctx, name, alice := t.Context(), fresh(t), open(t, shared.options("alice"))
	for op, call := range operations(ctx, open(t, shared.options("carol")), name) {
		is(t, op+" with no ticket", call(), client.ErrDenied)
	}
	for op, call := range operations(ctx, alice, "bad\x00name") {
		is(t, op+" of a bad name", call(), client.ErrInvalid)
	}
	is(t, "a short lease", errOf(alice.Lock(ctx, name, client.Lease(time.Millisecond))), client.ErrInvalid)
	is(t, "too large an object", client.CheckLength(client.MaxSize+1), client.ErrInvalid)
	is(t, "version zero", errOf(alice.Get(ctx, name, client.AtVersion(0))), client.ErrInvalid)
	is(t, "Get of nothing", errOf(alice.Get(ctx, name)), client.ErrNotFound)
	is(t, "Remove of nothing", errOf(alice.Remove(ctx, name)), client.ErrNotFound)
	is(t, "History of nothing", errOf(alice.History(ctx, name)), client.ErrNotFound)
	is(t, "Put over nothing", errOf(alice.Put(ctx, name, nil, client.IfVersion(1))), client.ErrConflict)
}

func TestEndedContextStartsNothing(t *testing.T) {
	t.Parallel()
	name, alice := fresh(t), open(t, shared.options("alice"))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for op, call := range operations(ctx, alice, name) {
		is(t, op, call(), context.Canceled)
	}
	hold := lock(t, alice, name)
	is(t, "Put under a hold", errOf(hold.Put(ctx, nil)), context.Canceled)
	is(t, "Get under the hold", errOf(hold.Get(t.Context())), client.ErrNotFound)
	check(t, hold.Release(t.Context()))
	is(t, "Get afterwards", errOf(alice.Get(t.Context(), name)), client.ErrNotFound)
}

func TestMissingQuorumIsAnErrorThatNamesTheNodes(t *testing.T) {
	t.Parallel()
	s := swarm{dir: t.TempDir()}
	t.Cleanup(func() { check(t, s.close()) })
	check(t, s.start())
	patient := open(t, s.options("alice"))
	hold := lock(t, patient, "held", client.Lease(3*time.Second))
	check(t, errors.Join(s.nodes[1].Close(), s.nodes[3].Close()))

	hasty := open(t, client.Options{Home: s.options("alice").Home, Patience: time.Second})
	deadline, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	var calls sync.WaitGroup
	for op, call := range operations(t.Context(), hasty, "doc") {
		calls.Go(func() {
			err := call()
			if is(t, op, err, client.ErrNoQuorum); !strings.Contains(fmt.Sprint(err), "n2 (") || !strings.Contains(fmt.Sprint(err), "n4 (") {
				t.Errorf("%s does not name n2 and n4: %v", op, err)
			}
		})
	}
	for op, call := range operations(deadline, patient, "doc") {
		calls.Go(func() { is(t, op+" with a deadline", call(), client.ErrNoQuorum, context.DeadlineExceeded) })
	}
	calls.Wait()

	<-hold.Context().Done()
	is(t, "the end of the hold", context.Cause(hold.Context()), client.ErrLockLost)
	is(t, "Put under the lost hold", errOf(hold.Put(t.Context(), nil)), client.ErrLockLost)
	is(t, "Release of the lost hold", hold.Release(t.Context()), client.ErrLockLost)
}

func TestManyGoroutinesShareClients(t *testing.T) {
	t.Parallel()
	const workers, rounds = 12, 4
	ctx, counter := t.Context(), fresh(t)
	clients := []*client.Client{open(t, shared.options("alice")), open(t, shared.options("bob"))}
	check(t, errOf(clients[0].Put(ctx, counter, []byte("0"))))

	var lastFence uint64
	var inside sync.Mutex // never waited for, if the lock excludes
	increment := func(hold *client.Hold) error {
		if !inside.TryLock() {
			return errors.New("two holders are in at once")
		}
		defer inside.Unlock()
		if hold.Fence() <= lastFence {
			return fmt.Errorf("fence %d follows %d", hold.Fence(), lastFence)
		}
		lastFence = hold.Fence()
		o, err := hold.Get(ctx)
		n, parseErr := strconv.Atoi(string(o.Data))
		return errors.Join(err, parseErr, errOf(hold.Put(ctx, fmt.Append(nil, n+1))))
	}
	round := func(c *client.Client, own, value string) error {
		hold, err := c.Lock(ctx, counter)
		if err != nil {
			return err
		}
		if err := errors.Join(increment(hold), hold.Release(ctx), errOf(c.Put(ctx, own, []byte(value)))); err != nil {
			return err
		}
		o, err := c.Get(ctx, own)
		if err == nil && string(o.Data) != value {
			return fmt.Errorf("%s holds %q, want %q", own, o.Data, value)
		}
		return err
	}
	var all sync.WaitGroup
	for w := range workers {
		all.Go(func() {
			for r := range rounds {
				if err := round(clients[w%2], fmt.Sprint(counter, "/", w), fmt.Sprint(w, r)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	if o, err := clients[1].Get(ctx, counter); err != nil || string(o.Data) != fmt.Sprint(workers*rounds) {
		t.Errorf("the counter is %q, %v; want %d", o.Data, err, workers*rounds)
	}
}

func TestLoopMayLeaveAListingOrTheAuditLogEarly(t *testing.T) {
	t.Parallel()
	ctx, prefix, alice := t.Context(), fresh(t)+"/", open(t, shared.options("alice"))
	check(t, errors.Join(errOf(alice.Put(ctx, prefix+"a", nil)), errOf(alice.Put(ctx, prefix+"b", nil))))
	var seen []string
	for v, err := range alice.List(ctx, prefix) {
		check(t, err)
		seen = append(seen, v.Name)
		break
	}
	for e, err := range alice.Audit(ctx, client.AuditQuery{}) {
		check(t, err)
		seen = append(seen, e.Op)
		break
	}
	if got, want := strings.Join(seen, " "), prefix+"a init"; got != want {
		t.Errorf("the loops saw %q, want %q", got, want)
	}
}

func TestCloseEndsOperationsAndReleasesHolds(t *testing.T) {
	t.Parallel()
	ctx, mine, theirs, bob := t.Context(), fresh(t)+"/mine", fresh(t)+"/theirs", open(t, shared.options("bob"))
	alice, waits := waiter(t, "alice")
	hold := lock(t, alice, mine, client.Lease(time.Minute))
	lock(t, bob, theirs)
	waited := make(chan error)
	go func() { waited <- errOf(alice.Lock(ctx, theirs)) }()
	<-waits

	check(t, alice.Close())
	is(t, "the waiting Lock", <-waited, client.ErrClosed)
	if hold.Context().Err() == nil {
		t.Error("the hold outlives its client")
	}
	is(t, "Put under the hold", errOf(hold.Put(ctx, nil)), client.ErrLockLost)
	check(t, hold.Release(ctx))
	for op, call := range operations(ctx, alice, mine) {
		is(t, op+" after Close", call(), client.ErrClosed)
	}
	beforeTheLeaseEnds, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	check(t, errOf(bob.Lock(beforeTheLeaseEnds, mine)))
}

func TestCloseMayRaceWithOperations(t *testing.T) {
	t.Parallel()
	for range 10 {
		alice, name := open(t, shared.options("alice")), fresh(t)
		var workers sync.WaitGroup
		for w := range 8 {
			workers.Go(func() {
				var err error
				for i := 0; err == nil; i++ {
					if err = errOf(alice.Lock(t.Context(), fmt.Sprint(name, "/", w, "/", i))); w == 0 {
						is(t, "Close", alice.Close(), nil)
					}
				}
				is(t, "Lock", err, client.ErrClosed)
			})
		}
		workers.Wait()
	}
}

// TestMain looks for leaks once the nodes have stopped, which would hide a
// goroutine that ends with its connection. Here they run on.
func TestClosedClientLeavesNoGoroutine(t *testing.T) {
	running := func() (stacks string) {
		var profile strings.Builder
		check(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
		for stack := range strings.SplitSeq(profile.String(), "\n\n") {
			if strings.Contains(stack, `"owner":"client"`) {
				stacks += stack + "\n\n"
			}
		}
		return stacks
	}
	var c *client.Client
	pprof.Do(t.Context(), pprof.Labels("owner", "client"), func(ctx context.Context) { // goroutines inherit labels
		c = open(t, shared.options("alice"))
		check(t, errOf(lock(t, c, fresh(t)).Put(ctx, nil)))
		check(t, last(c.Audit(ctx, client.AuditQuery{Op: "init"})))
	})
	if running() == "" {
		t.Fatal("the open client's goroutines cannot be told from the nodes'")
	}
	check(t, c.Close())
	for deadline := time.Now().Add(10 * time.Second); running() != ""; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("these outlive Close:\n%s", running())
		}
	}
}
