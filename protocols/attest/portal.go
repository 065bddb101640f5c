package attest

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// Record is one line of input on its way through the chain.
type Record struct {
	Line          int64
	Input, Output []byte
	// Trusted are the providers on whose sole word some stage of the output rests.
	Trusted quorum.Set
}

// Job is one batch for one provider.
type Job struct {
	Stage  int
	Node   quorum.Node
	Inputs [][]byte
	// Outputs answers the first inputs, and is empty if the provider is away.
	Outputs [][]byte
	// Limit, if set, names the limit of time or memory that the next input ran into.
	Limit string
	// Engine is the one under which the provider signed the outputs.
	Engine string
	// Unaccountable says that only liars may share that engine. A lie would then risk no
	// conviction, so the outputs are voted on even in a sampled run.
	Unaccountable bool

	tasks []*task
	bytes int

	work *wire.Signed
	tree receipt.Tree
	salt Salt
}

// Port is a portal's connection to the providers. An error from it ends the run.
type Port interface {
	// Ready returns the providers of a stage that take work just now.
	Ready(stage int) quorum.Set
	// Await waits until one of those providers does.
	Await(stage int, among quorum.Set) error
	// Do has the jobs done, all at once, and fills in their answers.
	Do(jobs []*Job) error
	// Caught tells, once for each stage, of a provider that was outvoted. Its own
	// answer is the first in the dispute.
	Caught(stage int, liar quorum.Node, proof *wire.Dispute)
}

// Config describes a run.
type Config struct {
	Chain []*roster.Function
	// Excluded are nodes that are known to lie.
	Excluded quorum.Set
	// KeepLiars goes on asking those that are caught, so that the graph's weights can form.
	KeepLiars bool
	// Rand must be one that no provider can predict.
	Rand *rand.Rand
}

// Portal makes the decisions of one run. It is safe for concurrent use, so that several
// batches can be under way.
type Portal struct {
	config Config

	mu      sync.Mutex
	stages  []*stage
	liars   quorum.Set // caught in this run
	replays []*trip    // drawn, and waiting for a batch to travel with
	counts  Counts
}

// Counts is what a run has done so far.
type Counts struct {
	Records uint64
	// Replayed records were drawn to take a second path.
	Replayed uint64
	// Disputed records are those on which providers differed.
	Disputed uint64
	// Redone records had been through a liar's hands.
	Redone uint64
	// Evaluations counts every answer of a provider to one record.
	Evaluations uint64
	// Liars were outvoted.
	Liars quorum.Set
}

// NewPortal starts a run.
func NewPortal(config Config) *Portal {
	p := &Portal{config: config}
	for i, f := range config.Chain {
		p.stages = append(p.stages, &stage{Function: f, index: i, pairs: map[pair]*Edge{}, fewest: f.Providers.Len()})
	}
	return p
}

// Counts returns what the run has done so far.
func (p *Portal) Counts() Counts {
	p.mu.Lock()
	defer p.mu.Unlock()
	counts := p.counts
	counts.Liars = p.liars
	return counts
}

// scrutiny is how many providers must agree on each stage of a trip.
type scrutiny uint8

const (
	single scrutiny = iota
	replay
	voted
)

// trip is a record with what each stage was asked and has answered.
type trip struct {
	record   *Record
	line     int64
	scrutiny scrutiny
	tasks    []task
	data     []byte // the input of the next stage, or at last the output
	stopped  bool   // it failed, or a record before it did
	redo     bool
	disputed bool
}

func (p *Portal) trips(records []Record, s scrutiny) []*trip {
	depth := len(p.stages)
	trips, all, tasks := make([]*trip, len(records)), make([]trip, len(records)), make([]task, len(records)*depth)
	for i := range records {
		all[i] = trip{record: &records[i], line: records[i].Line, scrutiny: s, tasks: tasks[i*depth:][:depth], data: records[i].Input}
		trips[i] = &all[i]
	}
	return trips
}

// Vote gives each record the output on which, at every stage, more providers agree than
// may lie. Records must be in the order of their lines. After an error, the first done
// of them have their outputs all the same.
func (p *Portal) Vote(port Port, records []Record) (done int, err error) {
	trips := p.trips(records, voted)
	err = p.walk(port, trips)
	if done = slices.IndexFunc(trips, func(t *trip) bool { return t.stopped }); done < 0 {
		done = len(trips)
	}
	p.count(&p.counts.Records, done)
	return done, err
}

// Redo is [Portal.Vote] for sampled records that a liar touched.
func (p *Portal) Redo(port Port, records []Record) error {
	trips := p.trips(records, voted)
	for _, t := range trips {
		t.redo = true
	}
	p.count(&p.counts.Redone, len(trips))
	return p.walk(port, trips)
}

// Sample has one provider do each stage of each record. Only then is a record drawn, with
// that chance, to be replayed on another path, mixed in with the next call's records. So a
// run ends with a call that has none. The outputs are tentative: those whose Trusted
// include a liar, even one that is caught later, must go through [Portal.Redo].
func (p *Portal) Sample(port Port, records []Record, chance float64) error {
	trips := p.trips(records, single)
	if err := p.walk(port, p.mix(trips)); err != nil {
		return err
	}
	// No provider's sole word may end the run.
	var doubtful []*trip
	for _, t := range trips {
		if t.stopped {
			t.scrutiny, t.data, t.stopped = voted, t.record.Input, false
			doubtful = append(doubtful, t)
		}
	}
	if err := p.walk(port, doubtful); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counts.Records += uint64(len(trips))
	for _, t := range trips {
		if t.scrutiny == single && p.config.Rand.Float64() < chance {
			t.scrutiny, t.data, t.record = replay, t.record.Input, nil
			p.replays = append(p.replays, t)
		}
	}
	return nil
}

func (p *Portal) count(counter *uint64, more int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	*counter += uint64(more)
}

// mix puts the waiting replays at random places among the trips, which keep their order.
func (p *Portal) mix(trips []*trip) []*trip {
	p.mu.Lock()
	defer p.mu.Unlock()
	replays, mixed := p.replays, make([]*trip, 0, len(trips)+len(p.replays))
	p.replays, p.counts.Replayed = nil, p.counts.Replayed+uint64(len(replays))
	for len(trips)+len(replays) > 0 {
		if p.config.Rand.IntN(len(trips)+len(replays)) < len(trips) {
			mixed, trips = append(mixed, trips[0]), trips[1:]
		} else {
			mixed, replays = append(mixed, replays[0]), replays[1:]
		}
	}
	return mixed
}

// walk takes trips through the chain. The first that fails stops those after it. It
// returns that failure, unless it rests on one provider's word.
func (p *Portal) walk(port Port, trips []*trip) (failure error) {
	tasks := make([]*task, 0, len(trips))
	for _, s := range p.stages {
		tasks = tasks[:0]
		for _, t := range trips {
			if !t.stopped && len(t.data) > 0 {
				tasks = append(tasks, t.enter(s))
			}
		}
		if err := p.settle(port, s, tasks); err != nil {
			for _, t := range trips {
				t.stopped = true
			}
			return err
		}
		for i, k := range tasks {
			t := k.trip
			switch err := k.failure(s); {
			case t.stopped:
			case t.scrutiny == replay && k.state == settled:
				// Past an overturned result the first path is void, and the record will be redone.
				t.data, t.stopped = k.result, !bytes.Equal(k.result, k.votes[0].output())
			case t.scrutiny == replay && err != nil:
				return err
			case k.state == settled && err == nil:
				t.data = k.result
			case err == nil: // given up, since a record before it ran into a limit
				t.stopped = true
			case t.scrutiny == single:
				t.stopped = true
			default:
				failure = err
				for _, later := range tasks[i:] {
					later.trip.stopped = true
				}
			}
		}
	}
	for _, t := range trips {
		if t.record != nil && !t.stopped {
			t.record.Output, t.record.Trusted = t.data, t.trusted()
		}
	}
	return failure
}

// enter returns the trip's task at a stage, with the answers that it has for this input.
func (t *trip) enter(s *stage) *task {
	k := &t.tasks[s.index]
	if !bytes.Equal(k.input, t.data) {
		*k = task{trip: t, input: t.data, seen: k.seen}
		k.votes = k.room[:0]
	}
	k.state, k.need = open, [...]int{single: 1, replay: min(2, s.Providers.Len()), voted: s.Liars + 1}[t.scrutiny]
	return k
}

func (t *trip) trusted() (nodes quorum.Set) {
	for i := range t.tasks {
		if votes := t.tasks[i].votes; t.scrutiny == single && len(votes) > 0 {
			nodes |= quorum.Only(votes[0].job.Node)
		}
	}
	return nodes
}

func (k *task) failure(s *stage) error {
	switch {
	case k.state == limited:
		return fault.New(fault.ErrCorrupt, "line %d: the function %q was stopped, because %s", k.trip.line, s.Name, k.limit)
	case k.state == settled && len(k.result) > 0 && k.result[0] == errorMark:
		return fault.New(fault.ErrCorrupt, "line %d: the function %q failed: %s", k.trip.line, s.Name, bytes.ReplaceAll(k.result[1:], []byte("\n"), []byte(" ")))
	}
	return nil
}

// Slip returns the chance that any one lie got past a run that was sampled with that
// chance. It takes the worst case: as many liars as may be left, who all cover for each other.
func (p *Portal) Slip(chance float64) (slip float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.stages {
		liars, caught := max(1, s.Liars), 0.0
		if s.fewest > liars {
			caught = chance * float64(s.fewest-liars) / float64(s.fewest-1)
		}
		slip = max(slip, 1-caught)
	}
	return slip
}
