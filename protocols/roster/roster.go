// Package roster is the swarm's chain of admin-signed changes, and what they add
// up to: the nodes, the users and their tickets. Everyone checks the chain for
// themselves, so it does not matter who delivers it.
package roster

import (
	"maps"
	"slices"
	"strings"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// Epoch is the length of a roster's chain. The genesis alone is epoch 1.
type Epoch uint64

// Member is a node of the swarm.
type Member struct {
	Name    string
	Key     receipt.PublicKey
	Address string
	Owner   bool
}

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
	notary  receipt.Notary
	key     *threshold.PublicKey
	members []Member
	changes []*wire.SignedChange
	hashes  []receipt.Hash
	users   map[receipt.PublicKey]*User
	keys    map[string]receipt.PublicKey // of the users, by name
	names   map[receipt.PublicKey]string // of everyone who ever was a user
}

// Swarm returns the swarm's id, which is the hash of its genesis.
func (r *Roster) Swarm() receipt.Hash { return r.notary.Swarm }

// Notary returns what signs and verifies within this swarm.
func (r *Roster) Notary() receipt.Notary { return r.notary }

// Key returns the public half of the swarm key.
func (r *Roster) Key() *threshold.PublicKey { return r.key }

// Epoch returns the length of the chain.
func (r *Roster) Epoch() Epoch { return Epoch(len(r.changes)) }

// Hash returns the hash of the last change.
func (r *Roster) Hash() receipt.Hash { return r.hashes[len(r.hashes)-1] }

// Passed reports whether the chain had that hash at that epoch.
func (r *Roster) Passed(epoch Epoch, hash []byte) bool {
	return epoch >= 1 && epoch <= r.Epoch() && string(r.hashes[epoch-1][:]) == string(hash)
}

// Since returns the changes that someone at the given epoch lacks.
func (r *Roster) Since(epoch Epoch) []*wire.SignedChange {
	return slices.Clip(r.changes[min(epoch, r.Epoch()):])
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

// Quorums returns the swarm's quorum system.
func (r *Roster) Quorums() quorum.System { return quorum.System(len(r.members)) }

// Members returns the nodes, indexed by [quorum.Node]. Do not modify it.
func (r *Roster) Members() []Member { return r.members }

// Member returns the node that has the key.
func (r *Roster) Member(key receipt.PublicKey) (quorum.Node, bool) {
	i := slices.IndexFunc(r.members, func(m Member) bool { return m.Key == key })
	return quorum.Node(i), i >= 0
}

// Owners returns the nodes that keep the audit log.
func (r *Roster) Owners() quorum.Set {
	var owners quorum.Set
	for i, m := range r.members {
		if m.Owner {
			owners |= quorum.Only(quorum.Node(i))
		}
	}
	return owners
}

// NodeNames returns the names of the nodes in the set.
func (r *Roster) NodeNames(nodes quorum.Set) []string {
	list := make([]string, 0, nodes.Len())
	for n := range (nodes & r.Quorums().All()).Nodes() {
		list = append(list, r.members[n].Name)
	}
	return list
}

// ShareIndex returns the index of a node's share of the swarm key.
func (r *Roster) ShareIndex(n quorum.Node) threshold.Index { return threshold.Index(n + 1) }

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
