package moving

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/quorate/quorate/node/child"
	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/values"
)

// Import stores each value under the prefix and its key. Unless it may overwrite, it fails
// with [client.ErrConflict] if one of those objects exists: before it writes any, provided
// that the user may list them.
func (m Mover) Import(ctx context.Context, prefix string, set values.Set, overwrite bool) (Moved, error) {
	var items []item
	for _, key := range slices.Sorted(maps.Keys(set)) {
		items = append(items, item{key: key, size: int64(len(set[key]))})
	}
	prefix, err := cleanPrefix(prefix)
	if err == nil {
		err = name(prefix, items)
	}
	var ifVersion *uint64
	if err == nil && !overwrite {
		ifVersion, err = new(uint64), m.checkAbsent(ctx, prefix, items)
	}
	if err != nil {
		return Moved{}, untouched(err)
	}
	moved, err := m.each(ctx, items, func(i int) (int64, error) {
		_, err := m.do(ctx, child.Request{Op: child.Put, Name: items[i].name, Data: []byte(set[items[i].key]), Version: ifVersion})
		return items[i].size, err
	})
	return partly(moved, len(items), err)
}

func (m Mover) checkAbsent(ctx context.Context, prefix string, items []item) error {
	wanted := make(map[string]bool, len(items))
	for _, it := range items {
		wanted[it.name] = true
	}
	var taken []string
	err := m.visit(ctx, prefix, func(it item) {
		if wanted[it.name] {
			taken = append(taken, it.name)
		}
	})
	if len(taken) > 0 {
		return fault.New(client.ErrConflict, "%d of the names exist already, such as %q; pass --overwrite to replace them", len(taken), taken[0])
	} else if errors.Is(err, client.ErrDenied) {
		return nil // each write has its own condition
	}
	return err
}

// Export returns the latest value of each object under the prefix, by the rest of its name.
func (m Mover) Export(ctx context.Context, prefix string) (values.Set, error) {
	items, err := m.list(ctx, prefix)
	if err != nil {
		return nil, err
	}
	var size int64
	for _, it := range items {
		size += it.size
	}
	if size > values.MaxSize {
		return nil, errTooMuch
	}
	return m.read(ctx, items, true)
}

// Read returns the latest value of the object that each key names.
func (m Mover) Read(ctx context.Context, names map[string]string) (values.Set, error) {
	var items []item
	for key, name := range names {
		items = append(items, item{name: name, key: key})
	}
	return m.read(ctx, items, false)
}

var errTooMuch = fault.New(client.ErrInvalid, "the objects are over the limit of %d MiB in all; use `quorate get -r`", values.MaxSize>>20)

// read passes over an object that has been deleted since it was listed, if it was.
func (m Mover) read(ctx context.Context, items []item, listed bool) (values.Set, error) {
	var mu sync.Mutex
	var size uint64
	set := values.Set{}
	_, err := m.each(ctx, items, func(i int) (int64, error) {
		o, err := m.do(ctx, child.Request{Op: child.Locate, Name: items[i].name})
		if listed && errors.Is(err, client.ErrNotFound) {
			return -1, nil
		} else if err != nil {
			return 0, err
		}
		mu.Lock()
		defer mu.Unlock()
		if size += o.Size; size > values.MaxSize {
			return 0, errTooMuch
		}
		o, err = m.Client.Load(ctx, o)
		set[items[i].key] = string(o.Data)
		return int64(o.Size), err
	})
	return set, err
}
