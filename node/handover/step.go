package handover

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/reshare"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// maxStep has room for the dealings of the largest swarm.
const maxStep = 512 << 10

// ServeStep answers an admin who carries a resharing from node to node.
func (s *Service) ServeStep(stream *swarm.Stream, connection receipt.PublicKey) {
	var request wire.StepRequest
	stream.Within(patience)
	if stream.Receive(&request, maxStep) != nil {
		return
	}
	r, outcome := s.Keeper.Roster(), new(wire.Outcome)
	if key, err := journal.CheckHello(r.Notary(), request.Hello, connection); err != nil || !r.IsAdmin(key) {
		outcome.Code, outcome.Detail = wire.Outcome_DENIED, "it does not know you as an admin"
	} else if answer, err := s.step(&request); err != nil {
		outcome.Code, outcome.Detail = wire.Outcome_REFUSED, err.Error()
	} else {
		outcome.Body = wire.Encode(answer)
	}
	_ = stream.Send(outcome) // the admin asks again
}

func (s *Service) step(request *wire.StepRequest) (answer *wire.StepAnswer, err error) {
	ctx, cancel := context.WithTimeout(s.Closing, patience/2)
	defer cancel()
	r := s.Keeper.Await(ctx, func(r *roster.Roster) bool { return uint64(r.Epoch()) >= request.Epoch })
	answer = new(wire.StepAnswer)
	switch {
	case r.Changing() == 0 || uint64(r.Changing()) != request.Epoch:
		return nil, errors.New("that change of members is not under way here")
	case len(request.Offers) > 0:
		share, err := s.Keyring.Share(r, s.Self)
		if share == nil {
			return nil, errors.Join(err, errors.New("it has no key share to deal"))
		}
		answer.Dealing, err = reshare.Dealer{Self: s.Self, Key: s.Key, Share: share, Tamper: s.Tamper}.Deal(r, request.Offers, rand.Reader)
		return answer, err
	case !r.Quorums().New.Has(s.Self):
		return nil, errors.New("it is not among the new members")
	case s.due(r) || s.late.pending(r.Changing()) || s.Novice():
		s.mu.Lock()
		defer s.mu.Unlock()
		if answer.CatchingUp = s.progress; s.progress == nil {
			answer.CatchingUp = new(wire.CatchingUp)
		}
		return answer, nil
	}
	heir, err := s.heirFor(r)
	if err != nil {
		return nil, err
	}
	if len(request.Dealings) == 0 {
		return &wire.StepAnswer{Offer: heir.Offer}, nil
	}
	in, err := heir.Accept(r, request.Dealings)
	if answer.Complaints = in.Complaints; err != nil || in.Share == nil {
		return answer, err
	}
	if err := s.Keyring.Stage(in.Sharing, in.Share); err != nil {
		return nil, err
	}
	answer.Consent = r.Consent(s.Key, in.Sharing)
	return answer, nil
}

func (s *Service) heirFor(r *roster.Roster) (_ *reshare.Heir, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.heir == nil || s.heirOf != r.Changing() {
		s.heir, err = reshare.NewHeir(r, s.Self, s.Key, rand.Reader)
		s.heirOf = r.Changing()
	}
	return s.heir, err
}

// forgetHeir lets go of the one-time keys, once their change has ended.
func (s *Service) forgetHeir(r *roster.Roster) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.heirOf != r.Changing() {
		s.heir = nil
	}
}
