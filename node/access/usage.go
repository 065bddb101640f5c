package access

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	usagePrefix = 'U' // then a user's key
	// maxUsages is how many users, of those who store most, an admin is told of.
	maxUsages = 10000
)

// countedKey is there once the versions of a release without quotas have been counted.
var countedKey = []byte("uc")

// usage is what each user's versions count for. It has a mutex of its own, for statuses.
type usage struct {
	mu    sync.Mutex
	users map[receipt.PublicKey]uint64
	total uint64
}

func (u *usage) of(user receipt.PublicKey) uint64 {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.users[user]
}

func (u *usage) set(user receipt.PublicKey, bytes uint64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.total, u.users[user] = u.total-u.users[user]+bytes, bytes
}

func (u *usage) sum() uint64 {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.total
}

func (u *usage) largest() (list []*wire.Usage) {
	u.mu.Lock()
	for user, bytes := range u.users {
		list = append(list, &wire.Usage{User: user[:], Bytes: bytes})
	}
	u.mu.Unlock()
	slices.SortFunc(list, func(a, b *wire.Usage) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return list[:min(len(list), maxUsages)]
}

// Stored returns what a user's versions count for.
func (s *Service) Stored(user receipt.PublicKey) uint64 { return s.disk.usage.of(user) }

// entry says which way [disk.account] counts.
type entry bool

const (
	added  entry = true
	erased entry = false
)

// account counts a version against its author's quota, or gives its bytes back, as a part
// of the batch that is filling. Call it once when a version's content comes, and once when it goes.
func (d *disk) account(name string, signed *wire.Signed, e entry) {
	record, err := history.Parse(name, signed)
	if d.fail(err); err != nil {
		return
	}
	user := record.AuthorKey()
	bytes := d.usage.of(user)
	if e == erased {
		bytes -= min(bytes, record.Charge())
	} else {
		bytes += record.Charge()
	}
	d.usage.set(user, bytes)
	d.filling.usage[user] = bytes
}

func usageOps(ops []store.Op, users map[receipt.PublicKey]uint64) []store.Op {
	for user, bytes := range users {
		ops = append(ops, store.SetNumber(append([]byte{usagePrefix}, user[:]...), bytes))
	}
	return ops
}

// loadUsage reads the counts or, the first time, makes them from the versions.
func (d *disk) loadUsage() error {
	d.usage.users = map[receipt.PublicKey]uint64{}
	_, err := d.store.Get(countedKey)
	if errors.Is(err, store.ErrNotFound) {
		return d.countVersions()
	} else if err != nil {
		return err
	}
	prefix := []byte{usagePrefix}
	return d.store.Scan(prefix, prefix, func(key, value []byte) (bool, error) {
		if len(key) != 1+len(receipt.PublicKey{}) || len(value) != 8 {
			return false, store.ErrCorrupt
		}
		d.usage.set(receipt.PublicKey(key[1:]), binary.BigEndian.Uint64(value))
		return true, nil
	})
}

// countVersions leaves its result in the batch that is filling.
func (d *disk) countVersions() error {
	d.filling.counted = true
	prefix := []byte{copyPrefix}
	return d.store.Scan(prefix, prefix, func(key, value []byte) (bool, error) {
		var c wire.Copy
		name, _, _ := bytes.Cut(key[1:], []byte{0})
		if err := c.UnmarshalVT(value); err != nil {
			return false, err
		}
		d.account(string(name), c.Record, added)
		return d.err == nil, d.err
	})
}
