package client

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/protocols/event"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// feed runs a subscription's [event.Merge] on the listings of all nodes.
type feed struct {
	*streams
	merge   *event.Merge
	from    atomic.Int64               // where a new listing starts
	paused  [quorum.MaxNodes]wake.Bell // of the streams that wait for room
	present quorum.Set                 // the nodes whose listings have reached it
	liars   quorum.Set
	failure error // that lasts
}

// begin returns once a quorum lists the topic. With now, it returns a cursor past all that
// is there already, and otherwise the one that it was given.
func (f *feed) begin(ctx context.Context, cursor *event.Cursor, now bool) (*event.Cursor, error) {
	f.merge = event.NewMerge(f.Name, cursor)
	if f.from.Store(cursor.Floor); now {
		f.from.Store(-1)
	}
	f.request = func() *wire.EventRequest {
		return &wire.EventRequest{Kind: &wire.EventRequest_Follow{Follow: f.from.Load()}}
	}
	useful := &f.up
	if now {
		useful = &f.present
	}
	for f.look(); !f.quorums.IsQuorum(*useful); f.look() {
		err := f.wait(ctx)
		if errors.Is(err, context.DeadlineExceeded) {
			err = f.noQuorum(*useful, err)
		}
		if err != nil {
			return nil, err
		}
		if now {
			f.merge.Skip()
		}
	}
	if now {
		cursor = f.merge.Present(f.quorums)
		f.from.Store(cursor.Floor)
	}
	return cursor, nil
}

// look follows a change of members, and lets the streams go on that have room.
func (f *feed) look() {
	if f.regroup() {
		f.merge.Regroup()
		f.present = 0
	}
	for n, resume := range f.paused {
		if resume != nil && f.merge.Wants(quorum.Node(n)) && !f.liars.Has(quorum.Node(n)) {
			resume.Ring()
			f.paused[n] = nil
		}
	}
}

// wait takes one frame or tick.
func (f *feed) wait(ctx context.Context) error {
	if f.failure != nil {
		return f.failure
	}
	select {
	case n := <-f.news:
		f.hear(n)
		return f.failure
	case <-f.ticker.C:
		useful := f.up &^ f.liars
		if f.quorums.IsQuorum(useful) {
			f.merge.Tick()
		}
		return f.tick(useful)
	case <-f.client.closing.Done():
		return ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (f *feed) hear(n news) {
	if f.failure = f.note(n); n.err != nil {
		return
	}
	f.served(n.node)
	f.paused[n.node] = n.resume
	if err := f.merge.Hear(f.Roster(), n.node, n.frame); err != nil {
		f.liars, f.reasons[n.node] = f.liars|quorum.Only(n.node), err.Error()
		f.client.options.warn("node %s listed events wrongly (%v), and was bypassed; tell the swarm's admin", f.Roster().Members()[n.node].Name, err)
	} else if !n.frame.More {
		f.present |= quorum.Only(n.node)
	}
}

// next returns the steps that are decided. If there are none yet, it waits for news.
func (f *feed) next(ctx context.Context) ([]event.Step, error) {
	for len(f.news) > 0 && f.failure == nil {
		f.hear(<-f.news)
	}
	f.look()
	steps := f.merge.Take(f.quorums)
	f.from.Store(f.merge.Floor())
	if f.look(); len(steps) > 0 {
		f.ticker.Reset(event.TickEvery) // only waiting counts
		return steps, nil
	}
	return nil, f.wait(ctx)
}

// patiently repeats what fails for want of a quorum, until patience runs out.
func (f *feed) patiently(ctx context.Context, try func() error) error {
	for start := time.Now(); ; {
		err := try()
		if !errors.Is(err, ErrNoQuorum) {
			return err
		}
		// The nodes may have been replaced, or the ticket revoked.
		r, refreshErr := f.client.asUser(ctx)
		if refreshErr != nil {
			return refreshErr
		}
		if user := r.User(f.client.caller.Key.Public()); !user.May(f.right, f.Name, time.Now().UnixMicro()) {
			return user.Denial(f.right, f.Name)
		}
		if time.Since(start) >= f.client.options.patience() || pause(ctx, retryEvery) != nil {
			return err
		}
	}
}
