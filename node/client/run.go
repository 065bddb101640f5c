package client

import (
	"bytes"
	"cmp"
	"context"
	cryptorand "crypto/rand"
	"errors"
	"io"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/records"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/attest"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// MaxChain is how many functions one run may have.
const MaxChain = 16

// RunOptions configure a run. With the zero value, no wrong output is written.
type RunOptions struct {
	// Format is "jsonl" or "csv". If it is empty, the first line decides.
	Format string
	// Sample, if set, has one provider do each stage of a record, and replays records
	// with that chance. A lie can then slip through. Nothing is written until the end.
	Sample *float64
	// TempDir is where a sampled run holds its output back, encrypted. It defaults to the system's.
	TempDir string
	// KeepLiars also asks providers that were caught or convicted, so that the graph's
	// weights can form.
	KeepLiars bool
	// OnProgress, if set, is told how many records are through.
	OnProgress func(records uint64)
}

// RunSummary is what a run did.
type RunSummary struct {
	// Records were read, and Outputs written.
	Records uint64 `json:"records"`
	Outputs uint64 `json:"outputs"`
	// Replayed records took a second path, providers differed on Disputed ones, and
	// Redone ones had been through a liar's hands.
	Replayed uint64 `json:"replayed"`
	Disputed uint64 `json:"disputed"`
	Redone   uint64 `json:"redone"`
	// Liars were caught in this run, and Excluded were convicted before it.
	Liars    []string `json:"liars"`
	Excluded []string `json:"excluded"`
	// Quality is the share of records that were not disputed.
	Quality float64 `json:"quality"`
	// Slip bounds the chance that a provider which lied once went unnoticed. For m lies
	// it is Slip to the power of m. It is zero unless the run was sampled.
	Slip    float64 `json:"slip"`
	Seconds float64 `json:"seconds"`
}

// chainRun is one pass of an input through a chain.
type chainRun struct {
	options RunOptions
	*attest.Portal
	port    *providers
	out     io.Writer
	outputs uint64
	workers sync.WaitGroup
}

// Run streams records from in through a chain of functions, and writes the outputs to out
// as JSON Lines, in order. It needs the run right on each function's name. Bad input, or a
// function that fails, ends it with [ErrCorrupt] and the number of the line; unless it is
// sampled, all outputs before that line have then been written. After an error, one last
// Read of in may still be under way.
func (c *Client) Run(ctx context.Context, functions []string, in io.Reader, out io.Writer, options RunOptions) (RunSummary, error) {
	start := time.Now()
	if err := options.check(functions); err != nil {
		return RunSummary{}, err
	}
	config, receipts, convicted, err := c.begin(ctx, functions, options.KeepLiars)
	if err != nil {
		return RunSummary{}, err
	}
	working, stop := context.WithCancelCause(ctx)
	defer context.AfterFunc(c.closing, func() { stop(ErrClosed) })()
	var salt attest.Salt
	cryptorand.Read(salt[:])
	r := &chainRun{options: options, Portal: attest.NewPortal(config), port: c.hire(working, config.Chain, receipts, config.Excluded, salt), out: out}
	if err = r.port.assemble(config.Excluded); err == nil {
		err = r.stream(working, in)
	}
	stop(nil)
	r.workers.Wait()
	r.port.tended.Wait()

	counts, roster := r.Counts(), c.roster.Load()
	summary := RunSummary{
		Records: counts.Records, Outputs: r.outputs, Replayed: counts.Replayed, Disputed: counts.Disputed, Redone: counts.Redone,
		Liars: roster.NodeNames(counts.Liars), Excluded: roster.NodeNames(convicted), Quality: attest.Quality(max(counts.Records, counts.Disputed), counts.Disputed),
	}
	if options.Sample != nil {
		summary.Slip = r.Slip(*options.Sample)
	}
	if counts.Evaluations > 0 && ctx.Err() == nil {
		if err := c.reportRun(ctx, r.Portal, len(functions)); err != nil {
			c.options.warn("the run's comparisons did not reach the attestation graph: %v", err)
		}
	}
	summary.Seconds = time.Since(start).Seconds()
	return summary, err
}

func (o RunOptions) check(functions []string) error {
	switch format := records.Format(o.Format); {
	case len(functions) == 0 || len(functions) > MaxChain:
		return fault.New(ErrInvalid, "a run takes from 1 to %d functions", MaxChain)
	case format != records.Detect && format != records.JSONLines && format != records.CSV:
		return fault.New(ErrInvalid, "%q is not a format: choose from %s, %s", o.Format, records.JSONLines, records.CSV)
	case o.Sample != nil && !(*o.Sample >= 0 && *o.Sample <= 1):
		return fault.New(ErrInvalid, "the chance of a replay must be from 0 to 1, such as 0.2")
	}
	return nil
}

// begin puts a run on the record, and finds its functions and the providers to leave out.
func (c *Client) begin(ctx context.Context, functions []string, keepLiars bool) (config attest.Config, receipts [][]*wire.Receipt, convicted quorum.Set, err error) {
	answers, err := c.ping(ctx, 0, anyStatus)
	if err != nil {
		return config, nil, 0, err
	}
	p, err := c.newPort(ctx)
	if err != nil {
		return config, nil, 0, err
	}
	defer p.close()
	var providers quorum.Set
	for _, name := range functions {
		if name, err = names.Clean(name); err != nil {
			return config, nil, 0, err
		}
		// A user without the right is denied by the nodes, on the record.
		f, err := c.roster.Load().Runnable(name)
		if err != nil && !errors.Is(c.mayRun(name), ErrDenied) {
			return config, nil, 0, err
		}
		recorded, beginErr := c.caller.Begin(p, name)
		if err := cmp.Or(beginErr, err); err != nil {
			return config, nil, 0, err
		}
		config.Chain, receipts, providers = append(config.Chain, f), append(receipts, recorded), providers|f.Providers
	}
	if !keepLiars {
		convicted = c.convicted(answers) & providers
	}
	var seed [32]byte
	cryptorand.Read(seed[:])
	config.Excluded, config.KeepLiars, config.Rand = convicted|^c.roster.Load().Quorums().All(), keepLiars, rand.New(rand.NewChaCha8(seed))
	for _, f := range config.Chain {
		if left := (f.Providers &^ config.Excluded).Len(); left <= f.Liars {
			return config, nil, 0, fault.New(ErrNoQuorum, "%q needs %d providers, and only %d are still members and not convicted: an admin must remove it and add it again with others", f.Name, f.Liars+1, left)
		}
	}
	return config, receipts, convicted, nil
}

func (c *Client) mayRun(name string) error {
	r := c.roster.Load()
	if user := r.User(c.caller.Key.Public()); !user.May(roster.Run, name, clock.Now().Wall) {
		return user.Denial(roster.Run, name)
	}
	_, err := r.Runnable(name)
	return err
}

func (r *chainRun) stream(ctx context.Context, in io.Reader) error {
	read := func(b *batcher) error { return records.Read(in, records.Format(r.options.Format), b.add, b.flush) }
	if r.options.Sample == nil {
		return pipeline(ctx, &r.workers, read, func(batch []attest.Record) (int, error) { return r.Vote(r.port, batch) }, r.progress(r.write))
	}
	held, err := newSpool(r.options.TempDir)
	if err != nil {
		return err
	}
	defer func() { held.close() }()
	sample := func(batch []attest.Record) (int, error) {
		if err := r.Sample(r.port, batch, *r.options.Sample); err != nil {
			return 0, err
		}
		return len(batch), nil
	}
	if err := pipeline(ctx, &r.workers, read, sample, r.progress(held.add)); err != nil {
		return err
	}
	if _, err := sample(nil); err != nil {
		return err
	}
	// Redoing one liar's records can expose another.
	for liars := r.Counts().Liars; held.trusted&liars != 0; liars = r.Counts().Liars {
		clean, err := newSpool(r.options.TempDir)
		if err != nil {
			return err
		}
		err = pipeline(ctx, &r.workers, held.read, func(batch []attest.Record) (int, error) { return r.redo(batch, liars) }, clean.add)
		if held.close(); err != nil {
			clean.close()
			return err
		}
		held = clean
	}
	return pipeline(ctx, &r.workers, held.read, func(batch []attest.Record) (int, error) { return len(batch), nil }, r.write)
}

func (r *chainRun) redo(batch []attest.Record, liars quorum.Set) (int, error) {
	var tainted []attest.Record
	for _, record := range batch {
		if record.Trusted&liars != 0 {
			tainted = append(tainted, record)
		}
	}
	if err := r.Redo(r.port, tainted); err != nil {
		return 0, err
	}
	for i := range batch {
		if batch[i].Trusted&liars != 0 {
			batch[i], tainted = tainted[0], tainted[1:]
		}
	}
	return len(batch), nil
}

func (r *chainRun) progress(take func([]attest.Record) error) func([]attest.Record) error {
	var through uint64
	return func(batch []attest.Record) error {
		if through += uint64(len(batch)); r.options.OnProgress != nil {
			r.options.OnProgress(through)
		}
		return take(batch)
	}
}

func (r *chainRun) write(batch []attest.Record) error {
	var lines []byte
	for _, record := range batch {
		lines = append(lines, record.Output...)
	}
	if len(lines) == 0 {
		return nil
	}
	r.outputs += uint64(bytes.Count(lines, []byte("\n")))
	_, err := r.out.Write(lines)
	return err
}

// reportRun has the owners log what each stage's providers agreed and differed on.
func (c *Client) reportRun(ctx context.Context, portal *attest.Portal, stages int) error {
	const stepPatience = 2 * time.Second
	errs := make([]error, stages)
	var reporters sync.WaitGroup
	for stage := range stages {
		report, err := portal.Report(c.roster.Load(), c.caller.Key, stage, clock.Now().Wall)
		if errs[stage] = err; err != nil {
			continue
		}
		request := &wire.OwnerRequest{Kind: &wire.OwnerRequest_Run{Run: report}}
		reporters.Go(func() {
			errs[stage] = c.withOwners(ctx, 0, func(answers survey) (bool, error) {
				reason := errNoLeader
				for _, n := range c.owners(answers) {
					if _, reason = c.askOwner(ctx, n, swarm.OwnerProtocol, request, stepPatience, nil); reason == nil || errors.Is(reason, ErrDenied) {
						return true, reason
					}
				}
				return false, reason
			})
		})
	}
	reporters.Wait()
	return cmp.Or(errs...)
}
