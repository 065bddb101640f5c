package vclock

import (
	"flag"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/protocols/quorum"
)

// TestMain fixes rapid's seed. Pass -rapid.seed=0 to explore with a random one.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func TestObserveOnlyMovesForward(t *testing.T) {
	v := make(Vector, 3)
	v.Observe(1, 7)
	v.Observe(1, 4)
	v.Observe(2, 1)
	if !slices.Equal(v, Vector{0, 7, 1}) {
		t.Errorf("vector = %v", v)
	}
}

func TestRank(t *testing.T) {
	for _, tc := range []struct {
		v    Vector
		want uint64
	}{
		{Vector{5}, 5},
		{Vector{3, 9, 0}, 9},
		{Vector{4, math.MaxUint64, 6, 5}, 6},
		{Vector{4, 1, 6, 0}, 4},
		{Vector{0, 8, 0, 0}, 0},
		{Vector{7, 1, 6, 2, 5, 3, 4}, 5},
	} {
		before := slices.Clone(tc.v)
		if got := tc.v.Rank(quorum.Of(quorum.First(len(tc.v)))); got != tc.want || !slices.Equal(tc.v, before) {
			t.Errorf("%v.Rank() = %d and leaves %v, want %d", before, got, tc.v, tc.want)
		}
	}
}

func TestLiarsCannotMoveRankOutsideTheHonestRange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := quorum.First(rapid.IntRange(1, quorum.MaxNodes).Draw(t, "nodes"))
		order := rapid.Permutation(slices.Collect(s.Nodes())).Draw(t, "order")
		heard := order[:rapid.IntRange(s.Q(), s.Len()).Draw(t, "heard")]
		liars, honest := heard[:s.F()], heard[s.F():]

		v := make(Vector, s.Len())
		low, high := uint64(math.MaxUint64), uint64(0)
		for _, n := range honest {
			v[n] = rapid.Uint64Range(100, 200).Draw(t, "counter")
			low, high = min(low, v[n]), max(high, v[n])
		}
		for _, lie := range []*rapid.Generator[uint64]{rapid.Just[uint64](0), rapid.Just[uint64](math.MaxUint64), rapid.Uint64Range(0, 300)} {
			for _, n := range liars {
				v[n] = lie.Draw(t, "lie")
			}
			if rank := v.Rank(quorum.Of(s)); rank < low || rank > high {
				t.Fatalf("%v has rank %d, outside %d to %d", v, rank, low, high)
			}
		}
	})
}
