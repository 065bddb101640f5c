package lock

import (
	"errors"

	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/vclock"
	"github.com/quorate/quorate/protocols/wire"
)

// Proof is the receipts that back a request's rank, or its claim to be held.
type Proof struct {
	Checker  *journal.Checker
	Receipts []*wire.Receipt
}

func (proof *Proof) held(p Party, r *wire.Request) error {
	if proof == nil {
		return nil
	}
	return proof.Checker.Quorum(proof.Receipts, p.Name, func(s journal.Statement) bool {
		g := p.Granted(s.Reply, r.Fence)
		return g != nil && len(r.Groups) <= 1 && serves(r.Groups, g.Group) && (g.Group != "" || g.Fence != 0)
	})
}

func (proof *Proof) ranked(p Party, r *wire.Request) error {
	if proof == nil {
		return nil
	}
	stamps := make(vclock.Vector, quorum.MaxNodes)
	err := proof.Checker.Quorum(proof.Receipts, p.Name, func(s journal.Statement) bool {
		stamps.Observe(s.Node, stampOf(s.Reply))
		return p.about(s.Reply) && stamps[s.Node] != 0
	})
	if err == nil && stamps.Rank(proof.Checker.Quorums()) != r.Rank {
		return errors.New("the rank does not follow from the stamps")
	}
	return err
}
