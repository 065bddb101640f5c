package handover

import (
	"context"

	"github.com/quorate/quorate/protocols/handover"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
	"github.com/quorate/quorate/protocols/wire/frugal"
)

// completeRoster brings the roster up to that of a quorum. An empty node has its own from
// one member, which may have left out a revocation that this node once stored.
func (s *Service) completeRoster(ctx context.Context) error {
	for {
		r := s.Keeper.Roster()
		c := s.copier(ctx, r)
		var heard quorum.Set
		request := &wire.CopyRequest{Epoch: uint64(r.Epoch()), Kind: &wire.CopyRequest_Roster{Roster: true}}
		err := c.Sources.Ask(c.From, request, func(from quorum.Node, answer []byte) handover.Progress {
			var chain wire.Chain
			if frugal.Decode(&chain, answer) == nil && s.Keeper.Extend(chain.Changes) == nil {
				heard |= quorum.Only(from)
			}
			if quorum.Of(r.Quorums().Old).IsQuorum(heard) {
				return handover.Complete
			}
			return handover.Lacking
		})
		if err != nil || s.Keeper.Roster() == r {
			return err
		}
	}
}
