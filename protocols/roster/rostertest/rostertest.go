// Package rostertest makes ready-made swarms for tests. Every key is derived
// from a public label, so the same calls always give the same swarm, and none of
// its keys is a secret.
package rostertest

import (
	"fmt"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const maxOwners = 3

// SwarmKey is the label of every swarm's key.
const SwarmKey = "test swarm key"

// Swarm is a roster with all its private keys. Its methods panic on any error.
type Swarm struct {
	Roster *roster.Roster
	// Admin is the key of the user "admin".
	Admin receipt.Key
	// Nodes and Shares are indexed by [quorum.Node].
	Nodes  []receipt.Key
	Shares []*threshold.KeyShare
}

// Key returns the key for a label. The admin's label is "admin", and that of any
// other user or node is its name.
func Key(label string) receipt.Key {
	return receipt.NewKey(receipt.Digest("test key", []byte(label)))
}

// New founds a swarm of nodes named n1, n2 and so on, without addresses. The
// first three are owners.
func New(scheme receipt.Scheme, nodes int) *Swarm {
	seed := threshold.Seed(receipt.Digest(SwarmKey))
	key, shares, err := threshold.Deal(seed, quorum.First(nodes).Q(), nodes)
	check(err)
	s := &Swarm{Admin: Key("admin"), Shares: shares}
	genesis := &wire.Genesis{Admin: &wire.User{Name: "admin", Key: public(s.Admin)}, Commitments: key.Bytes()}
	for i := range nodes {
		name := fmt.Sprintf("n%d", i+1)
		s.Nodes = append(s.Nodes, Key(name))
		genesis.Members = append(genesis.Members, &wire.Member{Name: name, Key: public(s.Nodes[i]), Owner: i < maxOwners})
	}
	s.Roster, err = roster.Found(scheme, roster.SignGenesis(scheme, s.Admin, genesis, 0))
	check(err)
	return s
}

// AddUser adds a user in one change and, unless rights is zero, gives it a ticket
// that never ends in a second.
func (s *Swarm) AddUser(name string, rights roster.Rights, scope string) receipt.Key {
	key := Key(name)
	s.Change(&wire.Change{Kind: &wire.Change_AddUser{AddUser: &wire.User{Name: name, Key: public(key)}}})
	if rights != 0 {
		s.Change(&wire.Change{Kind: &wire.Change_Grant{Grant: &wire.Ticket{User: name, Rights: uint32(rights), Scope: scope}}})
	}
	return key
}

// Change signs the change as the admin, keeping its time, and advances Roster.
func (s *Swarm) Change(change *wire.Change) *wire.SignedChange {
	signed := s.Roster.Sign(s.Admin, change, change.Time)
	next, err := s.Roster.Extend(signed)
	check(err)
	s.Roster = next
	return signed
}

// Member returns the node that has that name, with the key of that label.
func Member(name string, owner bool) *wire.Member {
	return &wire.Member{Name: name, Key: public(Key(name)), Owner: owner}
}

// Regroup starts a change of members to the nodes with those names. A new one is an owner.
func (s *Swarm) Regroup(names ...string) {
	var regroup wire.Regroup
	for _, name := range names {
		m := Member(name, true)
		if n, known := s.Roster.Member(Key(name).Public()); known {
			m = s.Roster.Members()[n].Wire()
		} else {
			s.Nodes = append(s.Nodes, Key(name))
		}
		regroup.Members = append(regroup.Members, m)
	}
	s.Change(&wire.Change{Kind: &wire.Change_Regroup{Regroup: &regroup}})
}

// Handover returns the change that ends a regrouping, with the key of that label split
// for a quorum of q.
func (s *Swarm) Handover(label receipt.Purpose, q int) *wire.Change {
	key, _, err := threshold.Deal(threshold.Seed(receipt.Digest(label)), q, quorum.MaxNodes)
	check(err)
	h := &wire.Handover{Commitments: key.Bytes()}
	for n := range s.Roster.Quorums().New.Nodes() {
		h.Consents = append(h.Consents, s.Roster.Consent(s.Nodes[n], key))
	}
	return &wire.Change{Kind: &wire.Change_Handover{Handover: h}}
}

func public(key receipt.Key) []byte {
	p := key.Public()
	return p[:]
}

func check(err error) {
	if err != nil {
		panic(fmt.Errorf("rostertest: %w", err))
	}
}
