package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/handover"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/reshare"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
	"github.com/quorate/quorate/protocols/wire/frugal"
)

// stuckAfter is how many times the patience a node may report one and the same trouble.
const stuckAfter = 6

var errOverruled = fault.New(ErrConflict, "another admin has cancelled or replaced the change of members; see `quorate member ls`")

// handOver sees a change to those members through to its end, which must come after that epoch.
func (c *Client) handOver(ctx context.Context, target []*wire.Member, after roster.Epoch) error {
	r := c.roster.Load()
	var offers []*wire.Signed
	var change *wire.Handover
	err := errOverruled
	if r.Changing() != 0 && isTarget(r, r.Quorums().New, target) {
		offers, err = c.awaitOffers(ctx, r)
	}
	if err == nil {
		change, err = c.reshare(ctx, r, offers)
	}
	if err == nil {
		err = c.amend(ctx, &wire.Change{Kind: &wire.Change_Handover{Handover: change}}, nil)
	}
	switch now := c.roster.Load(); {
	case now.Sharing().Epoch > after && isTarget(now, now.Sharing().Holders, target):
		return c.seeOff(ctx) // another admin may have ended it
	case err == nil || now.Changing() == 0 || !isTarget(now, now.Quorums().New, target):
		return errOverruled
	}
	return fmt.Errorf("%w\nthe change of members is not over: run the same command to go on, `quorate member rm` to leave a node out, or `quorate member cancel`", err)
}

// isTarget reports whether the nodes are just those of the list.
func isTarget(r *roster.Roster, nodes quorum.Set, target []*wire.Member) bool {
	return nodes.Len() == len(target) && !slices.ContainsFunc(target, func(m *wire.Member) bool {
		n, seated := r.Member(receipt.PublicKey(m.Key))
		return !seated || !nodes.Has(n)
	})
}

// steps puts a request to the nodes. It returns once all have answered or failed, or a
// moment after enough have.
func (c *Client) steps(ctx context.Context, r *roster.Roster, to quorum.Set, enough int, request *wire.StepRequest) (map[quorum.Node]*wire.StepAnswer, error) {
	const grace = 500 * time.Millisecond
	request.Hello, request.Epoch = c.sender.Hello(uint64(r.Epoch())), uint64(r.Changing())
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var mu sync.Mutex
	var askers sync.WaitGroup
	answers, errs := map[quorum.Node]*wire.StepAnswer{}, make([]error, quorum.MaxNodes)
	for n := range to.Nodes() {
		askers.Go(func() {
			answer := new(wire.StepAnswer)
			outcome, err := c.askOwner(ctx, n, swarm.StepProtocol, request, 2*c.options.patience(), nil)
			if err == nil {
				err = frugal.Decode(answer, outcome.Body)
			}
			mu.Lock()
			defer mu.Unlock()
			if errs[n] = err; err == nil {
				if answers[n] = answer; len(answers) == enough {
					time.AfterFunc(grace, cancel)
				}
			}
		})
	}
	askers.Wait()
	if err := errors.Join(errs...); err != nil {
		return answers, fault.Because(ErrNoQuorum, err.Error(), nil)
	}
	return answers, nil
}

// awaitOffers waits until every new member has caught up, and settles what keeps any from it.
func (c *Client) awaitOffers(ctx context.Context, r *roster.Roster) ([]*wire.Signed, error) {
	answered, moved, said := time.Now(), time.Now(), ""
	for {
		answers, err := c.steps(ctx, r, r.Quorums().New, 0, &wire.StepRequest{})
		var offers []*wire.Signed
		var waits []string
		var stuck bool
		unsettled := map[string]bool{}
		for n := range r.Quorums().New.Nodes() {
			if p := answers[n].GetCatchingUp(); p != nil {
				waits = append(waits, fmt.Sprintf("node %s is catching up: %s", r.Members()[n].Name, printable(handover.Describe(p))))
				stuck = stuck || handover.Stuck(p)
				for _, name := range p.Unsettled {
					unsettled[name] = names.Valid(name)
				}
			} else if answers[n] != nil {
				err = errors.Join(err, reshare.CheckOffer(r, n, answers[n].Offer))
				offers = append(offers, answers[n].Offer)
			}
		}
		switch state := strings.Join(waits, "\n"); {
		case err == nil && len(waits) == 0:
			return offers, nil
		case c.roster.Load().Changing() != r.Changing():
			return nil, errors.New("another admin has changed the members meanwhile")
		case err != nil && time.Since(answered) > 2*c.options.patience():
			return nil, err
		case state != said:
			if said, moved = state, time.Now(); len(waits) > 0 && c.options.OnProgress != nil {
				c.options.OnProgress(waits[0])
			}
		case stuck && time.Since(moved) > stuckAfter*c.options.patience():
			return nil, errors.New(state)
		}
		if err == nil {
			answered = time.Now()
		}
		for name, valid := range unsettled {
			if valid {
				c.settle(ctx, name)
			}
		}
		if err := pause(ctx, retryEvery); err != nil {
			return nil, fault.Because(err, "the time is up: "+said, nil)
		}
	}
}

func (c *Client) settle(ctx context.Context, name string) {
	if p, err := c.newPort(ctx); err == nil {
		defer p.close()
		_ = c.caller.Settle(p, name) // the nodes name it again for as long as it matters
	}
}

// reshare carries the dealings to the new members, and leaves out each dealer that lies.
func (c *Client) reshare(ctx context.Context, r *roster.Roster, offers []*wire.Signed) (*wire.Handover, error) {
	ask := func(to quorum.Set, enough int, request *wire.StepRequest) (map[quorum.Node]*wire.StepAnswer, error) {
		return c.steps(ctx, r, to, enough, request)
	}
	return reshare.Carry(r, offers, ask, func(lie *reshare.Lie) {
		c.options.warn("%v; it was left out of the resharing, and should be replaced", lie)
	})
}

// seeOff waits until the owners have regrouped, and the leavers that still answer have
// erased their shares and handed in their journals.
func (c *Client) seeOff(ctx context.Context) error {
	r := c.roster.Load()
	var leavers sync.WaitGroup
	for n := range r.Leavers().Nodes() {
		leavers.Go(func() {
			if err := c.seeOffOne(ctx, r, r.Members()[n]); err != nil {
				c.options.warn("node %s has left, but did not confirm it (%s): its last records may be missing from the audit log, and its disk may hold an old key share, so wipe that", r.Members()[n].Name, describe(err))
			}
		})
	}
	err := c.withOwners(ctx, retryEvery, func(answers survey) (bool, error) {
		owners := c.roster.Load().Owners()
		if answers.nodes(func(s *wire.Status) bool { return quorum.Set(s.Voters) == owners })&owners == 0 {
			return false, errors.New("the members have changed, but the owners have yet to regroup; keep the old ones running, and run the same command again")
		}
		return true, nil
	})
	leavers.Wait()
	return err
}

func (c *Client) seeOffOne(ctx context.Context, r *roster.Roster, m roster.Member) error {
	ctx, cancel := context.WithTimeout(ctx, 2*c.options.patience())
	defer cancel()
	stream, err := greet(ctx, c.dialer, m, c.sender.Hello(uint64(r.Epoch())))
	if err != nil {
		return err
	}
	defer stream.Reset()
	defer stream.Bind(ctx)()
	for {
		var frame wire.NodeFrame
		if err := stream.Receive(&frame, wire.MaxFrame); err != nil {
			return cmp.Or(ctx.Err(), err)
		}
		if s := frame.Status; s != nil {
			if s.Epoch >= uint64(r.Sharing().Epoch) && s.Position != nil && s.Backlog == 0 {
				return nil
			}
			_ = pause(ctx, retryEvery) // the stream then fails too
			if err := stream.Send(&wire.ClientFrame{Changes: r.Page(roster.Epoch(s.Epoch)), Ping: 1}); err != nil {
				return err
			}
		}
	}
}
