package attest

import "slices"

// Pattern is how a function's liars behave. The zero value names none.
type Pattern string

// The paper's patterns. No graph tells NCPM from PTPC.
const (
	NCAM Pattern = "NCAM"
	NCPM Pattern = "NCPM/PTPC"
	FTFC Pattern = "FTFC"
	PTFC Pattern = "PTFC"
)

// Meaning says it in words.
func (p Pattern) Meaning() string {
	return map[Pattern]string{
		NCAM: "the liars always lie, each on its own",
		NCPM: "the liars lie at times, and do not always agree",
		FTFC: "the liars always lie, and always agree",
		PTFC: "the liars lie at times, and always agree",
	}[p]
}

// minComparisons is how often each liar must have been compared with each other provider for
// a pattern to be named. What happens one time in five then shows with a chance of 99.9%.
const minComparisons = 31

// Pattern follows the paper's figure 11. It names none unless there are liars, all the
// others form one clique, and the evidence is enough.
func (g *Graph) Pattern() Pattern {
	liars, conclusive := g.Pinpoint()
	if !conclusive || len(liars) == 0 {
		return ""
	}
	honest := g.all()
	for _, v := range liars {
		honest = honest.without(v)
	}
	for v := range honest.each() {
		if !honest.without(v).minus(g.consistent[v]).empty() {
			return ""
		}
	}
	for _, v := range liars {
		for other := range g.size {
			if other != v && g.Edge(v, other).Compared() < minComparisons {
				return ""
			}
		}
	}
	atTimes := func(liar int) bool {
		for v := range honest.each() {
			if g.Edge(liar, v).Agreed > 0 {
				return true
			}
		}
		return false
	}
	colluders := slices.DeleteFunc(slices.Clone(liars), func(v int) bool { return g.consistent[v].minus(honest).empty() })
	switch {
	case slices.ContainsFunc(colluders, atTimes):
		return PTFC
	case len(colluders) > 0:
		return FTFC
	case slices.ContainsFunc(liars, atTimes):
		return NCPM
	}
	return NCAM
}
