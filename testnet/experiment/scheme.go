package experiment

import (
	"bytes"

	"github.com/quorate/quorate/protocols/attest"
	"github.com/quorate/quorate/protocols/quorum"
)

// Scheme is a way to find liars.
type Scheme string

// The schemes.
const (
	// Quorate replays, and takes a disagreement at once to all the other providers.
	Quorate Scheme = "Quorate"
	// Plain is the paper's: it replays, and waits for the graph to exclude a liar. It is
	// spared the paper's wait until all pairs are tested.
	Plain Scheme = "plain RunTest"
	// Voting has all providers do every record.
	Voting Scheme = "full-time voting"
)

// schemes lists them.
var schemes = []Scheme{Quorate, Plain, Voting}

// Cost is what a scheme has spent.
type Cost struct {
	Records float64
	// Replays counts the records that were sent again.
	Replays float64
	// Traffic is all evaluations beyond one for each record and function, in units of one
	// record through the whole chain. It includes the asking that follows a disagreement.
	Traffic float64
}

// step handles one more record, and returns who is pinpointed and the cost so far.
type step func(line int) (quorum.Set, Cost, error)

func (w *world) start(scheme Scheme) step {
	if scheme == Quorate {
		return w.quorate()
	}
	graphs := [functions]*attest.Graph{}
	for stage := range graphs {
		graphs[stage] = attest.NewGraph(providers)
	}
	var cost Cost
	var found quorum.Set
	return func(line int) (quorum.Set, Cost, error) {
		replays := w.replay
		if scheme == Voting {
			replays = w.vote
		}
		if sent := replays(graphs, input(line)); sent > 0 {
			cost.Replays, cost.Traffic = cost.Replays+sent, cost.Traffic+sent
			found = pinpointed(func(stage int) *attest.Graph { return graphs[stage] })
		}
		cost.Records++
		return found, cost, nil
	}
}

func (w *world) graph(portal *attest.Portal) func(stage int) *attest.Graph {
	return func(stage int) *attest.Graph { return attest.GraphOf(w.chain[stage].Providers, portal.Tally(stage)) }
}

func (w *world) quorate() step {
	portal := attest.NewPortal(attest.Config{Chain: w.chain, Rand: w.random})
	var found quorum.Set
	var disputed uint64
	return func(line int) (quorum.Set, Cost, error) {
		err := portal.Sample(w, []attest.Record{{Line: int64(line), Input: input(line)}}, w.Chance)
		c := portal.Counts()
		if c.Disputed != disputed {
			found, disputed = pinpointed(w.graph(portal)), c.Disputed
		}
		return found, Cost{float64(c.Records), float64(c.Replayed), float64(c.Evaluations)/functions - float64(c.Records)}, err
	}
}

func compare(g *attest.Graph, a, b int, one, other []byte) {
	if bytes.Equal(one, other) {
		g.Add(a, b, attest.Edge{Agreed: 1})
	} else {
		g.Add(a, b, attest.Edge{Differed: 1})
	}
}

// replay sends a record down one path and perhaps a second, and compares the providers
// that got the same input.
func (w *world) replay(graphs [functions]*attest.Graph, record []byte) (sent float64) {
	var path [functions]int
	data := [functions + 1][]byte{record}
	for stage := range functions {
		path[stage] = w.random.IntN(providers)
		data[stage+1] = w.answer(node(stage, path[stage]), data[stage])
	}
	if w.random.Float64() >= w.Chance {
		return 0
	}
	for stage := range functions {
		other := (path[stage] + 1 + w.random.IntN(providers-1)) % providers
		output := w.answer(node(stage, other), record)
		if bytes.Equal(record, data[stage]) {
			compare(graphs[stage], path[stage], other, data[stage+1], output)
		}
		record = output
	}
	return 1
}

func (w *world) vote(graphs [functions]*attest.Graph, record []byte) (sent float64) {
	for stage := range functions {
		var outputs [providers][]byte
		input := record
		for v := range outputs {
			if outputs[v] = w.answer(node(stage, v), input); !w.liars.Has(node(stage, v)) {
				record = outputs[v] // the majority's
			}
			for earlier := range v {
				compare(graphs[stage], earlier, v, outputs[earlier], outputs[v])
			}
		}
	}
	return providers - 1
}
