// Package roster is the swarm's chain of admin-signed changes, and what they add
// up to: the nodes, the users and their tickets. Everyone checks the chain for
// themselves, so it does not matter who delivers it.
package roster

import (
	"maps"
	"slices"
	"strings"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/wire"
)

// Epoch is the length of a roster's chain. The genesis alone is epoch 1.
type Epoch uint64

// User is a key with tickets.
type User struct {
	Name    string
	Key     receipt.PublicKey
	Admin   bool
	tickets map[string]periods // by scope
}

// Roster is the state at one epoch. It never changes, so it may be shared
// freely; [Roster.Extend] returns a new one.
type Roster struct {
	notary receipt.Notary
	epoch  Epoch
	membership
	government
	quotas  map[receipt.PublicKey]uint64 // replaced, never changed
	buckets []Bucket                     // copied before it changes
	changes []*wire.SignedChange
	hashes  []receipt.Hash
	users   map[receipt.PublicKey]*User
	keys    map[string]receipt.PublicKey // of the users, by name
	names   map[receipt.PublicKey]string // of everyone who ever was a user

	topics       map[string]*Topic
	systemPolicy string
	functions    map[string]*Function // replaced, never changed
	retention    map[string]uint64    // likewise
	archivable   int64                // the first entry of the audit log that the admins have not released
}

// Swarm returns the swarm's id, which is the hash of its genesis.
func (r *Roster) Swarm() receipt.Hash { return r.notary.Swarm }

// Notary returns what signs and verifies within this swarm.
func (r *Roster) Notary() receipt.Notary { return r.notary }

// Epoch returns the length of the chain.
func (r *Roster) Epoch() Epoch { return r.epoch }

// Hash returns the hash of the last change.
func (r *Roster) Hash() receipt.Hash { return r.hashes[len(r.hashes)-1] }

// Passed reports whether the chain had that hash at that epoch.
func (r *Roster) Passed(epoch Epoch, hash []byte) bool {
	return epoch >= 1 && epoch <= Epoch(len(r.hashes)) && string(r.hashes[epoch-1][:]) == string(hash)
}

// Since returns the changes that someone at the given epoch lacks.
func (r *Roster) Since(epoch Epoch) []*wire.SignedChange {
	return slices.Clip(r.changes[min(epoch, Epoch(len(r.changes))):])
}

// Page is [Roster.Since], cut to what fits any frame or gossip message.
func (r *Roster) Page(epoch Epoch) []*wire.SignedChange {
	const budget = 512 << 10
	changes, size := r.Since(epoch), 0
	for i, c := range changes {
		if size += c.SizeVT(); size > budget {
			return changes[:i]
		}
	}
	return changes
}

// User returns the user that has the key, or nil.
func (r *Roster) User(key receipt.PublicKey) *User { return r.users[key] }

// Named returns the user of that name, or nil.
func (r *Roster) Named(name string) *User {
	key, ok := r.keys[name]
	if !ok {
		return nil
	}
	return r.users[key]
}

// Users lists the users by name.
func (r *Roster) Users() []*User {
	return slices.SortedFunc(maps.Values(r.users), func(a, b *User) int { return strings.Compare(a.Name, b.Name) })
}

// Stranger stands in for the name of a key that never was a user. No user can
// have it.
const Stranger = "(stranger)"

// NameOf returns the name that a key has, or last had, in the swarm.
func (r *Roster) NameOf(key receipt.PublicKey) string {
	if name, ok := r.names[key]; ok {
		return name
	}
	return Stranger
}
