package quorum

import (
	"iter"
	"math/bits"
)

// MaxNodes is how many nodes a swarm can have in its whole life.
const MaxNodes = 64

// Node is a node's seat in the roster, from zero. No other node ever gets it.
type Node uint32

// Set is a set of nodes, a bit for each. Combine sets with |, & and &^.
type Set uint64

// Only returns the set that holds just that node.
func Only(n Node) Set { return 1 << n }

// First returns the set of that many nodes, from seat zero.
func First(count int) Set { return 1<<count - 1 }

// Has reports whether n is in the set.
func (s Set) Has(n Node) bool { return s&Only(n) != 0 }

// Len returns the size of the set.
func (s Set) Len() int { return bits.OnesCount64(uint64(s)) }

// F returns how many of these members may lie, collude or be down.
func (s Set) F() int { return (s.Len() - 1) / 3 }

// Q returns the size of a quorum of these members. Two quorums share 2q-n ≥ f+1 nodes,
// so at least one honest one, and the n-f honest nodes are a quorum by themselves.
func (s Set) Q() int { return (s.Len() + s.F() + 2) / 2 }

// HasQuorum reports whether the nodes include a quorum of these members.
func (s Set) HasQuorum(nodes Set) bool { return (nodes & s).Len() >= s.Q() }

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
