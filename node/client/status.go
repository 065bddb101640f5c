package client

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// survey is the answers to one ping, by node; nil where there was none.
type survey []*wire.Status

func (s survey) nodes(match func(*wire.Status) bool) (nodes quorum.Set) {
	for n, status := range s {
		if status != nil && match(status) {
			nodes |= quorum.Only(quorum.Node(n))
		}
	}
	return nodes
}

func anyStatus(*wire.Status) bool { return true }

// ping asks all nodes for their status, until a quorum has given one that matches.
// The others then have the grace period. A node sends what the client lacks of the
// roster before its status, and is sent what it lacks before the ping.
func (c *Client) ping(ctx context.Context, grace time.Duration, match func(*wire.Status) bool) (survey, error) {
	return c.pingUnder(ctx, (*roster.Roster).Quorums, grace, match)
}

// pingUnder is ping with another idea of a quorum.
func (c *Client) pingUnder(ctx context.Context, system func(*roster.Roster) quorum.System, grace time.Duration, match func(*wire.Status) bool) (survey, error) {
	answers := make(survey, quorum.MaxNodes)
	p, err := c.newPort(ctx)
	if err != nil {
		return answers, err
	}
	defer p.close()
	outlook := c.caller.Outlook
	var asked [quorum.MaxNodes]uint64 // the ping that each node is to answer
	deadline, graced := clock.Now().Mono+c.options.patience(), false
	for again := quorum.Set(0); ; {
		for _, l := range c.allLinks() {
			if again.Has(l.node) || asked[l.node] == 0 {
				asked[l.node] = c.pings.Add(1)
				l.send(&wire.ClientFrame{Ping: asked[l.node]})
			}
		}
		until := deadline
		if !graced {
			until = min(until, clock.Now().Mono+50*time.Millisecond)
		}
		e, err := p.Next(until)
		now := clock.Now().Mono
		again = e.Reconnected
		for _, l := range c.allLinks() {
			l.mu.Lock()
			if n := l.node; l.status.GetPing() >= max(asked[n], 1) {
				if answers[n] = l.status; !match(l.status) && now >= until {
					again |= quorum.Only(n)
				}
			}
			l.mu.Unlock()
		}
		r, good := c.roster.Load(), answers.nodes(match)
		switch missing := r.Quorums().All() &^ good; {
		case system(r).IsQuorum(good):
			if !graced {
				deadline, graced = now+grace, true
			}
			if err != nil || now >= deadline || missing&^outlook.Down() == 0 {
				return answers, nil
			}
		case err != nil && ctx.Err() != context.DeadlineExceeded:
			return answers, err
		case err != nil || now >= deadline:
			return answers, outlook.NoQuorum(r, missing, err)
		}
	}
}

// refresh brings the roster up to every change that was acknowledged before.
func (c *Client) refresh(ctx context.Context) error {
	_, err := c.pingUnder(ctx, oldMembers, 0, anyStatus)
	return err
}

// NodeStatus is the state of one node.
type NodeStatus struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	Owner   bool   `json:"owner"`
	Leader  bool   `json:"leader"`
	Up      bool   `json:"up"`
	// State is member, joining or leaving.
	State string `json:"state"`
	// Version, Free and Stored are told only to users. Free is the bytes left on its
	// disk, and Stored those that its versions count for against quotas.
	Version string  `json:"version"`
	Free    *uint64 `json:"free"`
	Stored  uint64  `json:"stored"`
	// Problem says why the node is not up.
	Problem string `json:"problem,omitempty"`
	Epoch   uint64 `json:"epoch"`
	// Backlog is the bytes of its journal that are not yet in the audit log.
	Backlog uint64 `json:"backlog"`
	// Unaudited is the entries of the log that it has yet to replay for lies.
	Unaudited uint64 `json:"unaudited"`
}

// Status is the state of the swarm, as far as its nodes tell the truth.
type Status struct {
	Swarm string `json:"swarm"`
	Epoch uint64 `json:"epoch"`
	// User is the client's name in the swarm, or empty if it has none.
	User string `json:"user"`
	// Quorum is how many nodes it takes, and Liars how many may lie.
	Quorum int `json:"quorum"`
	Liars  int `json:"liars"`
	Up     int `json:"up"`
	// Spare is how many more nodes may fail before reads stop, and SpareOwners how many
	// more owners before they can elect no leader. Below zero, that many are lacking.
	Spare       int          `json:"spare"`
	SpareOwners int          `json:"spare_owners"`
	Nodes       []NodeStatus `json:"nodes"`
	Warnings    []string     `json:"warnings"`
	// Convictions rest on proof, and Suspicions do not.
	Convictions []Conviction `json:"convictions"`
	Suspicions  []Suspicion  `json:"suspicions"`
}

// statusGrace is how long the nodes beyond a quorum have to answer.
const statusGrace = 500 * time.Millisecond

// Status asks every node how it is. With [ErrNoQuorum] it still returns what it found.
func (c *Client) Status(ctx context.Context) (Status, error) {
	const election = 2 * time.Second
	answers, err := c.ping(ctx, statusGrace, anyStatus)
	// Having no leader for a moment is no cause for alarm. Nor is a node that has yet to be
	// dialed at an address which the others have only just told.
	unsettled := func() bool {
		missing := c.roster.Load().Quorums().All() &^ answers.nodes(anyStatus)
		return answers.nodes((*wire.Status).GetLeader) == 0 || missing != 0 && clock.Now().Mono-time.Duration(c.moved.Load()) < 2*maxRedial
	}
	for start := time.Now(); err == nil && unsettled() && time.Since(start) < election; {
		if pause(ctx, retryEvery) != nil {
			break
		}
		answers, err = c.ping(ctx, statusGrace, anyStatus)
	}
	return c.report(answers), err
}

func (c *Client) report(answers survey) Status {
	const worryingBacklog, worryingEntries, worryingDisk = 64 << 20, 1000, 1 << 30
	r := c.roster.Load()
	quorums := r.Quorums()
	s := Status{Swarm: c.Swarm(), Epoch: uint64(r.Epoch()), Quorum: quorums.Old.Q(), Liars: quorums.Old.F(), Warnings: []string{}}
	warn := func(format string, args ...any) { s.Warnings = append(s.Warnings, fmt.Sprintf(format, args...)) }
	if u := r.User(c.caller.Key.Public()); u != nil {
		s.User = u.Name
	}
	s.Convictions, s.Suspicions = standing(r, answers)
	var sound, shareless quorum.Set
	for n := range quorums.All().Nodes() {
		m, a := r.Members()[n], answers[n]
		node := NodeStatus{Name: m.Name, Address: c.dialer.Whereabouts(m), Owner: m.Owner, Leader: a.GetLeader(), Up: a != nil, Epoch: a.GetEpoch(), Backlog: a.GetBacklog(), Unaudited: a.GetUnaudited()}
		if node.State = memberState(r, n); node.Up {
			node.Version, node.Free, node.Stored = printable(a.Version), a.Free, a.Stored
		}
		if node.Up && !slices.ContainsFunc(s.Convictions, func(c Conviction) bool { return c.Node == m.Name }) {
			sound |= quorum.Only(n)
		}
		if node.Free != nil && *node.Free < worryingDisk {
			warn("node %s has only %d MiB of free disk", m.Name, *node.Free>>20)
		}
		switch epoch := roster.Epoch(node.Epoch); {
		case !node.Up:
			node.Problem = c.caller.Outlook.Reason(n)
			warn("node %s is missing: %s", m.Name, node.Problem)
		case epoch <= r.Epoch() && !r.Passed(epoch, a.Roster):
			warn("node %s has a different roster", m.Name)
			sound &^= quorum.Only(n)
		case a.NoShare && r.Sharing().Holders.Has(n):
			warn("node %s has no share of the swarm key; run `quorate reshare`", m.Name)
			shareless |= quorum.Only(n)
		case node.Backlog >= worryingBacklog:
			warn("node %s has %d MiB of its journal waiting for the audit log", m.Name, node.Backlog>>20)
		case node.Unaudited >= worryingEntries:
			warn("node %s has yet to replay %d entries of the audit log, so a recent lie may be unnoticed", m.Name, node.Unaudited)
		}
		s.Nodes = append(s.Nodes, node)
	}
	s.Spare, s.SpareOwners = spare(r, sound, shareless)
	s.Up = (answers.nodes(anyStatus) & quorums.All()).Len()
	if !quorums.IsQuorum(answers.nodes(anyStatus)) {
		warn("%d of %d nodes answer, and it takes %d: bring the others back or, if they are gone for good, run `quorate restore` with a backup, the recovery key, the survivors and empty nodes", s.Up, len(s.Nodes), s.Quorum)
	}
	if r.Changing() != 0 {
		warn("a change of members or a resharing is not over; finish it with `quorate reshare`, or see `quorate member cancel`")
	}
	if answers.nodes((*wire.Status).GetLeader) == 0 {
		warn("the owner nodes have no leader, so the roster cannot change and the audit log waits")
	}
	switch members := quorums.Old; {
	case members.Q() == 1:
		warn("one node holds the whole swarm key and can read everything; it takes four to survive a liar")
	case members.Q() == members.Len():
		warn("%d nodes survive neither a crash nor a liar; it takes four to survive both", members.Len())
	case members.F() == 0:
		warn("%d nodes survive a crash but no liar; it takes four to survive both", members.Len())
	}
	return s
}

// spare returns how many of the sound nodes, and owners, the swarm can do without. While the
// members change it takes a quorum of the old and one of the new.
func spare(r *roster.Roster, sound, shareless quorum.Set) (nodes, owners int) {
	nodes, owners = quorum.MaxNodes, quorum.MaxNodes
	for _, members := range []quorum.Set{r.Quorums().Old, r.Quorums().New} {
		voters := r.OwnersAmong(members)
		nodes = min(nodes, (members&sound&^shareless).Len()-members.Q())
		owners = min(owners, (voters&sound).Len()-(voters.Len()/2+1))
	}
	return nodes, owners
}

const retryEvery = 50 * time.Millisecond

func pause(ctx context.Context, d time.Duration) error {
	wake.Sleep(ctx, d)
	return ctx.Err()
}

// outcomeError turns a node's refusal into an error.
func outcomeError(node string, o *wire.Outcome) error {
	if o.Code == wire.Outcome_DENIED {
		return fault.New(ErrDenied, "node %s refused: %s", node, printable(o.Detail))
	}
	return fmt.Errorf("node %s refused: %s", node, printable(o.Detail))
}
