package owner

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/transparency"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// witnessPatience is how long the witnesses have to cosign.
	witnessPatience = 3 * time.Second
	// maxInclusions is how many proofs a node may ask for at once.
	maxInclusions = 1024
)

// errForked says that an honest witness has signed another tree.
var errForked = errors.New("it contradicts a checkpoint that the witnesses signed, or the other owners' logs")

// outgrown says that an honest witness has signed a tree of at least this size, which
// the owner's has not reached.
type outgrown int64

func (size outgrown) Error() string {
	return fmt.Sprintf("it is shorter than a checkpoint of %d entries that the witnesses signed", size)
}

// checkpoint returns a cosigned checkpoint of at least that size, or else of the
// whole tree. Checkpoints are made only when asked for, so an idle swarm makes none.
func (o *Owner) checkpoint(size int64) (transparency.Checkpoint, error) {
	o.cosigning.Lock()
	defer o.cosigning.Unlock()
	have := o.tree.size.get()
	if o.latest.N >= max(min(size, have), 1) && o.Keeper.Roster().Quorums().IsQuorum(o.latest.Witnesses) {
		return o.latest, nil
	}
	root, err := tlog.TreeHash(have, o.tree)
	if err != nil {
		return transparency.Checkpoint{}, err
	}
	c, err := o.gather(tlog.Tree{N: have, Hash: root}, o.latest.N)
	if err == nil {
		o.latest = c
	}
	return c, err
}

// gather asks all nodes to cosign, until a quorum has. From is a guess at the size
// that they signed last.
func (o *Owner) gather(tree tlog.Tree, from int64) (transparency.Checkpoint, error) {
	r := o.Keeper.Roster()
	c, err := transparency.Propose(r, o.Self, o.Witness.Key, tree)
	if err == nil {
		c, err = o.seconded(r, c)
	}
	if err != nil {
		return c, err
	}
	type reply struct {
		node   quorum.Node
		answer *wire.WitnessAnswer // nil if there was none
	}
	replies := make(chan reply, r.Quorums().All().Len())
	ctx, cancel := context.WithTimeout(o.closing, witnessPatience)
	var askers sync.WaitGroup
	defer askers.Wait()
	defer cancel()
	proposal := c
	for n := range r.Quorums().All().Nodes() {
		askers.Go(func() {
			answer, err := o.askWitness(ctx, r, n, proposal, from)
			if err == nil && answer.Checkpoint == nil && answer.Size != from && answer.Size <= tree.N {
				answer, err = o.askWitness(ctx, r, n, proposal, answer.Size)
			}
			if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
				o.Log.Debug("a witness did not answer", "member", r.Members()[n].Name, "error", err)
			}
			replies <- reply{n, answer}
		})
	}
	var forked, ahead quorum.Set
	least := outgrown(math.MaxInt64)
	for range r.Quorums().All().Len() {
		switch reply := <-replies; {
		case reply.answer.GetForked():
			forked |= quorum.Only(reply.node)
		case reply.answer.GetSize() > tree.N:
			ahead, least = ahead|quorum.Only(reply.node), min(least, outgrown(reply.answer.Size))
		default:
			if c, err = c.With(r, reply.node, reply.answer.GetCheckpoint()); err == nil && r.Quorums().IsQuorum(c.Witnesses) {
				return c, nil
			}
		}
	}
	switch {
	case r.Quorums().HasHonest(forked):
		return c, errForked
	case r.Quorums().HasHonest(ahead):
		return c, least
	}
	return c, fmt.Errorf("it takes %d nodes to cosign a checkpoint, and %s did not", r.Quorums().New.Q(), strings.Join(r.NodeNames(r.Quorums().All()&^c.Witnesses), ", "))
}

func (o *Owner) askWitness(ctx context.Context, r *roster.Roster, n quorum.Node, c transparency.Checkpoint, from int64) (*wire.WitnessAnswer, error) {
	path, err := o.tree.consistency(from, c.N)
	if err != nil {
		return nil, err
	}
	request := &wire.WitnessRequest{Checkpoint: c.Note, From: from, Path: path}
	if n == o.Self {
		return o.Witness.Cosign(request)
	}
	answer := new(wire.WitnessAnswer)
	if err := ask(ctx, o.Host.Dialer, r.Members()[n], swarm.WitnessProtocol, request, witnessPatience, answer); err != nil {
		return nil, err
	}
	return answer, nil
}

// include proves to a node as many of the leading entries as the log has.
func (o *Owner) include(indexes []int64) (*wire.LogInclusions, error) {
	if len(indexes) == 0 || len(indexes) > maxInclusions {
		return nil, fmt.Errorf("it proves 1 to %d entries at once", maxInclusions)
	}
	size := indexes[len(indexes)-1] + 1
	ctx, cancel := context.WithTimeout(o.closing, requestTimeout)
	defer cancel()
	if _, err := o.tree.size.await(ctx, size, time.Second, ctx.Err); err != nil {
		return nil, err
	}
	c, err := o.checkpoint(size)
	if err != nil {
		return nil, err
	}
	answer := &wire.LogInclusions{Checkpoint: c.Note}
	for _, index := range indexes {
		if index < 0 || index >= c.N {
			break
		}
		path, err := o.tree.inclusion(index, c.N)
		if err != nil {
			return nil, err
		}
		answer.Paths = append(answer.Paths, path)
	}
	return answer, nil
}
