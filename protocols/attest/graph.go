// Package attest runs functions on providers that may lie, after RunTest (Du, Wei, Gu
// and Yu, 2010). A [Portal] decides who is asked what, and whom to believe. Providers
// sign their work in batches, a [Ledger] adds up what runs report, and a [Graph] says
// who the liars are and how they behave.
package attest

import (
	"iter"
	"math/bits"
)

// Edge counts the inputs that two providers both answered.
type Edge struct{ Agreed, Differed uint64 }

// Compared returns how many there were.
func (e Edge) Compared() uint64 { return e.Agreed + e.Differed }

// Weight returns the share of them on which the two agreed. An untested pair counts as
// consistent, or it would tell against the honest.
func (e Edge) Weight() float64 {
	if e.Differed == 0 {
		return 1
	}
	return float64(e.Agreed) / float64(e.Compared())
}

// Graph is an attestation graph. Its vertices are providers, numbered from zero.
type Graph struct {
	size  int
	edges []Edge
	// consistent holds, for each vertex, the others from which it never differed.
	consistent []vertices
}

// NewGraph returns a graph of up to 128 providers, all untested.
func NewGraph(size int) *Graph {
	g := &Graph{size: size, edges: make([]Edge, size*size), consistent: make([]vertices, size)}
	all := g.all()
	for v := range size {
		g.consistent[v] = all.without(v)
	}
	return g
}

func (g *Graph) all() (all vertices) {
	for v := range g.size {
		all = all.with(v)
	}
	return all
}

// Add counts more comparisons of two different providers.
func (g *Graph) Add(a, b int, more Edge) {
	e := &g.edges[min(a, b)*g.size+max(a, b)]
	e.Agreed, e.Differed = e.Agreed+more.Agreed, e.Differed+more.Differed
	if e.Differed > 0 {
		g.consistent[a], g.consistent[b] = g.consistent[a].without(b), g.consistent[b].without(a)
	}
}

// Edge returns the comparisons of two providers.
func (g *Graph) Edge(a, b int) Edge { return g.edges[min(a, b)*g.size+max(a, b)] }

// Quality is the paper's equation 1: the share of records on which no two providers
// were seen to differ.
func Quality(records, disputed uint64) float64 {
	if records == 0 {
		return 1
	}
	return 1 - float64(disputed)/float64(records)
}

// vertices is a set of them, a bit for each.
type vertices struct{ low, high uint64 }

func only(v int) vertices {
	if v < 64 {
		return vertices{low: 1 << v}
	}
	return vertices{high: 1 << (v - 64)}
}

func (s vertices) and(o vertices) vertices   { return vertices{s.low & o.low, s.high & o.high} }
func (s vertices) or(o vertices) vertices    { return vertices{s.low | o.low, s.high | o.high} }
func (s vertices) minus(o vertices) vertices { return vertices{s.low &^ o.low, s.high &^ o.high} }
func (s vertices) with(v int) vertices       { return s.or(only(v)) }
func (s vertices) without(v int) vertices    { return s.minus(only(v)) }
func (s vertices) has(v int) bool            { return !s.and(only(v)).empty() }
func (s vertices) empty() bool               { return s == vertices{} }
func (s vertices) len() int                  { return bits.OnesCount64(s.low) + bits.OnesCount64(s.high) }

func (s vertices) first() int {
	if s.low != 0 {
		return bits.TrailingZeros64(s.low)
	}
	return 64 + bits.TrailingZeros64(s.high)
}

func (s vertices) each() iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := s; !rest.empty(); {
			v := rest.first()
			if rest = rest.without(v); !yield(v) {
				return
			}
		}
	}
}
