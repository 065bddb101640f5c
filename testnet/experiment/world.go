// Package experiment repeats the evaluation in the RunTest paper, on simulated providers.
// Quorate's side is the portal that the client runs, and the liars are the testnet's.
package experiment

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/quorate/quorate/protocols/attest"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
	"github.com/quorate/quorate/testnet/cheat"
)

const (
	functions = 3
	providers = 5 // for each function
	mayLie    = 2
)

// Scenario is one setting of the experiment.
type Scenario struct {
	Name string
	cheat.Liar
	// Liars is how many of each function's five providers lie.
	Liars int
	// Chance is that of a replay.
	Chance float64
}

// Pattern returns what the graph should show. Collusion takes two.
func (s Scenario) Pattern() attest.Pattern {
	switch colludes := s.C == 1 && s.Liars > 1; {
	case colludes && s.B == 1:
		return attest.FTFC
	case colludes:
		return attest.PTFC
	case s.B == 1:
		return attest.NCAM
	}
	return attest.NCPM
}

// world is the providers of one trial, and its [attest.Port].
type world struct {
	Scenario
	random *rand.Rand
	chain  []*roster.Function
	liars  quorum.Set
	first  map[string]cheat.Answer // what the colluders have told each other, by input
}

func newWorld(s Scenario, seed uint64) *world {
	w := &world{Scenario: s, random: rand.New(rand.NewPCG(seed, 0)), first: map[string]cheat.Answer{}}
	for stage := range functions {
		w.chain = append(w.chain, &roster.Function{Name: fmt.Sprint("f", stage+1), Providers: quorum.First(providers) << (stage * providers), Liars: mayLie})
		for _, v := range w.random.Perm(providers)[:s.Liars] {
			w.liars |= quorum.Only(node(stage, v))
		}
	}
	return w
}

func node(stage, vertex int) quorum.Node { return quorum.Node(stage*providers + vertex) }

func input(line int) []byte { return fmt.Appendf(nil, "%d\n", line) }

// answer is a provider's output. Each function wraps its input in an array.
func (w *world) answer(n quorum.Node, input []byte) []byte {
	truth := slices.Concat([]byte("["), input[:len(input)-1], []byte("]\n"))
	if !w.liars.Has(n) {
		return truth
	}
	first, later := w.first[string(input)]
	answer := w.Decide(w.random, first, later)
	if !later {
		w.first[string(input)] = answer
	}
	return answer.Output(truth)
}

func (w *world) Ready(stage int) quorum.Set { return w.chain[stage].Providers }

func (w *world) Await(int, quorum.Set) error {
	return errors.New("the portal waits for a provider that is not there")
}

func (w *world) Do(jobs []*attest.Job) error {
	for _, job := range jobs {
		for _, input := range job.Inputs {
			job.Outputs = append(job.Outputs, w.answer(job.Node, input))
		}
	}
	return nil
}

func (w *world) Caught(int, quorum.Node, *wire.Dispute) {}

func pinpointed(graph func(stage int) *attest.Graph) (nodes quorum.Set) {
	for stage := range functions {
		liars, _ := graph(stage).Pinpoint()
		for _, v := range liars {
			nodes |= quorum.Only(node(stage, v))
		}
	}
	return nodes
}
