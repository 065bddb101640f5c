package handover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/handover"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
	"github.com/quorate/quorate/protocols/wire/frugal"
)

const (
	patience = 10 * time.Second
	// grace is how long the slowest nodes get, once a quorum has answered.
	grace      = 100 * time.Millisecond
	maxRequest = 4 << 10
	// An answer goes in parts. Only a list of durable holds comes near the limit.
	partSize, maxAnswer = 2 << 20, 64 << 20
)

// ServeCopy answers a question about what this node stores, from another member or from an
// admin who makes a backup.
func (s *Service) ServeCopy(stream *swarm.Stream, connection receipt.PublicKey) {
	var request wire.CopyRequest
	stream.Within(patience)
	if stream.Receive(&request, maxRequest) != nil {
		return
	}
	if _, seated := s.Keeper.Roster().Member(connection); !seated && request.Hello == nil {
		return
	}
	ctx, cancel := context.WithTimeout(s.Closing, patienceFor(&request))
	defer cancel()
	answer, err := s.answer(ctx, connection, &request)
	Conclude(stream, answer, err)
}

// Conclude sends an answer in parts, or says why there is none. [Gather] undoes it.
func Conclude(stream *swarm.Stream, answer []byte, err error) {
	last := new(wire.Outcome)
	if err != nil {
		last.Code, last.Detail = wire.Outcome_REFUSED, err.Error()
	}
	for len(answer) > partSize && stream.Send(&wire.Outcome{Body: answer[:partSize], More: true}) == nil {
		answer = answer[partSize:]
	}
	last.Body = answer
	_ = stream.Send(last) // the other asks again
}

func patienceFor(request *wire.CopyRequest) time.Duration {
	if request.GetHolds() {
		return patience + lock.MaxLease
	}
	return patience
}

func (s *Service) answer(ctx context.Context, asker receipt.PublicKey, request *wire.CopyRequest) ([]byte, error) {
	epoch := roster.Epoch(request.Epoch)
	if request.Hello != nil {
		if err := s.admitBackup(ctx, asker, request); err != nil {
			return nil, err
		}
	} else if _, serving := s.Keeper.Roster().Serving(asker); !serving {
		return nil, errors.New("it does not know the asker as a member")
	}
	if request.GetRoster() {
		return rosterPage(s.Keeper.Roster(), request), nil
	}
	r := s.Keeper.Await(ctx, func(r *roster.Roster) bool { return r.Epoch() >= epoch })
	if problem := s.Problem(); problem != "" {
		return nil, errors.New(problem)
	}
	if r.Epoch() < epoch || r.QuorumsAt(epoch) != r.Quorums() {
		return nil, errors.New("it has another roster than the asker")
	}
	// What it did before that epoch must be in the store, where the answers come from.
	if s.Access.Journal.Last().Head.Epoch < request.Epoch {
		if err := s.Access.Flush(ctx); err != nil {
			return nil, err
		}
	}
	return s.stored(ctx, request)
}

func rosterPage(r *roster.Roster, request *wire.CopyRequest) []byte {
	return wire.Encode(&wire.Chain{Changes: r.Page(roster.Epoch(request.Epoch))})
}

func (s *Service) stored(ctx context.Context, request *wire.CopyRequest) (_ []byte, err error) {
	var answer wire.Encodable
	switch kind := request.Kind.(type) {
	case *wire.CopyRequest_HeadsAfter:
		answer, err = s.Access.Heads(string(kind.HeadsAfter))
	case *wire.CopyRequest_Head:
		answer, err = s.Access.Head(kind.Head)
	case *wire.CopyRequest_Holds:
		answer, err = s.Access.Holds(ctx)
	case *wire.CopyRequest_Ended:
		if !names.Valid(kind.Ended.GetName()) {
			return nil, errors.New("the name is not valid")
		}
		answer = s.Access.Ending(kind.Ended)
	case *wire.CopyRequest_Versions:
		if !names.Valid(kind.Versions.GetName()) {
			return nil, errors.New("the name is not valid")
		}
		answer = s.Access.Versions(kind.Versions.Name, kind.Versions.From)
	default:
		err = errors.New("it does not know the request: upgrade it")
	}
	if err != nil {
		return nil, err
	}
	return wire.Encode(answer), nil
}

// sources are some nodes, until a context ends.
type sources struct {
	ctx    context.Context
	roster *roster.Roster
	one    func(context.Context, roster.Member, *wire.CopyRequest) ([]byte, error)
}

// peers returns the other nodes and this one.
func (s *Service) peers(ctx context.Context, r *roster.Roster) sources {
	return sources{ctx, r, func(ctx context.Context, m roster.Member, request *wire.CopyRequest) ([]byte, error) {
		switch {
		case m.Key == s.Key.Public():
			return s.answer(ctx, m.Key, request)
		case s.Dialer.Connected(m):
			return ask(ctx, s.Dialer, m, request)
		}
		return nil, errors.New("not connected")
	}}
}

// Ask implements [handover.Sources].
func (s sources) Ask(to quorum.Set, request *wire.CopyRequest, hear func(quorum.Node, []byte) handover.Progress) error {
	type reply struct {
		from   quorum.Node
		answer []byte
		err    error
	}
	replies := make(chan reply, 2*to.Len()) // a failure, and then an answer
	ctx, cancel := context.WithTimeout(s.ctx, patienceFor(request))
	var askers sync.WaitGroup
	defer askers.Wait()
	defer cancel()
	for n := range to.Nodes() {
		askers.Go(func() {
			r := reply{from: n}
			r.answer, r.err = s.one(ctx, s.roster.Members()[n], request)
			replies <- r
		})
	}
	var reasons []string
	var enough <-chan time.Time
	// While one node is silent, another that has failed may recover and complete the quorum.
	again := s
	again.ctx = ctx
	insist := func(n quorum.Node) {
		pass := func(_ quorum.Node, answer []byte) handover.Progress {
			replies <- reply{from: n, answer: answer}
			return handover.Complete
		}
		for wake.Sleep(ctx, time.Second) {
			if again.Ask(quorum.Only(n), request, pass) == nil {
				return
			}
		}
	}
	for silent := to; silent != 0; {
		select {
		case <-enough:
			return nil
		case r := <-replies:
			if silent &^= quorum.Only(r.from); r.err != nil {
				askers.Go(func() { insist(r.from) })
				reasons = append(reasons, fmt.Sprintf("%s (%.200v)", s.roster.Members()[r.from].Name, r.err))
			} else if progress := hear(r.from, r.answer); progress == handover.Complete {
				return nil
			} else if progress == handover.Passable && enough == nil {
				enough = time.After(grace)
			}
		}
	}
	if enough != nil {
		return nil
	}
	slices.Sort(reasons)
	return errors.New("too few of the old members answer: " + strings.Join(reasons, ", "))
}

func ask(ctx context.Context, d *swarm.Dialer, m roster.Member, request *wire.CopyRequest) ([]byte, error) {
	return Gather(func(more func(*wire.Outcome) bool) (*wire.Outcome, error) {
		return d.Ask(ctx, m, swarm.CopyProtocol, request, patienceFor(request), more)
	})
}

// Gather puts together the parts of an answer, which come as from [swarm.Dialer.Ask].
func Gather(ask func(more func(*wire.Outcome) bool) (*wire.Outcome, error)) (answer []byte, err error) {
	last, err := ask(func(part *wire.Outcome) bool {
		answer = append(answer, part.Body...)
		return len(answer) < maxAnswer
	})
	switch {
	case err != nil:
		return nil, err
	case last.More:
		return nil, errors.New("its answer is over the limit")
	case last.Code != wire.Outcome_OK:
		return nil, errors.New(last.Detail)
	case answer == nil:
		return last.Body, nil
	}
	return append(answer, last.Body...), nil
}

// FetchRoster asks a member for all of a swarm's roster. It answers only another member.
func FetchRoster(ctx context.Context, d *swarm.Dialer, from roster.Member, swarmID receipt.Hash) (*roster.Roster, error) {
	return ReadRoster(swarmID, func(request *wire.CopyRequest) ([]byte, error) { return ask(ctx, d, from, request) })
}

// ErrEmpty says that a node has no roster.
var ErrEmpty = errors.New("it is empty")

// ReadRoster takes all of a swarm's roster from one node, page by page, and checks it.
func ReadRoster(swarmID receipt.Hash, ask func(*wire.CopyRequest) ([]byte, error)) (r *roster.Roster, err error) {
	for epoch := roster.Epoch(0); ; epoch = r.Epoch() {
		var chain wire.Chain
		answer, err := ask(&wire.CopyRequest{Epoch: uint64(epoch), Kind: &wire.CopyRequest_Roster{Roster: true}})
		if err == nil {
			err = frugal.Decode(&chain, answer)
		}
		if err == nil && r == nil {
			if len(chain.Changes) == 0 {
				return nil, ErrEmpty
			} else if roster.HashOf(chain.Changes[0]) != swarmID {
				return nil, errors.New("it belongs to another swarm")
			}
			r, err = roster.Found(receipt.Ed25519{}, chain.Changes[0])
		}
		if err == nil {
			r, err = r.Extend(chain.Changes...)
		}
		if err != nil || r.Epoch() == epoch {
			return r, err
		}
	}
}
