package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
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
	for start := time.Now(); ; grace = max(grace, retryEvery) {
		answers, err := c.ping(ctx, grace, anyStatus)
		if err != nil {
			return err
		}
		done, err := try(answers)
		if done {
			return err
		}
		cause := pause(ctx, retryEvery)
		if errors.Is(cause, context.Canceled) {
			return cause
		}
		if r := c.roster.Load(); cause != nil || time.Since(start) >= c.options.patience() {
			text := fmt.Sprintf("no quorum among the owner nodes (%s): %v; see `quorate status`", strings.Join(r.NodeNames(r.Owners()), ", "), err)
			return fault.Because(ErrNoQuorum, text, cause)
		}
	}
}

var errNoLeader = errors.New("they have no leader")

func (c *Client) askOwner(ctx context.Context, n quorum.Node, request *wire.OwnerRequest, patience time.Duration, more func(*wire.Outcome) bool) (*wire.Outcome, error) {
	m := c.roster.Load().Members()[n]
	outcome, err := c.dialer.Ask(ctx, m, swarm.OwnerProtocol, request, patience, more)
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
