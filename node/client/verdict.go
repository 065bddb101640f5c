package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/verdict"
	"github.com/quorate/quorate/protocols/wire"
)

// reportEvery is how long a node's heads are gathered before its auditors see them.
const reportEvery = 200 * time.Millisecond

// report shows the node's auditors every head that it gave this client. If it has
// another journal for them, that convicts it.
func (l *link) report() {
	l.mu.Lock()
	heads := l.heads
	if l.heads = nil; l.reporting != nil {
		l.reporting.Stop()
	}
	l.mu.Unlock()
	for some := range slices.Chunk(heads, 1024) {
		for n := range verdict.Auditors(l.client.roster.Load(), l.node).Nodes() {
			l.client.link(n).send(&wire.ClientFrame{Heads: some})
		}
	}
}

// accuse hands a verdict to the other nodes, unless one on that node was handed in
// before. [Client.Close] waits for that.
func (c *Client) accuse(liar quorum.Node, proof *wire.Verdict) bool {
	const patience = time.Second
	if quorum.Set(c.accused.Or(uint64(quorum.Only(liar)))).Has(liar) {
		return false
	}
	r := c.roster.Load()
	request := &wire.VerdictRequest{Hello: c.sender.Hello(uint64(r.Epoch())), File: verdict.File(r, proof)}
	for n := range (r.Quorums().All() &^ quorum.Only(liar)).Nodes() {
		// One that takes it passes it on to the rest.
		c.accusing.Go(func() { _, _ = c.dialer.Ask(c.hungUp, r.Members()[n], swarm.VerdictProtocol, request, patience, nil) })
	}
	return true
}

// Verdict is proof that a node lied.
type Verdict struct {
	Node string `json:"node"`
	// Kind is wrong-number, stale-data, double-grant, false-busy, deny-grant, reorder,
	// bad-share, bad-result or false-record.
	Kind string `json:"kind"`
	// Time is that of the lie, by the liar's clock.
	Time time.Time `json:"time"`
	// Explanation says what happened, in a sentence.
	Explanation string `json:"explanation"`
	Swarm       string `json:"swarm"`
	// Witnesses are the providers that outvoted the node, for a bad-result. Retired ones
	// can sign anything, so hold such a verdict against your roster with [Verdict.Lapsed].
	Witnesses []string `json:"witnesses,omitempty"`
	// File is the evidence, for [VerifyVerdict].
	File []byte `json:"-"`
	// Charter is what the file says of the nodes. Hold it against your own roster, with
	// [roster.Roster.Contradicts].
	Charter *roster.Roster `json:"-"`
}

// Lapsed reports whether too few of the verdict's witnesses are members in a later roster.
// It then proves nothing, even if it once did.
func (v Verdict) Lapsed(r *roster.Roster) bool {
	return r.Epoch() >= v.Charter.Epoch() && verdict.Lapsed(r, v.File)
}

// VerifyVerdict checks a verdict file with no network, and fails with [ErrCorrupt]
// unless it holds. Anybody can found a swarm, so compare the result's with yours.
func VerifyVerdict(file []byte) (Verdict, error) {
	r, f, err := verdict.Open(receipt.Ed25519{}, file)
	if err != nil {
		return Verdict{}, err
	}
	node := r.Members()[f.Node].Name
	return Verdict{
		Node: node, Kind: string(f.Kind), Time: clock.Date(f.Wall),
		Explanation: fmt.Sprintf("Node %s %s.", node, f.Lie), Swarm: fmt.Sprintf("%x", r.Swarm()), Witnesses: r.NodeNames(f.Witnesses), File: file, Charter: r,
	}, nil
}

// Verdicts collects and checks the verdicts that the nodes have: one for each liar and
// kind of lie. They quote whole batches of a journal, so it takes the audit right on "*".
func (c *Client) Verdicts(ctx context.Context) ([]Verdict, error) {
	answers, err := c.ping(ctx, 100*time.Millisecond, anyStatus)
	if err != nil {
		return nil, err
	}
	r := c.roster.Load()
	if user := r.User(c.caller.Key.Public()); !user.May(roster.Audit, names.Everything, clock.Now().Wall) {
		return nil, user.Denial(roster.Audit, names.Everything)
	}
	lists := make([][]Verdict, len(answers))
	var askers sync.WaitGroup
	for n := range answers.nodes(func(s *wire.Status) bool { return len(s.Convictions) > 0 }).Nodes() {
		askers.Go(func() {
			var err error
			if lists[n], err = c.verdictsOf(ctx, r.Members()[n]); err != nil {
				c.options.warn("node %s did not hand over the verdicts that it claims to have: %s", r.Members()[n].Name, describe(err))
			}
		})
	}
	askers.Wait()
	order := func(a, b Verdict) int { return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Kind, b.Kind)) }
	// An honest node took a verdict only before it lapsed, and one node's word is not enough for that.
	convictions, _ := standing(r, answers)
	all := slices.DeleteFunc(slices.Concat(lists...), func(v Verdict) bool {
		return v.Lapsed(r) && !slices.Contains(convictions, Conviction{v.Node, v.Kind})
	})
	slices.SortStableFunc(all, order)
	return slices.CompactFunc(all, func(a, b Verdict) bool { return order(a, b) == 0 }), ctx.Err()
}

func (c *Client) verdictsOf(ctx context.Context, m roster.Member) (list []Verdict, err error) {
	// A liar must not be able to keep the others' verdicts from the user by stalling.
	ctx, cancel := context.WithTimeout(ctx, 2*c.options.patience())
	defer cancel()
	var file []byte
	outcome, askErr := c.dialer.Ask(ctx, m, swarm.VerdictProtocol, &wire.VerdictRequest{Hello: c.sender.Hello(0)}, c.options.patience(), func(o *wire.Outcome) bool {
		var part wire.FilePart
		err = part.UnmarshalVT(o.Body)
		if file = append(file, part.Data...); err == nil && (part.Last || len(file) > verdict.MaxFile) {
			var v Verdict
			if v, err = VerifyVerdict(file); err == nil && (v.Swarm != c.Swarm() || c.roster.Load().Contradicts(v.Charter) || slices.ContainsFunc(list, func(o Verdict) bool { return o.Node == v.Node && o.Kind == v.Kind })) {
				err = errors.New("it sent a verdict twice, or one of another swarm")
			}
			if file = nil; err == nil {
				list = append(list, v)
			}
		}
		return err == nil
	})
	if outcome.GetCode() != wire.Outcome_OK {
		err = problem(outcome.Detail)
	}
	return list, cmp.Or(err, askErr)
}

// Conviction is a kind of lie for which the nodes hold a verdict.
type Conviction struct {
	Node string `json:"node"`
	Kind string `json:"kind"`
}

// Suspicion is something odd about a node. It is no proof, and may have an innocent cause.
type Suspicion struct {
	Node   string `json:"node"`
	Reason string `json:"reason"`
	// By are the nodes that say so.
	By []string `json:"by"`
}

var suspicions = map[wire.Suspicion_Cause]string{
	wire.Suspicion_COUNTER:     "its logical clock is far ahead of the others'",
	wire.Suspicion_SILENCE:     "users say that it is slow to answer, or does not",
	wire.Suspicion_WITHHELD:    "a part of its journal that a user saw has not reached the audit log",
	wire.Suspicion_UNAUDITABLE: "its journal cannot be replayed: it has a gap, or is of another release",
	wire.Suspicion_STRANGER:    "it took a request from a key that never was a user's",
}

// standing sums up what the nodes say of each other. A conviction takes the word of
// f+1, one of whom has checked its verdict.
func standing(r *roster.Roster, answers survey) (convictions []Conviction, doubts []Suspicion) {
	convictions, doubts = []Conviction{}, []Suspicion{}
	for n := range r.Quorums().All().Nodes() {
		m := r.Members()[n]
		for _, kind := range verdict.Kinds {
			if r.Quorums().HasHonest(answers.nodes(func(s *wire.Status) bool {
				return slices.ContainsFunc(s.Convictions, func(c *wire.Conviction) bool { return c.GetNode() == uint32(n) && c.GetKind() == string(kind) })
			})) {
				convictions = append(convictions, Conviction{m.Name, string(kind)})
			}
		}
		for cause := wire.Suspicion_COUNTER; suspicions[cause] != ""; cause++ {
			if by := answers.nodes(func(s *wire.Status) bool {
				return slices.ContainsFunc(s.Suspicions, func(s *wire.Suspicion) bool { return s.GetNode() == uint32(n) && s.GetCause() == cause })
			}); by != 0 {
				doubts = append(doubts, Suspicion{m.Name, suspicions[cause], r.NodeNames(by)})
			}
		}
	}
	return convictions, doubts
}
