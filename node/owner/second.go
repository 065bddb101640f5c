package owner

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/transparency"
	"github.com/quorate/quorate/protocols/wire"
)

// seconded has other owners sign a checkpoint, until witnesses will take it.
func (o *Owner) seconded(r *roster.Roster, c transparency.Checkpoint) (transparency.Checkpoint, error) {
	if c.Seconded(r) {
		return c, nil
	}
	type reply struct {
		node   quorum.Node
		answer *wire.WitnessAnswer
	}
	others := r.Owners() &^ quorum.Only(o.Self)
	replies, request := make(chan reply, others.Len()), &wire.WitnessRequest{Checkpoint: c.Note}
	ctx, cancel := context.WithTimeout(o.closing, witnessPatience)
	var askers sync.WaitGroup
	defer askers.Wait()
	defer cancel()
	for n := range others.Nodes() {
		askers.Go(func() {
			answer := new(wire.WitnessAnswer)
			_ = ask(ctx, o.Host.Dialer, r.Members()[n], swarm.SecondProtocol, request, witnessPatience, answer) // it then holds no signature
			replies <- reply{n, answer}
		})
	}
	var forked quorum.Set
	for range others.Len() {
		reply := <-replies
		if c, _ = c.WithOwner(r, reply.node, reply.answer.Checkpoint); c.Seconded(r) {
			return c, nil
		}
		if reply.answer.Forked {
			forked |= quorum.Only(reply.node)
		}
	}
	if r.Quorums().HasHonest(forked) {
		return c, errForked
	}
	return c, errors.New("too few of the other owners have that much of the log, to sign for it")
}

// Second signs another owner's checkpoint, if that is of a prefix of this owner's tree.
func (o *Owner) Second(stream *swarm.Stream, connection receipt.PublicKey) {
	r := o.Keeper.Roster()
	var request wire.WitnessRequest
	stream.Within(requestTimeout)
	if n, ok := r.Member(connection); !ok || !r.Owners().Has(n) || stream.Receive(&request, maxUserRequest) != nil {
		return
	}
	answer, err := o.second(r, request.Checkpoint)
	conclude(stream, &wire.Outcome{Body: wire.Encode(answer)}, err)
}

func (o *Owner) second(r *roster.Roster, note []byte) (*wire.WitnessAnswer, error) {
	c, err := transparency.OpenProposal(r, note)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(o.closing, witnessPatience)
	defer cancel()
	if have, err := o.tree.size.await(ctx, c.N, witnessPatience, ctx.Err); err != nil || have < c.N {
		return nil, errors.New("its log is not that long")
	}
	root, err := tlog.TreeHash(c.N, o.tree)
	if err != nil || root != c.Hash {
		return &wire.WitnessAnswer{Forked: true}, err
	}
	c, err = transparency.Propose(r, o.Self, o.Witness.Key, c.Tree)
	return &wire.WitnessAnswer{Checkpoint: c.Note}, err
}
