// Package quorum says which sets of nodes may decide.
package quorum

import (
	"cmp"
	"math/bits"
	"slices"
)

// System says which nodes decide. While the members change, it takes a quorum of the
// old ones and a quorum of the new. At other times the two are the same.
type System struct{ Old, New Set }

// Of returns the system of members that are not changing.
func Of(members Set) System { return System{members, members} }

// Joint reports whether the members are changing.
func (s System) Joint() bool { return s.Old != s.New }

// All returns the nodes that are in service.
func (s System) All() Set { return s.Old | s.New }

// Seats returns the length of a slice that any of them can index.
func (s System) Seats() int { return bits.Len64(uint64(s.All())) }

// F returns how many nodes may lie, collude or be down.
func (s System) F() int { return max(s.Old.F(), s.New.F()) }

// IsQuorum reports whether the nodes may decide.
func (s System) IsQuorum(nodes Set) bool { return s.Old.HasQuorum(nodes) && s.New.HasQuorum(nodes) }

// Blocks reports whether no quorum is left without the nodes.
func (s System) Blocks(nodes Set) bool { return !s.IsQuorum(s.All() &^ nodes) }

// HasHonest reports whether at least one of the nodes must be honest.
func (s System) HasHonest(nodes Set) bool {
	return (nodes&s.Old).Len() > s.Old.F() || (nodes&s.New).Len() > s.New.F()
}

// Vouched returns the highest of the nodes' values that an honest node must have
// reached. A node past the end of the slice has the zero value.
func Vouched[T cmp.Ordered](s System, values []T) T {
	v := kthLargest(values, s.Old, s.Old.F()+1)
	if s.Joint() {
		return max(v, kthLargest(values, s.New, s.New.F()+1))
	}
	return v
}

// Reached returns the highest of the nodes' values that a whole quorum has reached.
func Reached[T cmp.Ordered](s System, values []T) T {
	v := kthLargest(values, s.Old, s.Old.Q())
	if s.Joint() {
		return min(v, kthLargest(values, s.New, s.New.Q()))
	}
	return v
}

func kthLargest[T cmp.Ordered](values []T, among Set, k int) (none T) {
	var buffer [8]T
	sorted := buffer[:0]
	for n := range (among & First(len(values))).Nodes() {
		sorted = append(sorted, values[n])
	}
	if slices.Sort(sorted); len(sorted) < k {
		return none
	}
	return sorted[len(sorted)-k]
}
