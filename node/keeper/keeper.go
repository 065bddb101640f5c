// Package keeper holds a node's copy of the roster.
package keeper

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const changePrefix = 'r'

// Keeper stores one change for each epoch, whoever brings it. It is safe for
// concurrent use.
type Keeper struct {
	store   *store.Store
	current atomic.Pointer[roster.Roster]

	mu       sync.Mutex // held through a change
	watchers []func(*roster.Roster)
	changed  chan struct{} // closed by the next change, if anyone waits for it
}

// Load returns the keeper of the stored roster, or nil if the store has none.
func Load(s *store.Store) (*Keeper, error) {
	var chain []*wire.SignedChange
	err := s.Scan([]byte{changePrefix}, nil, func(_, value []byte) (bool, error) {
		chain = append(chain, new(wire.SignedChange))
		return true, chain[len(chain)-1].UnmarshalVT(value)
	})
	if err != nil || len(chain) == 0 {
		return nil, err
	}
	r, err := roster.Restore(receipt.Ed25519{}, chain)
	if err != nil {
		return nil, fmt.Errorf("load the roster: %w", err)
	}
	k := &Keeper{store: s}
	k.current.Store(r)
	return k, nil
}

// Found stores a swarm's first roster.
func Found(s *store.Store, r *roster.Roster) (*Keeper, error) {
	k := &Keeper{store: s}
	return k, k.install(0, r)
}

// Roster returns the latest roster that is both durable and in force.
func (k *Keeper) Roster() *roster.Roster { return k.current.Load() }

// Watch has f called with each later roster, once it is durable and before
// [Keeper.Roster] returns it.
func (k *Keeper) Watch(f func(*roster.Roster)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.watchers = append(k.watchers, f)
}

// Next returns the roster, and a channel that is closed when there is a later one.
func (k *Keeper) Next() (*roster.Roster, <-chan struct{}) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.changed == nil {
		k.changed = make(chan struct{})
	}
	return k.Roster(), k.changed
}

// Await returns the roster once it is as wanted, or else when ctx ends.
func (k *Keeper) Await(ctx context.Context, wanted func(*roster.Roster) bool) *roster.Roster {
	for {
		r, changed := k.Next()
		if wanted(r) {
			return r
		}
		select {
		case <-ctx.Done():
			return r
		case <-changed:
		}
	}
}

// Extend checks, stores and puts in force those of the changes that are new.
func (k *Keeper) Extend(changes []*wire.SignedChange) error {
	if len(changes) == 0 {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	r := k.Roster()
	next, err := r.Extend(changes...)
	if err != nil || next == r {
		return err
	}
	if next.Supersedes(r) {
		return errors.New("the swarm was restored, and a node takes part in that only through `quorate restore`")
	}
	return k.install(r.Epoch(), next)
}

func (k *Keeper) install(have roster.Epoch, next *roster.Roster) error {
	for have < next.Epoch() {
		var ops []store.Op
		for _, change := range next.Page(have) {
			have++
			ops = append(ops, store.Op{Key: binary.BigEndian.AppendUint64([]byte{changePrefix}, uint64(have)), Value: wire.Encode(change)})
		}
		if err := k.store.Write(ops...); err != nil {
			return fmt.Errorf("store the roster: %w", err)
		}
	}
	if err := k.store.Sync(); err != nil {
		return err
	}
	for _, f := range k.watchers {
		f(next)
	}
	k.current.Store(next)
	if k.changed != nil {
		close(k.changed)
		k.changed = nil
	}
	return nil
}
