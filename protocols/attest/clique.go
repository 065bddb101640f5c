package attest

import "slices"

// maxSteps bounds one search. m disjoint disagreements make 2^m maximal cliques.
const maxSteps = 3000

// search is Bron-Kerbosch with pivoting, for the maximal cliques of some least size.
type search struct {
	*Graph
	least int
	steps int
	// found returns whether to go on.
	found func(clique vertices) bool
}

// extend reports whether it got through all cliques that contain r, draw on p, and
// cannot be extended from x.
func (s *search) extend(r, p, x vertices) bool {
	if s.steps++; s.steps > maxSteps {
		return false
	}
	if size := r.len(); size < s.least && size+s.room(p) < s.least {
		return true
	}
	if p.empty() {
		return !x.empty() || s.found(r)
	}
	pivot, most := 0, -1
	for v := range p.or(x).each() {
		if count := p.and(s.consistent[v]).len(); count > most {
			pivot, most = v, count
		}
	}
	for v := range p.minus(s.consistent[pivot]).each() {
		if !s.extend(r.with(v), p.and(s.consistent[v]), x.and(s.consistent[v])) {
			return false
		}
		p, x = p.without(v), x.with(v)
	}
	return true
}

// room bounds the size of a clique within p. It splits p into groups whose members all
// differ from each other, since a clique has at most one of each.
func (g *Graph) room(p vertices) (groups int) {
	for ; !p.empty(); groups++ {
		for rivals := p; !rivals.empty(); {
			v := rivals.first()
			p, rivals = p.without(v), rivals.without(v).minus(g.consistent[v])
		}
	}
	return groups
}

// Cliques returns up to most of the consistency cliques, largest first, and whether
// those are all. Such a clique is maximal, and has two or more providers that never differed.
func (g *Graph) Cliques(most int) (cliques [][]int, all bool) {
	s := search{Graph: g, least: 2, found: func(clique vertices) bool {
		if len(cliques) == most {
			return false
		}
		cliques = append(cliques, slices.Collect(clique.each()))
		return true
	}}
	all = s.extend(vertices{}, g.all(), vertices{})
	slices.SortStableFunc(cliques, func(a, b []int) int { return len(b) - len(a) })
	return cliques, all
}

// Pinpoint returns the providers that are in no clique of more than half of all. While
// most providers are honest, those lied. It is not conclusive if there is no such clique,
// when it names nobody, or if a search had to be cut short, when it may miss a liar.
func (g *Graph) Pinpoint() (liars []int, conclusive bool) {
	var cleared vertices
	conclusive = true
	for v := range g.size {
		if cleared.has(v) {
			continue
		}
		s := search{Graph: g, least: g.size/2 + 1, found: func(clique vertices) bool {
			cleared = cleared.or(clique)
			return false
		}}
		if s.extend(only(v), g.consistent[v], vertices{}) {
			liars = append(liars, v)
		} else if !cleared.has(v) {
			conclusive = false
		}
	}
	if cleared.empty() {
		return nil, false
	}
	return liars, conclusive
}
