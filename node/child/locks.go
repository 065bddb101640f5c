package child

import (
	"context"
	"errors"
	"slices"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/fault"
)

// Locks is the holds on several names, in the order in which they were named.
type Locks struct {
	holder Holder
	holds  []*client.Hold
}

// Lock takes every one of names, or none. All callers take them in byte order,
// so no two can wait for each other. A name that an enclosing command holds is
// refused with [client.ErrBusy], since that command is waiting for this one.
func Lock(ctx context.Context, c *client.Client, names []string, options ...client.LockOption) (*Locks, error) {
	inherited, err := inherit()
	if err != nil {
		return nil, err
	}
	locks := &Locks{holder: holderOf(c)}
	clean := make([]string, len(names))
	for i, name := range names {
		if clean[i], err = client.CleanName(name); err != nil {
			return nil, err
		}
		if inherited.holds(ctx, locks.holder, clean[i]) {
			return nil, fault.New(client.ErrBusy,
				"%q is held by the quorate lock that runs this command, so waiting would never end; drop the inner lock", clean[i])
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(clean))) {
		hold, err := c.Lock(ctx, name, options...)
		if err != nil {
			_ = locks.Release(context.WithoutCancel(ctx)) // at worst their leases run out
			return nil, err
		}
		locks.holds = append(locks.holds, hold)
	}
	slices.SortFunc(locks.holds, func(a, b *client.Hold) int { return slices.Index(clean, a.Name()) - slices.Index(clean, b.Name()) })
	return locks, nil
}

// Command prepares args to run under the locks.
func (l *Locks) Command(args []string) Command {
	command := Command{Args: args, Holder: l.holder}
	for _, hold := range l.holds {
		command.Holds = append(command.Holds, hold)
	}
	return command
}

// Release gives up every lock. If one had been lost, the error is [client.ErrLockLost].
func (l *Locks) Release(ctx context.Context) error {
	var errs []error
	for _, hold := range slices.Backward(l.holds) {
		errs = append(errs, hold.Release(ctx))
	}
	return errors.Join(errs...)
}

// Done reports whether a run with that key has succeeded under each of the locks.
func (l *Locks) Done(ctx context.Context, key string) (bool, error) {
	for _, hold := range l.holds {
		if done, err := hold.Done(ctx, key); err != nil || !done {
			return false, err
		}
	}
	return true, nil
}

// MarkDone records under each of the locks that the run with that key has succeeded.
func (l *Locks) MarkDone(ctx context.Context, key string) error {
	for _, hold := range l.holds {
		if err := hold.MarkDone(ctx, key); err != nil {
			return err
		}
	}
	return nil
}
