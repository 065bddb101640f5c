package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/libp2p/go-libp2p/core/protocol"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// owners orders the owners that answered a ping, those that claim to lead first.
func (c *Client) owners(answers survey) (nodes []quorum.Node) {
	owners, leaders := c.roster.Load().Owners(), answers.nodes((*wire.Status).GetLeader)
	for _, set := range []quorum.Set{leaders, answers.nodes(anyStatus) &^ leaders} {
		for n := range (set & owners).Nodes() {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// withOwners calls try, with fresh statuses, until it is done or patience runs out.
// Until then, what try returns is only the reason to give.
func (c *Client) withOwners(ctx context.Context, grace time.Duration, try func(survey) (done bool, err error)) error {
	var reason error
	giveUp := func(cause error) error {
		r := c.roster.Load()
		text := fmt.Sprintf("no quorum among the owner nodes (%s): %v; see `quorate status`", strings.Join(r.NodeNames(r.Owners()), ", "), reason)
		return fault.Because(ErrNoQuorum, text, cause)
	}
	for start := time.Now(); ; grace = max(grace, retryEvery) {
		answers, err := c.pingUnder(ctx, oldMembers, grace, anyStatus)
		if reason != nil && errors.Is(err, context.DeadlineExceeded) {
			return giveUp(context.DeadlineExceeded) // the time ran out within this ping, which says nothing of the nodes
		} else if err != nil {
			return err
		}
		if c.withheld(answers) {
			return errStranger
		}
		var done bool
		if done, reason = try(answers); done {
			return reason
		}
		cause := pause(ctx, retryEvery)
		if errors.Is(cause, context.Canceled) {
			return cause
		}
		if cause != nil || time.Since(start) >= c.options.patience() {
			return giveUp(cause)
		}
	}
}

// withheld reports whether the nodes have a later roster than they show the client, as they
// do once its user is removed.
func (c *Client) withheld(answers survey) bool {
	r := c.roster.Load()
	return r.Quorums().HasHonest(answers.nodes(func(s *wire.Status) bool { return s.Epoch > uint64(r.Epoch()) }))
}

var errNoLeader = errors.New("they have no leader")

func (c *Client) askOwner(ctx context.Context, n quorum.Node, p protocol.ID, request wire.Encodable, patience time.Duration, more func(*wire.Outcome) bool) (*wire.Outcome, error) {
	m := c.roster.Load().Members()[n]
	outcome, err := c.dialer.Ask(ctx, m, p, request, patience, more)
	switch {
	case err != nil:
		return nil, fmt.Errorf("node %s: %s", m.Name, describe(err))
	case outcome.Code == wire.Outcome_NOT_LEADER:
		return nil, errNoLeader
	case outcome.Code != wire.Outcome_OK:
		return nil, outcomeError(m.Name, outcome)
	}
	return outcome, nil
}

// inquire puts a question about the audit log to an owner, the leader if it can, and
// hands each part of the answer to take. It first has the log catch up with the nodes
// that answer. The user needs the audit right on some part of scope.
func (c *Client) inquire(ctx context.Context, p protocol.ID, scope string, question wire.Encodable, take func(part []byte) (more bool, err error)) error {
	const grace, stepPatience = 100 * time.Millisecond, 10 * time.Second
	return c.withOwners(ctx, grace, func(answers survey) (bool, error) {
		r := c.roster.Load()
		if user := r.User(c.caller.Key.Public()); !user.MayWithin(roster.Audit, scope, clock.Now().Wall) {
			return true, user.Denial(roster.Audit, scope)
		}
		request := &wire.Inquiry{Hello: c.sender.Hello(uint64(r.Epoch())), Body: wire.Encode(question)}
		for n, status := range answers {
			if at := status.GetPosition(); at != nil && at.Node == uint32(n) {
				// A copy drops any padding, with which one node could make the inquiry too long.
				request.Await = append(request.Await, &wire.Position{Node: at.Node, Incarnation: at.Incarnation, Seq: at.Seq})
			}
		}
		reason := errors.New("none answers")
		for _, n := range c.owners(answers) {
			var begun bool
			var takeErr error
			var last *wire.Outcome
			last, reason = c.askOwner(ctx, n, p, request, stepPatience, func(o *wire.Outcome) (more bool) {
				if len(o.Body) == 0 {
					return true
				}
				begun = true
				more, takeErr = take(o.Body)
				return more && takeErr == nil
			})
			var behind quorum.Set
			for _, n := range last.GetBehind() {
				behind |= quorum.Only(quorum.Node(n))
			}
			if behind != 0 {
				c.options.warn("the audit log still lacks the latest records of %s; see `quorate status`", strings.Join(r.NodeNames(behind), ", "))
			}
			if reason == nil || begun || errors.Is(reason, ErrDenied) {
				return true, cmp.Or(takeErr, reason)
			}
		}
		return false, reason
	})
}
