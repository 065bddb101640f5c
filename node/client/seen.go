package client

import (
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/protocols/caller"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// maxSeen is how many names a client keeps in memory, and again how many it lets
	// wait for the home. Beyond that it forgets.
	maxSeen = 1 << 16
	// saveSeenEvery keeps the home's files off the path of operations.
	saveSeenEvery = 5 * time.Second
)

// memory is the client's [caller.Memory]: a cache in front of the home's.
type memory struct {
	home     home.Home
	swarm    receipt.Hash
	restored atomic.Int64 // the time of the last restore, which may have gone back
	options  Options
	warned   sync.Once
	crowded  wake.Bell // says to save early

	mu      sync.Mutex
	cache   *simplelru.LRU[home.SeenKey, home.Seen] // also of the names that the home lacks
	unsaved map[home.SeenKey]home.Seen
}

func newMemory(options Options, h home.Home, swarm receipt.Hash) *memory {
	cache, err := simplelru.NewLRU[home.SeenKey, home.Seen](maxSeen, nil)
	if err != nil {
		panic(err) // only for a size below one
	}
	return &memory{home: h, swarm: swarm, options: options, crowded: wake.New(), cache: cache, unsaved: map[home.SeenKey]home.Seen{}}
}

// on returns the caller for one operation or hold on a name.
func (c *Client) on(name string) *caller.Caller { return c.caller.Recalling(c.memory, name) }

// key differs after each restore, so that what was seen before it is forgotten.
func (m *memory) key(name string) home.SeenKey {
	if restored := m.restored.Load(); restored != 0 {
		return home.SeenKeyOf(receipt.Digest("restored", m.swarm[:], binary.BigEndian.AppendUint64(nil, uint64(restored))), name)
	}
	return home.SeenKeyOf(m.swarm, name)
}

func (m *memory) Recall(name string) *wire.Mark {
	key := m.key(name)
	m.mu.Lock()
	seen, cached := m.cache.Get(key)
	m.mu.Unlock()
	if !cached {
		saved, err := m.home.Seen(key)
		m.complain(err)
		m.mu.Lock()
		seen = m.raise(key, saved)
		m.mu.Unlock()
	}
	if seen.Version == 0 {
		return nil
	}
	return &wire.Mark{Version: seen.Version, Hash: seen.Hash[:]}
}

// raise caches and returns the highest version that is known. It needs the mutex.
func (m *memory) raise(key home.SeenKey, seen home.Seen) home.Seen {
	cached, _ := m.cache.Peek(key)
	for _, earlier := range [...]home.Seen{m.unsaved[key], cached} {
		if earlier.Version >= seen.Version {
			seen = earlier
		}
	}
	m.cache.Add(key, seen)
	return seen
}

func (m *memory) Remember(name string, chosen *wire.Mark) {
	if len(chosen.Hash) != len(receipt.Hash{}) {
		return // no record has such a hash, so the read is about to fail
	}
	key := m.key(name)
	m.mu.Lock()
	defer m.mu.Unlock()
	seen := m.raise(key, home.Seen{Version: chosen.Version, Hash: receipt.Hash(chosen.Hash)})
	if len(m.unsaved) < maxSeen {
		m.unsaved[key] = seen
	}
	if len(m.unsaved) >= maxSeen/2 {
		m.crowded.Ring()
	}
}

func (m *memory) HowToForget() string {
	if dir := m.home.SeenDir(); dir != "" {
		return "remove " + dir + " and start the program again"
	}
	return "start the program again"
}

// keep saves what is new from time to time, until ctx ends.
func (m *memory) keep(ctx context.Context) {
	ticker := time.NewTicker(saveSeenEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-m.crowded:
		}
		m.save()
	}
}

func (m *memory) save() {
	m.mu.Lock()
	unsaved := m.unsaved
	m.unsaved = map[home.SeenKey]home.Seen{}
	m.mu.Unlock()
	m.complain(m.home.SaveSeen(unsaved))
}

// complain warns once of a home that fails. One that is read-only is meant to be.
func (m *memory) complain(err error) {
	if err != nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.EROFS) {
		m.warned.Do(func() {
			m.options.warn("the home cannot keep track of the versions that it has seen, so a rollback may go unnoticed: %v", err)
		})
	}
}
