package node

import (
	"errors"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	maxFounding     = 64 << 10
	foundingTimeout = 10 * time.Second
)

// found answers `quorate init`, or an admin who adds the node later. The admin's signature on the genesis is the
// authority, and the genesis commits to the share.
func (n *Node) found(stream *swarm.Stream, admin, connection receipt.PublicKey) {
	var request wire.Founding
	stream.Within(foundingTimeout)
	if stream.Receive(&request, maxFounding) != nil {
		return
	}
	outcome := &wire.Outcome{}
	var err error
	if request.Token != "" {
		err = n.invited(&request, admin, connection)
	} else {
		err = n.join(&request, admin)
	}
	if errors.Is(err, fault.ErrDenied) {
		outcome.Code, outcome.Detail = wire.Outcome_DENIED, err.Error()
	} else if err != nil {
		outcome.Code, outcome.Detail = wire.Outcome_REFUSED, err.Error()
	}
	_ = stream.Send(outcome) // the admin can run init again
}

func (n *Node) join(request *wire.Founding, admin receipt.PublicKey) error {
	r, err := roster.Found(receipt.Ed25519{}, request.Genesis)
	if err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	self, isMember := r.Member(n.key.Public())
	switch {
	case n.ctx.Err() != nil:
		return errors.New("it is shutting down")
	case n.roles != nil && n.roles.keeper.Roster().Swarm() == r.Swarm():
		return nil
	case n.roles != nil:
		return errors.New("it already belongs to a swarm")
	// Without --admin the key is all zeros, for which anyone can make a signature.
	case admin == receipt.PublicKey{} || r.User(admin) == nil:
		return fault.New(fault.ErrDenied, "it was started with another --admin, or with --join")
	case !isMember:
		return errors.New("it is not among the swarm's nodes")
	case request.Share == nil:
		return nil
	}
	// The share comes first: the stored roster is what makes the node a member.
	if err := n.keyring.Found(r, self, request.Share); err != nil {
		return err
	}
	return n.begin(r)
}
