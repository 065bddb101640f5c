package attest

import (
	"bytes"
	"math/bits"
	"slices"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// stage is one function of a chain, and what the run has learnt of its providers.
type stage struct {
	*roster.Function
	index  int
	caught quorum.Set
	fewest int // providers that there were to choose from

	records, disputed uint64
	pairs             map[pair]*Edge
	disputes          []*wire.Dispute // that prove the pairs which differed
	proofBytes        int
}

// pair is two providers, the lower first.
type pair struct{ one, other quorum.Node }

func pairOf(a, b quorum.Node) pair { return pair{min(a, b), max(a, b)} }

type state uint8

const (
	open state = iota
	settled
	limited // more providers than may lie ran into a limit
)

// task is one input at one stage.
type task struct {
	trip          *trip
	input, result []byte
	votes         []vote
	room          [2]vote
	asked         quorum.Set // have answered, if only with a limit
	limit         string
	need          int
	counted       int // votes that are in the graph
	state         state
	seen          bool // the record counts among the stage's
}

type vote struct {
	job   *Job
	index int
}

func (v vote) output() []byte { return v.job.Outputs[v.index] }

// lead returns the output with the most votes, how many it has, and how many the next has.
func (k *task) lead() (output []byte, most, next int) {
	for i, v := range k.votes {
		if most > 0 && bytes.Equal(v.output(), output) {
			continue
		}
		count := 1
		for _, later := range k.votes[i+1:] {
			if bytes.Equal(later.output(), v.output()) {
				count++
			}
		}
		if count > most {
			output, most, next = v.output(), count, most
		} else {
			next = max(next, count)
		}
	}
	return output, most, next
}

// round is the next jobs of a stage, and what came of the last.
type round struct {
	jobs    []*Job
	by      [quorum.MaxNodes]*Job
	open    []*task
	lacking quorum.Set // with no jobs, the providers that the open tasks wait for
	caught  []catch
}

type catch struct {
	liar  quorum.Node
	proof *wire.Dispute
}

// settle asks providers until each task has its result, or runs into a limit. Tasks
// after one that does are left open, since each of them might take as long.
func (p *Portal) settle(port Port, s *stage, tasks []*task) error {
	for len(tasks) > 0 {
		r, err := p.plan(s, tasks, port.Ready(s.index))
		for _, c := range r.caught {
			port.Caught(s.index, c.liar, c.proof)
		}
		switch tasks = r.open; {
		case err != nil:
		case len(r.jobs) > 0:
			err = port.Do(r.jobs)
		case len(tasks) > 0:
			err = port.Await(s.index, r.lacking)
		}
		if err != nil {
			return err
		}
		for _, job := range r.jobs {
			job.deliver()
			p.count(&p.counts.Evaluations, len(job.Outputs))
		}
	}
	return nil
}

func (job *Job) deliver() {
	for i, k := range job.tasks {
		if i < len(job.Outputs) {
			k.votes = append(k.votes, vote{job, i})
		} else if i == len(job.Outputs) && job.Limit != "" {
			k.limit = job.Limit
		} else {
			break
		}
		k.asked |= quorum.Only(job.Node)
	}
	job.tasks = nil // or a replay's votes would keep every batch before it
}

func (p *Portal) plan(s *stage, tasks []*task, ready quorum.Set) (*round, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r, givenUp := new(round), false
	for _, k := range tasks {
		if givenUp && k.trip.scrutiny != replay {
			continue
		}
		usable := s.Providers &^ p.config.Excluded
		if !p.config.KeepLiars {
			usable &^= p.liars
		}
		unasked := usable &^ k.asked
		output, most, next := k.lead()
		if len(k.votes) > 0 && k.votes[0].job.Unaccountable {
			k.need = s.Liars + 1
		}
		need, ask := k.need, k.need-most
		if next > 0 { // a disagreement goes at once to all the others
			need, ask = s.Liars+1, (unasked & ready).Len()
		}
		switch limits := k.asked.Len() - len(k.votes); {
		case next > s.Liars:
			return r, k.undecided(s)
		case most >= need && ask <= 0:
			k.state, k.result = settled, output
			p.learn(r, s, k)
			continue
		case most < need && (limits > s.Liars || limits > 0 && unasked == 0):
			k.state, givenUp = limited, true
			continue
		case unasked == 0:
			return r, k.undecided(s)
		}
		r.open, r.lacking, s.fewest = append(r.open, k), r.lacking|unasked, min(s.fewest, (usable&ready).Len())
		for choice := unasked & ready; ask > 0 && choice != 0; ask-- {
			n := p.draw(choice)
			r.assign(s, n, k)
			choice &^= quorum.Only(n)
		}
	}
	return r, nil
}

func (k *task) undecided(s *stage) error {
	if _, _, next := k.lead(); next > 0 {
		return fault.New(fault.ErrCorrupt, "line %d: the providers of %q differ, and no one result has %d of them behind it: more than %d lie, or some are excluded or run another release; see `quorate attest`",
			k.trip.line, s.Name, s.Liars+1, s.Liars)
	}
	return fault.New(fault.ErrNoQuorum, "too few providers of %q are left: it takes %d that are members and not convicted, so an admin must add it again with others", s.Name, k.need)
}

func (p *Portal) draw(from quorum.Set) quorum.Node {
	for range p.config.Rand.IntN(from.Len()) {
		from &= from - 1
	}
	return quorum.Node(bits.TrailingZeros64(uint64(from)))
}

// assign adds a task to a provider's job. If that is full, the task waits a round.
func (r *round) assign(s *stage, n quorum.Node, k *task) {
	if r.by[n] == nil {
		r.by[n] = &Job{Stage: s.index, Node: n}
		r.jobs = append(r.jobs, r.by[n])
	}
	if job := r.by[n]; len(job.Inputs) < MaxBatch && job.bytes < BatchBytes {
		job.Inputs, job.tasks, job.bytes = append(job.Inputs, k.input), append(job.tasks, k), job.bytes+len(k.input)
	}
}

// learn puts a settled task in the graph, and catches those who gave another result.
func (p *Portal) learn(r *round, s *stage, k *task) {
	if !k.seen && !k.trip.redo {
		k.seen, s.records = true, s.records+1
	}
	differed, unproved := false, false
	for ; k.counted < len(k.votes); k.counted++ {
		v := k.votes[k.counted]
		for _, earlier := range k.votes[:k.counted] {
			both := pairOf(v.job.Node, earlier.job.Node)
			e := s.pairs[both]
			if e == nil {
				e = new(Edge)
				s.pairs[both] = e
			}
			if bytes.Equal(v.output(), earlier.output()) {
				e.Agreed++
			} else {
				differed, unproved = true, unproved || e.Differed == 0
				e.Differed++
			}
		}
	}
	if !differed {
		return
	}
	if !k.trip.redo {
		s.disputed++
		if !k.trip.disputed {
			k.trip.disputed, p.counts.Disputed = true, p.counts.Disputed+1
		}
	}
	if unproved && s.proofBytes < maxProofs {
		d := s.dispute(k.votes)
		s.disputes, s.proofBytes = append(s.disputes, d), s.proofBytes+d.SizeVT()
	}
	wrong := func(v vote) bool { return !bytes.Equal(v.output(), k.result) }
	for _, v := range k.votes {
		if liar := v.job.Node; wrong(v) && !s.caught.Has(liar) {
			s.caught, p.liars = s.caught|quorum.Only(liar), p.liars|quorum.Only(liar)
			r.caught = append(r.caught, catch{liar, s.dispute(append([]vote{v}, slices.DeleteFunc(slices.Clone(k.votes), wrong)...))})
		}
	}
}

func (s *stage) dispute(votes []vote) *wire.Dispute {
	d := &wire.Dispute{Function: s.Wire()}
	for _, v := range votes {
		if a := v.attestation(); a != nil {
			d.Attestations = append(d.Attestations, a)
		}
	}
	return d
}
