// Package quorum says which sets of nodes may decide.
package quorum

import (
	"iter"
	"math/bits"
)

// MaxNodes is the largest swarm.
const MaxNodes = 64

// Node is a node's position in the roster, from zero.
type Node uint32

// System is the quorum system of a swarm with that many nodes.
type System int

// N returns the number of nodes.
func (s System) N() int { return int(s) }

// F returns how many nodes may lie, collude or be down.
func (s System) F() int { return (s.N() - 1) / 3 }

// Q returns the size of a quorum. Two quorums share 2q-n ≥ f+1 nodes, so at
// least one honest one, and the n-f honest nodes are a quorum by themselves.
func (s System) Q() int { return (s.N() + s.F() + 2) / 2 }

// All returns the set of all nodes.
func (s System) All() Set { return ^Set(0) >> (MaxNodes - s.N()) }

// IsQuorum reports whether the nodes may decide.
func (s System) IsQuorum(nodes Set) bool { return (nodes & s.All()).Len() >= s.Q() }

// Blocks reports whether no quorum is left without the nodes.
func (s System) Blocks(nodes Set) bool { return !s.IsQuorum(s.All() &^ nodes) }

// HasHonest reports whether at least one of the nodes must be honest.
func (s System) HasHonest(nodes Set) bool { return (nodes & s.All()).Len() > s.F() }

// Set is a set of nodes, a bit for each. Combine sets with |, & and &^.
type Set uint64

// Only returns the set that holds just that node.
func Only(n Node) Set { return 1 << n }

// Has reports whether n is in the set.
func (s Set) Has(n Node) bool { return s&Only(n) != 0 }

// Len returns the size of the set.
func (s Set) Len() int { return bits.OnesCount64(uint64(s)) }

// Nodes yields the members in order.
func (s Set) Nodes() iter.Seq[Node] {
	return func(yield func(Node) bool) {
		for rest := uint64(s); rest != 0; rest &= rest - 1 {
			if !yield(Node(bits.TrailingZeros64(rest))) {
				return
			}
		}
	}
}

// From yields the members in order, but starts at first and wraps around.
func (s Set) From(first Node) iter.Seq[Node] {
	return func(yield func(Node) bool) {
		for n := range Set(bits.RotateLeft64(uint64(s), -int(first))).Nodes() {
			if !yield((n + first) % MaxNodes) {
				return
			}
		}
	}
}
