// Package compute is a node's part as a provider: it keeps modules, runs functions in
// worker processes that it can kill, and signs what they answer.
package compute

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/attest"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	requestTimeout = 10 * time.Second
	maxRequest     = 128 << 10 // has room for a quorum's receipts
	idleTimeout    = 5 * time.Minute
	// stillHere is how often a provider that is at work says so.
	stillHere = time.Second
	// maxWorkers is how many a node runs at once, and maxForUser how many for one user.
	maxWorkers, maxForUser = 64, 48
)

// Forge may replace outputs before they are signed.
type Forge func(f *roster.Function, inputs, outputs [][]byte) error

// Config is what a provider needs.
type Config struct {
	Self    quorum.Node
	Key     receipt.Key
	Keeper  *keeper.Keeper
	Checker *journal.Checker
	Dialer  *swarm.Dialer
	// Dir holds the modules.
	Dir string
	// Forge is nil, except in a test's lying node.
	Forge Forge
}

// Service is one provider. It is safe for concurrent use.
type Service struct {
	Config
	ctx context.Context

	mu      sync.Mutex
	engaged []receipt.PublicKey // the user of each worker
}

// New returns a provider, whose workers are killed when ctx ends.
func New(ctx context.Context, config Config) *Service { return &Service{Config: config, ctx: ctx} }

// engagement is one stream of batches.
type engagement struct {
	*Service
	attest.Engagement
	stream  *swarm.Stream
	user    receipt.PublicKey
	program *wire.Program
	worker  *worker // nil after one was killed
}

// Serve runs one function for a portal, whose connection has that key, until the stream ends.
func (s *Service) Serve(stream *swarm.Stream, connection receipt.PublicKey) {
	var request wire.Engagement
	stream.Within(requestTimeout)
	if stream.Receive(&request, maxRequest) != nil {
		return
	}
	e := &engagement{Service: s, stream: stream}
	err := e.admit(&request, connection)
	if err == nil {
		defer s.dismiss(e.user)
		err = e.serve()
	}
	_ = stream.Send(&wire.Results{Refusal: err.Error()}) // if the portal is still there
}

// rosterAt waits a moment for the epoch that a client has.
func (s *Service) rosterAt(epoch uint64) *roster.Roster {
	for range 100 {
		if uint64(s.Keeper.Roster().Epoch()) >= epoch {
			break
		}
		time.Sleep(20 * time.Millisecond)
	}
	return s.Keeper.Roster()
}

func (e *engagement) admit(request *wire.Engagement, connection receipt.PublicKey) (err error) {
	if e.user, err = journal.CheckHello(e.Keeper.Roster().Notary(), request.Hello, connection); err != nil {
		return err
	}
	if e.Function, err = e.permitted(e.rosterAt(request.Hello.Epoch), request.Name); err != nil {
		return err
	}
	if digest := e.Function.Digest(); !bytes.Equal(digest[:], request.Function) || len(request.Salt) != len(e.Salt) {
		return errRedefined
	}
	e.Node, e.Salt = e.Self, attest.Salt(request.Salt)
	session := journal.SessionOf(e.user, connection)
	recorded, err := e.Checker.Witnesses(request.Receipts, request.Name, func(s journal.Statement) bool {
		return s.Reply.Action == wire.Action_RUN && s.Reply.GetServed() != nil && bytes.Equal(s.Reply.Session, session[:])
	})
	if err != nil || !e.Keeper.Roster().Quorums().HasHonest(recorded) {
		return errors.New("the run is not on the record")
	}
	return e.engage(e.user)
}

var errRedefined = errors.New("it has another definition of the function")

func (e *engagement) permitted(r *roster.Roster, name string) (*roster.Function, error) {
	if user := r.User(e.user); !user.May(roster.Run, name, clock.Now().Wall) {
		return nil, user.Denial(roster.Run, name)
	}
	f, err := r.Runnable(name)
	if err == nil && !(f.Providers & r.Quorums().All()).Has(e.Self) {
		err = errors.New("it is not a provider of the function")
	}
	return f, err
}

func (s *Service) engage(user receipt.PublicKey) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := 0
	for _, key := range s.engaged {
		if key == user {
			own++
		}
	}
	if len(s.engaged) >= maxWorkers || own >= maxForUser {
		return fmt.Errorf("it is at its limit of %d functions running at once, and %d for one user", maxWorkers, maxForUser)
	}
	s.engaged = append(s.engaged, user)
	return nil
}

func (s *Service) dismiss(user receipt.PublicKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.engaged, user)
	s.engaged = slices.Delete(s.engaged, i, i+1)
}

// serve returns why it ended.
func (e *engagement) serve() error {
	ctx, cancel := context.WithCancel(e.ctx)
	defer cancel()
	defer func() {
		if e.worker != nil {
			e.worker.stop()
		}
	}()
	for step := func() (*wire.Results, error) { return e.prepare(ctx) }; ; {
		if err := e.answer(step, cancel); err != nil {
			return err
		}
		e.stream.Within(idleTimeout)
		frame, err := e.stream.Next(wire.MaxFrame)
		if err != nil {
			return err
		}
		step = func() (*wire.Results, error) { return e.run(ctx, frame) }
	}
}

// answer sends what step returns, and signs of life until then. If the portal has gone, it
// calls abandon.
func (e *engagement) answer(step func() (*wire.Results, error), abandon func()) (err error) {
	var results *wire.Results
	done := make(chan struct{})
	go func() {
		defer close(done)
		results, err = step()
	}()
	for {
		select {
		case <-done:
			if err != nil {
				return err
			}
			return e.stream.Send(results)
		case <-time.After(stillHere):
			if e.stream.Send(&wire.Results{Working: true}) != nil {
				abandon()
			}
		}
	}
}

func (e *engagement) prepare(ctx context.Context) (ready *wire.Results, err error) {
	if err := os.MkdirAll(e.Dir, 0o700); err != nil {
		return nil, err
	}
	e.program = &wire.Program{Jq: e.Function.JQ}
	if e.Function.WASI {
		if e.program, err = e.module(ctx, e.Function); err != nil {
			return nil, err
		}
	}
	if e.worker, err = startWorker(ctx, e.Dir, e.program); err != nil {
		return nil, err
	}
	return &wire.Results{Engine: e.worker.engine}, nil
}

func (e *engagement) run(ctx context.Context, frame []byte) (*wire.Results, error) {
	r := e.Keeper.Roster()
	if f, err := e.permitted(r, e.Function.Name); err != nil {
		return nil, err
	} else if f.Digest() != e.Function.Digest() {
		return nil, errRedefined
	}
	inputs, err := attest.OpenInputs(frame)
	if err != nil {
		return nil, err
	}
	results, engine, err := e.evaluate(ctx, inputs)
	if err != nil || len(results.Outputs) == 0 {
		return results, err
	}
	if e.Forge != nil {
		if err := e.Forge(e.Function, inputs, results.Outputs); err != nil {
			return nil, err
		}
	}
	results.Work = e.Sign(r.Notary(), e.Key, engine, clock.Now().Wall, inputs, results.Outputs)
	return results, nil
}

// evaluate takes the outputs before a record that ends its worker from a new one.
func (e *engagement) evaluate(ctx context.Context, inputs [][]byte) (results *wire.Results, engine string, err error) {
	for limit := ""; ; {
		if len(inputs) == 0 {
			return &wire.Results{Limit: limit}, "", nil
		}
		if e.worker == nil {
			if e.worker, err = startWorker(ctx, e.Dir, e.program); err != nil {
				return nil, "", err
			}
		}
		w := e.worker
		results, at, err := w.exchange(swarm.Frame(&wire.Inputs{Records: inputs}), recordTime)
		if err == nil && len(results.Outputs) <= len(inputs) {
			if len(results.Outputs) == len(inputs) {
				results.Limit = limit
			}
			return results, w.engine, nil
		}
		w.stop()
		if e.worker = nil; ctx.Err() != nil {
			return nil, "", errors.New("it is stopping")
		}
		inputs, limit = inputs[:min(at, len(inputs)-1)], w.cause(err)
	}
}
