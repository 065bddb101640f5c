package owner

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/transparency"
)

// The keys of the tree in the store.
var (
	hashesPrefix = []byte("Th") // then a leaf's index: its hash, and those of the subtrees that it completes
	sizeKey      = []byte("Ts")
	stubbedKey   = []byte("Ta")
)

// gauge is a count that only rises, is kept in the store, and can be waited for.
type gauge struct {
	store *store.Store
	key   []byte

	mu    sync.Mutex
	value int64
	rose  chan struct{} // closed, and replaced, by each rise
}

func loadGauge(s *store.Store, key []byte) (*gauge, error) {
	value, err := s.Number(key)
	return &gauge{store: s, key: key, value: int64(value), rose: make(chan struct{})}, err
}

func (g *gauge) get() int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.value
}

// raise stores the value together with what it counts.
func (g *gauge) raise(value int64, ops ...store.Op) error {
	if err := g.store.Write(append(ops, store.SetNumber(g.key, uint64(value)))...); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	close(g.rose)
	g.value, g.rose = value, make(chan struct{})
	return nil
}

// await returns the value once it has reached want, or stood still for that long.
// It calls working meanwhile, and gives up if that fails.
func (g *gauge) await(ctx context.Context, want int64, patience time.Duration, working func() error) (int64, error) {
	for {
		g.mu.Lock()
		value, rose := g.value, g.rose
		g.mu.Unlock()
		if value >= want {
			return value, nil
		}
		if err := working(); err != nil {
			return value, err
		}
		select {
		case <-rose:
		case <-time.After(patience):
			return value, nil
		case <-ctx.Done():
			return value, ctx.Err()
		}
	}
}

// tree is the log's Merkle tree. Leaf i is Raft entry i, and is empty where that is
// no command: so is leaf 0. It is not synced, since a lost tail is hashed again.
// One goroutine may append while others read.
type tree struct {
	store *store.Store
	size  *gauge
}

func hashesKey(leaf int64) []byte {
	return binary.BigEndian.AppendUint64(slices.Clip(hashesPrefix), uint64(leaf))
}

// ReadHashes implements [tlog.HashReader].
func (t tree) ReadHashes(indexes []int64) ([]tlog.Hash, error) {
	hashes := make([]tlog.Hash, len(indexes))
	for i, index := range indexes {
		level, n := tlog.SplitStoredHashIndex(index)
		leaf := (n+1)<<level - 1
		value, err := t.store.Get(hashesKey(leaf))
		if err == nil && len(value) < (level+1)*tlog.HashSize {
			err = store.ErrCorrupt
		}
		if err != nil {
			return nil, fmt.Errorf("read the hashes of entry %d: %w", leaf, err)
		}
		hashes[i] = tlog.Hash(value[level*tlog.HashSize:])
	}
	return hashes, nil
}

func (t tree) append(leaf tlog.Hash) error {
	index := t.size.get()
	hashes, err := tlog.StoredHashesForRecordHash(index, leaf, t)
	if err != nil {
		return err
	}
	return t.size.raise(index+1, store.Op{Key: hashesKey(index), Value: transparency.Join(hashes)})
}

func (t tree) leaf(index int64) (tlog.Hash, error) {
	hashes, err := t.ReadHashes([]int64{tlog.StoredHashIndex(0, index)})
	if err != nil {
		return tlog.Hash{}, err
	}
	return hashes[0], nil
}

func (t tree) inclusion(index, size int64) (transparency.Path, error) {
	proof, err := tlog.ProveRecord(size, index, t)
	return transparency.Join(proof), err
}

func (t tree) consistency(from, size int64) (transparency.Path, error) {
	if from == 0 {
		return nil, nil
	}
	proof, err := tlog.ProveTree(size, from, t)
	return transparency.Join(proof), err
}
