package attest

import (
	"math/bits"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestCliquesAndPinpointingMatchBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, 9).Draw(t, "size")
		g := NewGraph(size)
		for range rapid.IntRange(0, 14).Draw(t, "disagreements") {
			if a, b := rapid.IntRange(0, size-1).Draw(t, "a"), rapid.IntRange(0, size-1).Draw(t, "b"); a != b {
				g.Add(a, b, Edge{Agreed: 1, Differed: 1})
			}
		}
		isClique := func(set uint64) bool {
			for a := range size {
				for b := range a {
					if set>>a&1 == 1 && set>>b&1 == 1 && g.Edge(a, b).Weight() < 1 {
						return false
					}
				}
			}
			return true
		}
		var want [][]int
		var cleared uint64
		for set := range uint64(1) << size {
			maximal := isClique(set)
			for v := range size {
				maximal = maximal && (set>>v&1 == 1 || !isClique(set|1<<v))
			}
			if count := bits.OnesCount64(set); maximal {
				if count > size/2 {
					cleared |= set
				}
				if count >= 2 {
					want = append(want, slices.Collect(vertices{low: set}.each()))
				}
			}
		}
		got, all := g.Cliques(1000)
		slices.SortFunc(got, slices.Compare)
		slices.SortFunc(want, slices.Compare)
		if !all || !slices.EqualFunc(got, want, slices.Equal) {
			t.Fatalf("cliques %v, want %v", got, want)
		}
		var wantLiars []int
		if cleared != 0 {
			wantLiars = slices.Collect(g.all().minus(vertices{low: cleared}).each())
		}
		if liars, conclusive := g.Pinpoint(); conclusive != (cleared != 0) || !slices.Equal(liars, wantLiars) {
			t.Fatalf("pinpointed %v (conclusive: %v), want %v", liars, conclusive, wantLiars)
		}
	})
}

// disjoint has 2^40 maximal cliques, and one liar that only just falls out of them.
func disjoint() *Graph {
	g := NewGraph(100)
	for v := 0; v < 80; v += 2 {
		g.Add(v, v+1, Edge{Differed: 1})
	}
	for v := 80; v < 90; v++ {
		g.Add(v, 99, Edge{Differed: 1})
	}
	return g
}

func TestDisjointDisagreementsDoNotBlowUp(t *testing.T) {
	if liars, conclusive := disjoint().Pinpoint(); !conclusive || !slices.Equal(liars, []int{99}) {
		t.Errorf("pinpointed %v (conclusive: %v)", liars, conclusive)
	}
	if cliques, all := disjoint().Cliques(16); all || len(cliques) != 16 {
		t.Errorf("got %d cliques (all: %v)", len(cliques), all)
	}
}

func TestAPatternTakesEvidence(t *testing.T) {
	for count, want := range map[uint64]Pattern{minComparisons - 1: "", minComparisons: NCAM} {
		g := NewGraph(5)
		for v := range 4 {
			g.Add(v, 4, Edge{Differed: count})
		}
		if got := g.Pattern(); got != want {
			t.Errorf("after %d comparisons the pattern is %q, want %q", count, got, want)
		}
	}
}

// BenchmarkCliques is the paper's figure 19 at its hardest: 100 providers in five cliques.
func BenchmarkCliques(b *testing.B) {
	g := NewGraph(100)
	group := func(v int) int { return max(v-50, 0) / 10 }
	for one := range 100 {
		for other := range one {
			if group(one) != group(other) {
				g.Add(one, other, Edge{Differed: 1})
			}
		}
	}
	for b.Loop() {
		if cliques, all := g.Cliques(16); !all || len(cliques) != 5 {
			b.Fatal(cliques)
		}
	}
}

func BenchmarkPinpointAmongDisjointDisagreements(b *testing.B) {
	for g := disjoint(); b.Loop(); {
		g.Pinpoint()
	}
}
