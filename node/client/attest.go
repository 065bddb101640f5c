package client

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/attest"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
	"github.com/quorate/quorate/protocols/wire/frugal"
)

// Attestation is the attestation graph of a function, or of several combined.
type Attestation struct {
	// Function is "*" for a combined graph.
	Function  string   `json:"function"`
	Providers []string `json:"providers"`
	Runs      uint64   `json:"runs"`
	// Quality is the share of Records on which no two providers were seen to differ.
	Records  uint64  `json:"records"`
	Disputed uint64  `json:"disputed"`
	Quality  float64 `json:"quality"`
	// Edges has the pairs that were compared. Any other counts as consistent.
	Edges []Edge `json:"edges"`
	// Cliques are the consistency cliques, largest first, and at most 16.
	Cliques [][]string `json:"cliques"`
	// Pinpointed are in no clique of more than half of a function's providers. Unless
	// Conclusive, there is no such clique, or the search for one was cut short.
	Pinpointed []string `json:"pinpointed"`
	Conclusive bool     `json:"conclusive"`
	// Convicted are the providers on which the nodes hold a verdict. Runs leave them out.
	Convicted []string `json:"convicted"`
	// Pattern is NCAM, NCPM/PTPC, FTFC, PTFC or, with too little evidence, empty.
	Pattern string `json:"pattern"`
}

// Edge counts the inputs that two providers both answered.
type Edge struct {
	Between  [2]string `json:"between"`
	Agreed   uint64    `json:"agreed"`
	Differed uint64    `json:"differed"`
	// Weight is the share on which they agreed.
	Weight float64 `json:"weight"`
}

// Attest returns a function's attestation graph, which takes the audit right on its name.
// With an empty name it returns that of each function that the user may audit and, if
// there are several, their combination last.
func (c *Client) Attest(ctx context.Context, function string) ([]Attestation, error) {
	scope, err := names.CleanScope(cmp.Or(function, names.Everything))
	if err != nil {
		return nil, err
	}
	tallies := map[string]*wire.Tally{}
	err = c.inquire(ctx, swarm.AttestProtocol, scope, new(wire.Tally), func(part []byte) (bool, error) {
		t := new(wire.Tally)
		err := frugal.Decode(t, part)
		if c.roster.Load().Function(t.Name) != nil {
			tallies[t.Name] = t
		}
		return true, err
	})
	if err != nil {
		return nil, err
	}
	answers, err := c.ping(ctx, 100*time.Millisecond, anyStatus)
	if err != nil {
		return nil, err
	}
	r, convicted := c.roster.Load(), c.convicted(answers)
	var graphs []Attestation
	var shown []*wire.Tally
	var providers quorum.Set
	for _, f := range r.Functions() {
		if names.Covers(scope, f.Name) && r.User(c.caller.Key.Public()).May(roster.Audit, f.Name, clock.Now().Wall) {
			t := cmp.Or(tallies[f.Name], new(wire.Tally))
			graphs, shown, providers = append(graphs, attestation(r, f.Name, f.Providers, convicted, t)), append(shown, t), providers|f.Providers
		}
	}
	switch {
	case len(graphs) == 0 && function != "":
		return nil, roster.NoFunction(function)
	case len(graphs) > 1:
		graphs = append(graphs, combined(attestation(r, names.Everything, providers, convicted, attest.Combine(shown...)), graphs))
	}
	return graphs, nil
}

func attestation(r *roster.Roster, name string, providers, convicted quorum.Set, t *wire.Tally) Attestation {
	const mostCliques = 16
	g := attest.GraphOf(providers, t)
	a := Attestation{
		Function: name, Runs: t.Runs, Records: t.Records, Disputed: t.Disputed, Quality: attest.Quality(t.Records, t.Disputed),
		Edges: []Edge{}, Cliques: [][]string{}, Convicted: r.NodeNames(providers & convicted), Pattern: string(g.Pattern()),
	}
	for n := range providers.Nodes() {
		a.Providers = append(a.Providers, r.Members()[n].Name)
	}
	named := func(vertices []int) []string {
		list := make([]string, len(vertices))
		for i, v := range vertices {
			list[i] = a.Providers[v]
		}
		return list
	}
	for i, one := range a.Providers {
		for j, other := range a.Providers {
			if e := g.Edge(i, j); i < j && e.Compared() > 0 {
				a.Edges = append(a.Edges, Edge{[2]string{one, other}, e.Agreed, e.Differed, e.Weight()})
			}
		}
	}
	cliques, _ := g.Cliques(mostCliques)
	for _, clique := range cliques {
		a.Cliques = append(a.Cliques, named(clique))
	}
	liars, conclusive := g.Pinpoint()
	a.Pinpointed, a.Conclusive = named(liars), conclusive
	return a
}

// combined takes its findings from the functions' own graphs, since the honest are a
// majority of each function's providers, and perhaps not of them all.
func combined(all Attestation, graphs []Attestation) Attestation {
	all.Pinpointed, all.Conclusive = []string{}, true
	var patterns []string
	for _, g := range graphs {
		all.Pinpointed, all.Conclusive = append(all.Pinpointed, g.Pinpointed...), all.Conclusive && g.Conclusive
		if g.Pattern != "" {
			patterns = append(patterns, g.Pattern)
		}
	}
	slices.Sort(all.Pinpointed)
	if all.Pinpointed, all.Pattern = slices.Compact(all.Pinpointed), ""; len(slices.Compact(patterns)) == 1 {
		all.Pattern = patterns[0]
	}
	return all
}
