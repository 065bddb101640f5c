// Package remote is the asking side of the bulk protocol, for clients and for nodes that
// rebuild their fragments.
package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/bulk"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// MaxMessage bounds a request and an answer.
	MaxMessage = 8 << 10
	// Silence is the least time that a node gets to move one part, or to sync.
	Silence = 30 * time.Second

	// These keep a process within the streams that a node allows it.
	maxFetches, maxUploads = 16, 8
)

// Config says who asks.
type Config struct {
	Dialer *swarm.Dialer
	Roster func() *roster.Roster
	// Hello is nil for a member, which its connection identifies.
	Hello *wire.Hello
	// Local, if set, serves the seat Self, since a node cannot dial itself.
	Self  quorum.Node
	Local func(ref bulk.Ref, part bulk.Part, code bulk.Code) (bulk.Piece, error)
	// Patience is how long a node may take to answer a question.
	Patience time.Duration
	// Refresh, if set, brings the roster up to date.
	Refresh func(context.Context) error
	// Warn, if set, is told of trouble that was got around.
	Warn func(format string, args ...any)
}

// Nodes is the swarm's nodes as keepers of bulks. It is safe for concurrent use.
type Nodes struct {
	Config
	fetches, uploads *semaphore.Weighted
	coders           [quorum.MaxNodes]func() bulk.Coder
	pace             atomic.Int64 // how long a part has lately taken
}

// New returns the nodes as one asker sees them.
func New(config Config) *Nodes {
	ns := &Nodes{Config: config, fetches: semaphore.NewWeighted(maxFetches), uploads: semaphore.NewWeighted(maxUploads)}
	for code := range ns.coders {
		ns.coders[code] = sync.OnceValue(func() bulk.Coder { return bulk.NewCoder(bulk.Code(code)) })
	}
	return ns
}

// ErrLacking is what [Config.Local] returns for a part that the node does not have.
var ErrLacking error = refusal{&wire.BulkAnswer{Failure: wire.BulkAnswer_LACKING, Detail: "it has no fragment of that object"}}

// refusal is a node's word on why it did not do what was asked.
type refusal struct{ *wire.BulkAnswer }

func (r refusal) Error() string { return r.Detail }

// conn is one stream to a node.
type conn struct {
	*swarm.Stream
	unbind func() bool
}

func (c conn) close() {
	c.unbind()
	c.Reset()
}

func (c conn) answer(patience time.Duration) (*wire.BulkAnswer, error) {
	answer := new(wire.BulkAnswer)
	c.Within(patience)
	if err := c.Receive(answer, MaxMessage); err != nil {
		return nil, err
	}
	if answer.Failure != wire.BulkAnswer_NONE {
		return nil, refusal{answer}
	}
	return answer, nil
}

// open sends a request, of which only the ref and the kind need be set, and returns the
// first answer. The stream ends with ctx.
func (ns *Nodes) open(ctx context.Context, n quorum.Node, request *wire.BulkRequest, patience time.Duration) (c conn, answer *wire.BulkAnswer, err error) {
	r := ns.Roster()
	dialing, cancel := context.WithTimeout(ctx, ns.Patience)
	defer cancel()
	if c.Stream, err = ns.Dialer.Open(dialing, r.Members()[n], swarm.BulkProtocol); err != nil {
		return c, nil, err
	}
	c.unbind = c.Bind(ctx)
	if err = c.Send(&wire.BulkRequest{Hello: ns.Hello, Epoch: uint64(r.Epoch()), Ref: request.Ref, Kind: request.Kind}); err == nil {
		answer, err = c.answer(patience)
	}
	if err != nil {
		c.close()
	}
	return c, answer, err
}

// patienceFor allows for the time that a node may have to wait for a bucket.
func (ns *Nodes) patienceFor(request *wire.BulkRequest) time.Duration {
	if request.GetKey() != nil || request.Ref.GetBucket() != 0 {
		// A vouching node lists the segments, at a thousand for each request.
		return max(ns.Patience, Silence) + time.Duration(request.Ref.GetSize()>>30)*time.Second/4
	}
	return ns.Patience
}

// Ask puts a request to one node.
func (ns *Nodes) Ask(ctx context.Context, n quorum.Node, request *wire.BulkRequest) (*wire.BulkAnswer, error) {
	c, answer, err := ns.open(ctx, n, request, ns.patienceFor(request))
	if err == nil {
		c.close()
	}
	return answer, err
}

// Poll puts a request to some nodes. It returns once all have answered or failed, or
// hear has returned true.
func (ns *Nodes) Poll(ctx context.Context, to quorum.Set, request *wire.BulkRequest, hear func(quorum.Node, *wire.BulkAnswer) (enough bool)) *Failures {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var mu sync.Mutex
	var askers sync.WaitGroup
	failed := new(Failures)
	for n := range to.Nodes() {
		askers.Go(func() {
			answer, err := ns.Ask(ctx, n, request)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				failed.note(n, err)
			} else if hear(n, answer) {
				cancel()
			}
		})
	}
	askers.Wait()
	return failed
}

// Failures is why nodes were of no use.
type Failures struct {
	// Nodes is all of them. Those in lacking said that they do not have the bulk, or gave wrong bytes.
	Nodes, lacking quorum.Set

	denied, invalid quorum.Set
	reasons         [quorum.MaxNodes]error
}

var errWrong = refusal{&wire.BulkAnswer{Failure: wire.BulkAnswer_LACKING, Detail: "its bytes are not those that the author signed"}}

func (f *Failures) note(n quorum.Node, err error) {
	f.Nodes, f.reasons[n] = f.Nodes|quorum.Only(n), err
	r, _ := errors.AsType[refusal](err)
	switch r.GetFailure() {
	case wire.BulkAnswer_DENIED:
		f.denied |= quorum.Only(n)
	case wire.BulkAnswer_INVALID:
		f.invalid |= quorum.Only(n)
	case wire.BulkAnswer_LACKING:
		f.lacking |= quorum.Only(n)
	}
}

// explain lists the nodes and their reasons.
func (f *Failures) explain(r *roster.Roster) string {
	var list []string
	for n := range f.Nodes.Nodes() {
		list = append(list, fmt.Sprintf("%s: %.300q", r.Members()[n].Name, f.reasons[n]))
	}
	return strings.Join(list, "; ")
}

// denial returns the error for a user whom an honest node has denied, or nil.
func (ns *Nodes) denial(f *Failures, right roster.Rights, ref bulk.Ref) error {
	r := ns.Roster()
	if ns.Hello == nil || !r.Quorums().HasHonest(f.denied) {
		return nil
	}
	return r.User([32]byte(ns.Hello.User)).Denial(right, ref.Name)
}

// order takes the nodes in turn, and puts those last that gave trouble.
func order(nodes, shunned quorum.Set, turn int) []quorum.Node {
	good := slices.Collect((nodes &^ shunned).Nodes())
	turn %= max(len(good), 1)
	return slices.AppendSeq(slices.Concat(good[turn:], good[:turn]), (nodes & shunned).Nodes())
}

// regrouped reports whether the members are no longer those of a roster.
func (ns *Nodes) regrouped(ctx context.Context, was *roster.Roster) bool {
	if ns.Refresh != nil && ns.Roster().Term() == was.Term() {
		_ = ns.Refresh(ctx) // the caller has a better error
	}
	return ctx.Err() == nil && ns.Roster().Term() != was.Term()
}
