package client

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/timing"
	"github.com/quorate/quorate/protocols/wire"
	"github.com/quorate/quorate/protocols/wire/frugal"
)

// TableRow is one lock number that one node issued, as its user reported it on
// release. The times are by that user's clock.
type TableRow struct {
	Node string `json:"node"`
	// Number counts over all names, and apart for each node and each kind.
	Number uint64 `json:"number"`
	// Kind is write for an exclusive lock, and read for one that a group shares.
	Kind      string    `json:"kind"`
	User      string    `json:"user"`
	Requested time.Time `json:"requested"`
	Received  time.Time `json:"received"`
	Returned  time.Time `json:"returned"`
	// Entered is false if the user gave up before it had a quorum's grants.
	Entered bool `json:"entered"`
}

// Table yields the owner's table for a name, oldest request first. It takes the audit
// right on the name. An error is the last thing that it yields.
func (c *Client) Table(ctx context.Context, name string) iter.Seq2[TableRow, error] {
	return func(yield func(TableRow, error) bool) {
		if err := c.table(ctx, name, func(row TableRow) bool { return yield(row, nil) }); err != nil {
			yield(TableRow{}, err)
		}
	}
}

var errOddTimings = fault.New(ErrCorrupt, "an owner node's answer does not fit the roster; tell the swarm's admin")

func (c *Client) table(ctx context.Context, name string, visit func(TableRow) bool) error {
	name, err := names.Clean(name)
	if err != nil {
		return err
	}
	var stopped bool
	query := &wire.TimingQuery{Kind: &wire.TimingQuery_Table{Table: name}}
	err = c.inquire(ctx, swarm.TimingProtocol, name, query, func(body []byte) (bool, error) {
		var part wire.TimingPart
		if err := frugal.Decode(&part, body); err != nil {
			return false, err
		}
		members := c.roster.Load().Members()
		for _, r := range part.Rows {
			if r.Node >= uint32(len(members)) {
				return false, errOddTimings
			}
			if stopped = !visit(tableRow(members[r.Node].Name, r)); stopped {
				break
			}
		}
		return !stopped, nil
	})
	if stopped {
		return nil
	}
	return err
}

func tableRow(node string, r *wire.TableRow) TableRow {
	row := TableRow{
		Node: node, Number: r.Number, Kind: "write", User: r.User, Entered: r.Entered,
		Requested: clock.Date(r.Requested), Received: clock.Date(r.Received), Returned: clock.Date(r.Returned),
	}
	if r.Shared {
		row.Kind = "read"
	}
	return row
}

// DefaultSLALimit is the limit of an [SLAQuery] that gives none.
const DefaultSLALimit = timing.DefaultLimit

// SLAQuery says which requests to judge, and by what limit.
type SLAQuery struct {
	Limit time.Duration
	// Since is the first instant that is included, and Until the first that is not.
	// Either may be zero.
	Since, Until time.Time
}

// NodeSLA is how one node served the users' lock requests. A latency is the time to
// its first answer, so it leaves out the wait for a busy lock.
type NodeSLA struct {
	Node     string `json:"node"`
	Requests uint64 `json:"requests"`
	// Unanswered requests ended before the node had answered.
	Unanswered uint64 `json:"unanswered"`
	// Breaches are the requests that had no answer once the limit had passed.
	Breaches uint64 `json:"breaches"`
	// The percentiles are of the answered requests, and up to 1% too high.
	P50 time.Duration `json:"p50_ns"`
	P90 time.Duration `json:"p90_ns"`
	P99 time.Duration `json:"p99_ns"`
	Max time.Duration `json:"max_ns"`
}

// SLA returns each node's service on the names within the user's audit tickets.
func (c *Client) SLA(ctx context.Context, q SLAQuery) ([]NodeSLA, error) {
	if q.Limit < 0 {
		return nil, fault.New(ErrInvalid, "the limit is %v, and must be above zero", q.Limit)
	}
	period, err := AuditQuery{Since: q.Since, Until: q.Until}.encode()
	if err != nil {
		return nil, err
	}
	terms := &wire.ServiceTerms{Limit: uint64(cmp.Or(q.Limit, DefaultSLALimit).Microseconds()), Since: period.Since, Until: period.Until}
	var part wire.TimingPart
	err = c.inquire(ctx, swarm.TimingProtocol, names.Everything, &wire.TimingQuery{Kind: &wire.TimingQuery_Service{Service: terms}}, func(body []byte) (bool, error) {
		part.Reset()
		return true, frugal.Decode(&part, body)
	})
	if err != nil {
		return nil, err
	}
	members := c.roster.Load().Members()
	if len(part.Nodes) != len(members) {
		return nil, errOddTimings
	}
	nodes := make([]NodeSLA, len(members))
	micros := func(n uint64) time.Duration { return time.Duration(n) * time.Microsecond }
	for n, s := range part.Nodes {
		nodes[n] = NodeSLA{
			Node: members[n].Name, Requests: s.Requests, Unanswered: s.Unanswered, Breaches: s.Breaches,
			P50: micros(s.P50), P90: micros(s.P90), P99: micros(s.P99), Max: micros(s.Max),
		}
	}
	return nodes, nil
}
