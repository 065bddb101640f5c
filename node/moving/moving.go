// Package moving carries many objects at once between a swarm and a folder, or a set of
// values. It checks all that it can before it writes anything.
package moving

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/quorate/quorate/node/child"
	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/fault"
)

// width is how many small objects move at once. A large one takes half of it.
const width = 32

// Mover moves the objects under a prefix, which is always a whole folder: "app" means "app/".
// The empty prefix is that of all names. A name that an enclosing command has locked is
// moved under that hold.
type Mover struct {
	Client *client.Client
	// Timeout, unless it is zero, bounds the waiting for each object, and for each name of a listing.
	Timeout time.Duration
	// Progress, if set, is told how far the work has come, from several goroutines.
	Progress func(text string)
}

// Moved counts what was moved.
type Moved struct {
	Objects int64 `json:"objects"`
	Bytes   int64 `json:"bytes"`
}

// item is an object, and its name without the prefix.
type item struct {
	name, key string
	size      int64
}

func cleanPrefix(prefix string) (string, error) {
	if prefix == "" {
		return "", nil
	}
	name, err := client.CleanName(strings.TrimSuffix(prefix, "/"))
	return name + "/", err
}

// name gives the items the names of their keys under a clean prefix.
func name(prefix string, items []item) (err error) {
	keys := make(map[string]string, len(items))
	for i := range items {
		it := &items[i]
		if it.name, err = client.CleanName(prefix + it.key); err != nil {
			return err
		}
		if other, taken := keys[it.name]; taken {
			return fault.New(client.ErrInvalid, "%+q and %+q are two spellings of one name; rename one", other, it.key)
		}
		if err := client.CheckLength(it.size); err != nil {
			return fmt.Errorf("%q: %w", it.key, err)
		}
		keys[it.name] = it.key
	}
	return nil
}

// visit lists the objects under a clean prefix. A long listing is not waiting.
func (m Mover) visit(ctx context.Context, prefix string, f func(item)) error {
	listing, cancel := context.WithCancel(ctx)
	defer cancel()
	heard := func() {}
	if m.Timeout > 0 {
		stall := time.AfterFunc(m.Timeout, cancel)
		defer stall.Stop()
		heard = func() { stall.Reset(m.Timeout) }
	}
	for v, err := range m.Client.List(listing, prefix) {
		if err != nil && listing.Err() != nil && ctx.Err() == nil {
			return fault.New(client.ErrNoQuorum, "no quorum listed %q within %v; see `quorate status`", prefix, m.Timeout)
		} else if err != nil {
			return err
		}
		heard()
		f(item{v.Name, strings.TrimPrefix(v.Name, prefix), int64(v.Size)})
	}
	return nil
}

// list returns the objects under a prefix, of which there must be one at least.
func (m Mover) list(ctx context.Context, prefix string) (items []item, err error) {
	if prefix, err = cleanPrefix(prefix); err == nil {
		err = m.visit(ctx, prefix, func(it item) { items = append(items, it) })
	}
	if err == nil && len(items) == 0 {
		err = fault.New(client.ErrNotFound, "there is no object under %q that you may read; see `quorate ls`", prefix)
	}
	return items, err
}

func (m Mover) do(ctx context.Context, r child.Request) (client.Object, error) {
	if m.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, m.Timeout)
		defer cancel()
	}
	return child.Do(ctx, m.Client, r)
}

// each moves the items, several at once. After a failure it starts no more, and lets those
// that are under way end, so that the count is right. A move that reports a negative size
// found nothing to move.
func (m Mover) each(ctx context.Context, items []item, move func(i int) (size int64, err error)) (Moved, error) {
	group, going := errgroup.WithContext(ctx)
	room := semaphore.NewWeighted(width)
	var objects, bytes atomic.Int64
	for i, it := range items {
		weight := int64(1)
		if it.size > client.MaxSmall {
			weight = width / 2
		}
		if room.Acquire(going, weight) != nil {
			group.Go(ctx.Err)
			break
		}
		group.Go(func() error {
			size, err := move(i)
			if err != nil {
				return err // and keeps its room, so that nothing starts in its place
			}
			if room.Release(weight); size >= 0 {
				bytes.Add(size)
				if count := objects.Add(1); m.Progress != nil {
					m.Progress(fmt.Sprintf("%d of %d objects", count, len(items)))
				}
			}
			return nil
		})
	}
	err := group.Wait()
	return Moved{objects.Load(), bytes.Load()}, err
}

func untouched(err error) error { return fmt.Errorf("%w; nothing was written", err) }

// partly adds to an error how far the writing had come.
func partly(moved Moved, of int, err error) (Moved, error) {
	if err != nil {
		err = fmt.Errorf("%w\n%d of the %d objects were written before that", err, moved.Objects, of)
	}
	return moved, err
}
