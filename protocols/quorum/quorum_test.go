package quorum

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// Up to this many nodes, every set of nodes is tried.
const exhaustive = 10

// sample returns a random set of that size.
func sample(rng *rand.Rand, s System, size int) Set {
	var set Set
	for _, n := range rng.Perm(s.Seats())[:size] {
		set |= Only(Node(n))
	}
	return set
}

// coterie returns the quorums that have no node to spare: all of them in a small
// swarm, and otherwise a sample with the two that overlap least.
func coterie(s System) []Set {
	var candidates []Set
	if s.Seats() <= exhaustive {
		for set := range s.All() + 1 {
			candidates = append(candidates, set)
		}
	} else {
		lowest := First(s.Old.Q())
		candidates = []Set{lowest, lowest << (s.Seats() - s.Old.Q())}
		rng := rand.New(rand.NewPCG(1, uint64(s.Seats())))
		for i := range 150 {
			candidates = append(candidates, sample(rng, s, s.Old.Q()-1+i%3))
		}
	}
	return slices.DeleteFunc(candidates, func(set Set) bool {
		for n := range set.Nodes() {
			if s.IsQuorum(set &^ Only(n)) {
				return true
			}
		}
		return !s.IsQuorum(set)
	})
}

func TestSizes(t *testing.T) {
	for _, tc := range []struct{ n, f, q int }{
		{1, 0, 1}, {2, 0, 2}, {3, 0, 2}, {4, 1, 3}, {5, 1, 4}, {6, 1, 4}, {7, 2, 5}, {10, 3, 7}, {64, 21, 43},
	} {
		if s := Of(First(tc.n)); s.F() != tc.f || s.Old.Q() != tc.q || s.All().Len() != tc.n {
			t.Errorf("%d nodes: f=%d q=%d all=%b, want f=%d q=%d", tc.n, s.F(), s.Old.Q(), s.All(), tc.f, tc.q)
		}
	}
}

func TestQuorumsShareAnHonestNode(t *testing.T) {
	for n := 1; n <= MaxNodes; n++ {
		s := Of(First(n))
		if 2*(s.Old.Q()-1)-s.Seats() > s.F() {
			t.Errorf("%d nodes: a quorum of %d is larger than it need be", n, s.Old.Q())
		}
		quorums := coterie(s)
		for _, a := range quorums {
			for _, b := range quorums {
				if shared := a & b; shared.Len() < s.F()+1 || !s.HasHonest(shared) {
					t.Fatalf("%d nodes: %b and %b share only %d", n, a, b, shared.Len())
				}
			}
		}
	}
}

func TestHonestNodesAreAQuorum(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for n := 1; n <= MaxNodes; n++ {
		s := Of(First(n))
		faulty := sample(rng, s, s.F())
		if !s.IsQuorum(s.All()&^faulty) || s.Blocks(faulty) || s.HasHonest(faulty) {
			t.Errorf("%d nodes: the faulty set %b has a say", n, faulty)
		}
		if spare := s.Seats() - s.Old.Q(); s.Blocks(sample(rng, s, spare)) || !s.Blocks(sample(rng, s, spare+1)) {
			t.Errorf("%d nodes: want %d nodes to block, and no fewer", n, spare+1)
		}
	}
}

// Joung's m-group quorum system has a cartel for each group, and asks for
// non-emptiness, intersection between cartels, and minimality within each. Here
// every cartel is the same coterie, so one pair of groups stands for all, and a
// quorum is also paired with itself.
func TestCoterieIsAGroupQuorumSystem(t *testing.T) {
	for n := 1; n <= MaxNodes; n++ {
		s := Of(First(n))
		cartel := coterie(s)
		if len(cartel) == 0 {
			t.Fatalf("%d nodes: the cartel is empty", n)
		}
		for _, a := range cartel {
			if a == 0 || a&^s.All() != 0 || a.Len() != s.Old.Q() {
				t.Fatalf("%d nodes: %b is not a set of %d members", n, a, s.Old.Q())
			}
			for _, b := range cartel {
				if a&b == 0 {
					t.Fatalf("%d nodes: %b and %b do not intersect", n, a, b)
				}
				if a != b && a&b == a {
					t.Fatalf("%d nodes: %b contains %b", n, b, a)
				}
			}
		}
	}
}

func TestOutsidersDoNotCount(t *testing.T) {
	s, outsiders := Of(First(4)), Only(4)|Only(5)|Only(63)
	if s.IsQuorum(outsiders|Only(0)|Only(1)) || s.HasHonest(outsiders|Only(0)) || s.Blocks(outsiders|Only(0)) {
		t.Error("nodes beyond the swarm were counted")
	}
}

func TestSet(t *testing.T) {
	set := Only(63) | Only(0) | Only(5)
	if got := slices.Collect(set.Nodes()); !slices.Equal(got, []Node{0, 5, 63}) || set.Len() != 3 {
		t.Errorf("members = %v, Len = %d", got, set.Len())
	}
	if !set.Has(63) || set.Has(1) || set.Has(MaxNodes) {
		t.Error("Has disagrees with the members")
	}
}

func TestAJointQuorumMeetsEveryOldAndEveryNewOneInAnHonestNode(t *testing.T) {
	const seats = 8
	rng := rand.New(rand.NewPCG(1, 3))
	for range 200 {
		joint := System{1 + Set(rng.IntN(1<<seats-1)), 1 + Set(rng.IntN(1<<seats-1))}
		values := rng.Perm(seats)
		atLeast := func(v int) (nodes Set) {
			for n, value := range values {
				if value >= v {
					nodes |= Only(Node(n))
				}
			}
			return nodes
		}
		if v := Reached(joint, values); !joint.IsQuorum(atLeast(v)) || joint.IsQuorum(atLeast(v+1)) {
			t.Fatalf("%b with %v has reached %d", joint, values, v)
		}
		if v := Vouched(joint, values); !joint.HasHonest(atLeast(v)) || joint.HasHonest(atLeast(v+1)) {
			t.Fatalf("%b with %v vouches for %d", joint, values, v)
		}
		a := Set(rng.IntN(1<<seats) | rng.IntN(1<<seats))
		for b := range Set(1 << seats) {
			for _, side := range []System{Of(joint.Old), Of(joint.New)} {
				if joint.IsQuorum(a) && side.IsQuorum(b) && !side.HasHonest(a&b) {
					t.Fatalf("%b: %b and %b may share only liars", joint, a, b)
				}
			}
		}
	}
}
