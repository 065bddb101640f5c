package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/node/compute"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/attest"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/verdict"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// batchTime bounds a provider that keeps saying that it is at work. An honest one
	// may have to wait out a record's limit, load its program again and redo a turn.
	batchTime = 30 * time.Second
	// stragglers is how long a run that could start waits for its other providers.
	stragglers = time.Second
	// rosterAge is how often a run looks whether its providers are still members.
	rosterAge = 5 * time.Second
)

// providers is the [attest.Port] of one run.
type providers struct {
	client *Client
	ctx    context.Context
	chain  []*roster.Function
	hired  [][quorum.MaxNodes]*provider
	tended sync.WaitGroup

	mu      sync.Mutex
	ready   []quorum.Set // by stage
	loading []quorum.Set // are being engaged for the first time
	paces   []pace
	warned  quorum.Set
	changed chan struct{} // closed, and replaced, when those change
}

// provider is one node's work on one stage.
type provider struct {
	attest.Engagement
	stage   int
	request *wire.Engagement
	lost    wake.Bell // rings when the stream has failed

	// The providers' mutex guards these.
	reason string // why it is not ready
	engine string // that it said it runs

	mu     sync.Mutex // held through a job
	stream *swarm.Stream
}

// hire engages each stage's providers, and keeps them so until ctx ends.
func (c *Client) hire(ctx context.Context, chain []*roster.Function, receipts [][]*wire.Receipt, excluded quorum.Set, salt attest.Salt) *providers {
	depth := len(chain)
	ps := &providers{
		client: c, ctx: ctx, chain: chain, hired: make([][quorum.MaxNodes]*provider, depth),
		ready: make([]quorum.Set, depth), loading: make([]quorum.Set, depth), paces: make([]pace, depth), changed: make(chan struct{}),
	}
	hello := c.sender.Hello(uint64(c.roster.Load().Epoch()))
	for stage, f := range chain {
		digest := f.Digest()
		request := &wire.Engagement{Hello: hello, Name: f.Name, Function: digest[:], Salt: salt[:], Receipts: receipts[stage]}
		ps.loading[stage] = f.Providers &^ excluded
		for n := range ps.loading[stage].Nodes() {
			p := &provider{Function: f, Node: n, Salt: salt, stage: stage, request: request, lost: wake.New()}
			ps.hired[stage][n] = p
			ps.tended.Go(func() { ps.tend(p) })
		}
	}
	ps.tended.Go(func() {
		for pause(ctx, rosterAge) == nil {
			_ = c.refresh(ctx) // a run needs only its providers to be up
		}
	})
	return ps
}

// serves says why, if at all, a node may no longer see records.
func (ps *providers) serves(n quorum.Node) error {
	if !ps.client.roster.Load().Quorums().All().Has(n) {
		return errors.New("it is no longer a member")
	}
	return nil
}

// tend engages a provider again whenever it is lost, less eagerly each time.
func (ps *providers) tend(p *provider) {
	const soon, seldom = 250 * time.Millisecond, time.Minute
	for wait := soon; ; wait = min(2*wait, seldom) {
		stream, err := ps.engage(p)
		if err == nil {
			since := time.Now()
			p.mu.Lock()
			p.stream = stream
			ps.note(p, nil)
			p.mu.Unlock()
			select {
			case <-p.lost:
			case <-ps.ctx.Done():
			}
			if stream.Reset(); time.Since(since) > seldom {
				wait = soon
			}
		} else {
			ps.note(p, err)
		}
		if pause(ps.ctx, wait) != nil {
			return
		}
	}
}

func (ps *providers) engage(p *provider) (*swarm.Stream, error) {
	if err := ps.serves(p.Node); err != nil {
		return nil, err
	}
	dialing, cancel := context.WithTimeout(ps.ctx, ps.client.options.patience())
	defer cancel()
	stream, err := ps.client.dialer.Open(dialing, ps.client.roster.Load().Members()[p.Node], swarm.ComputeProtocol)
	if err != nil {
		return nil, err
	}
	ready, err := ps.exchange(stream, p.request, compute.LoadTime+batchTime)
	if err != nil {
		stream.Reset()
		return nil, err
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p.engine = ready.Engine
	return stream, nil
}

func (ps *providers) exchange(stream *swarm.Stream, request wire.Encodable, most time.Duration) (*wire.Results, error) {
	// Providers give a sign of life each second.
	patience := max(ps.client.options.patience(), 3*time.Second)
	ctx, cancel := context.WithTimeout(ps.ctx, most)
	defer cancel()
	defer stream.Bind(ctx)()
	unread := time.AfterFunc(2*patience, stream.Reset)
	err := stream.Send(request)
	for unread.Stop(); err == nil; {
		var frame []byte
		var results wire.Results
		stream.Within(patience)
		if frame, err = stream.Next(wire.MaxFrame); err == nil {
			err = results.UnmarshalVTUnsafe(frame)
		}
		if err == nil && results.Refusal != "" {
			err = errors.New(printable(results.Refusal))
		}
		if err == nil && !results.Working {
			return &results, nil
		}
	}
	return nil, err
}

// note says that a provider is ready or, with an error, why it is not.
func (ps *providers) note(p *provider, err error) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	node := quorum.Only(p.Node)
	ps.loading[p.stage] &^= node
	if ps.ready[p.stage] |= node; err != nil {
		ps.ready[p.stage] &^= node
		p.reason = describe(err)
		ps.warn(p.Node, p.reason)
	}
	close(ps.changed)
	ps.changed = make(chan struct{})
}

// warn needs the mutex.
func (ps *providers) warn(n quorum.Node, reason string) {
	if !ps.warned.Has(n) && ps.ctx.Err() == nil {
		ps.warned |= quorum.Only(n)
		ps.client.options.warn("provider %s is routed around: %s", ps.name(n), reason)
	}
}

func (ps *providers) name(n quorum.Node) string { return ps.client.roster.Load().Members()[n].Name }

func (ps *providers) look(stage int) (ready, loading quorum.Set, changed <-chan struct{}) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return ps.ready[stage], ps.loading[stage], ps.changed
}

func (ps *providers) Ready(stage int) quorum.Set {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return ps.ready[stage] &^ ps.paces[stage].resting(ps.ready[stage], time.Now())
}

func (ps *providers) Await(stage int, among quorum.Set) error {
	patience := time.After(ps.client.options.patience())
	for late := false; ; {
		ready, loading, changed := ps.look(stage)
		if ready&among != 0 {
			ps.recall(stage, ready&among)
			return nil
		} else if err := ps.client.mayRun(ps.chain[stage].Name); err != nil {
			return err
		} else if late && loading&among == 0 {
			return ps.missing(stage, among)
		}
		select {
		case <-changed:
		case <-patience:
			late = true
		case <-ps.ctx.Done():
			return context.Cause(ps.ctx)
		}
	}
}

func (ps *providers) recall(stage int, needed quorum.Set) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if pace := &ps.paces[stage]; pace.resting(needed, time.Now()) == needed {
		pace.recall(needed)
	}
}

// assemble waits until each stage has an honest provider ready, and briefly for the rest.
func (ps *providers) assemble(excluded quorum.Set) error {
	for stage, f := range ps.chain {
		for ready := ps.Ready(stage); ready.Len() <= f.Liars; ready = ps.Ready(stage) {
			if err := ps.Await(stage, f.Providers&^excluded&^ready); err != nil {
				return err
			}
		}
	}
	grace := time.After(stragglers)
	for stage := range ps.chain {
		for _, loading, changed := ps.look(stage); loading != 0; _, loading, changed = ps.look(stage) {
			select {
			case <-changed:
			case <-grace:
				return nil
			}
		}
	}
	return nil
}

func (ps *providers) missing(stage int, among quorum.Set) error {
	f := ps.chain[stage]
	ps.mu.Lock()
	defer ps.mu.Unlock()
	var reasons []string
	for n := range among.Nodes() {
		reasons = append(reasons, ps.name(n)+": "+ps.hired[stage][n].reason)
	}
	return fault.New(ErrNoQuorum, "too few providers of %q answer (%s); see `quorate status`", f.Name, strings.Join(reasons, "; "))
}

func (ps *providers) Do(jobs []*attest.Job) error {
	var all sync.WaitGroup
	for _, job := range jobs {
		all.Go(func() { ps.do(ps.hired[job.Stage][job.Node], job) })
	}
	all.Wait()
	return context.Cause(ps.ctx)
}

func (ps *providers) do(p *provider, job *attest.Job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !ps.Ready(p.stage).Has(p.Node) {
		return
	}
	start := time.Now()
	err := ps.ask(p, job)
	ps.weigh(p, job, time.Since(start))
	if err != nil {
		ps.note(p, err)
		p.lost.Ring()
	}
}

func (ps *providers) ask(p *provider, job *attest.Job) error {
	if err := ps.serves(p.Node); err != nil {
		return err
	}
	results, err := ps.exchange(p.stream, &wire.Inputs{Records: job.Inputs}, batchTime)
	if err != nil {
		return err
	}
	return p.Accept(ps.client.roster.Load(), job, results)
}

// weigh compares a job with the other providers, by its time and by its engine.
func (ps *providers) weigh(p *provider, job *attest.Job, took time.Duration) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.paces[p.stage].record(p.Node, took, ps.ready[p.stage], p.Function.Liars, time.Now()) && len(job.Outputs) > 0 {
		ps.warn(p.Node, fmt.Sprintf("it took %v for a batch, far longer than the others", took.Round(time.Millisecond)))
	}
	alike := 0
	for _, other := range ps.hired[p.stage] {
		if other != nil && other != p && other.engine != "" && other.engine == job.Engine {
			alike++
		}
	}
	job.Unaccountable = alike < p.Function.Liars
}

func (ps *providers) Caught(stage int, liar quorum.Node, proof *wire.Dispute) {
	c := ps.client
	what := fmt.Sprintf("node %s gave a result of %q that the other providers outvoted", ps.name(liar), ps.chain[stage].Name)
	if v := verdict.Outvoted(c.roster.Load(), proof); v == nil {
		c.options.warn("%s; it claims another release or kind of processor, so that is no proof of a lie", what)
	} else if c.accuse(liar, v) {
		c.options.warn("%s; the other nodes get the proof, so see `quorate attest`", what)
	}
}
