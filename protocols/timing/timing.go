// Package timing reads the users' signed accounts of their lock requests out of the
// nodes' journals, and makes the owner's table (CloudLock, Table II) and each node's
// service level of them. An account is its user's word: a node can withhold its own
// copy, but can neither alter nor repeat one.
package timing

import (
	"cmp"
	"time"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// rowsAtATime of the largest rows fit in a frame many times over.
const rowsAtATime = 1000

// Question is a reader's query, and what decides how much of the log it may see.
type Question struct {
	Roster *roster.Roster
	Reader *roster.User // nil for a stranger
	Wall   int64
	Query  *wire.TimingQuery
}

// Answer sends the parts of the answer, or says why there is none.
func (q Question) Answer(log Log, send func(*wire.TimingPart) error) error {
	switch kind := q.Query.Kind.(type) {
	case *wire.TimingQuery_Table:
		return q.table(log, kind.Table, send)
	case *wire.TimingQuery_Service:
		return q.service(log, kind.Service, send)
	}
	return fault.New(fault.ErrInvalid, "this node does not know the question: upgrade it")
}

func (q Question) table(log Log, name string, send func(*wire.TimingPart) error) error {
	if !names.Valid(name) {
		return fault.New(fault.ErrInvalid, "%.80q is not a name", name)
	}
	if !q.Reader.May(roster.Audit, name, q.Wall) {
		return q.Reader.Denial(roster.Audit, name)
	}
	part := &wire.TimingPart{}
	wanted := func(of string, _ int64) bool { return of == name }
	err := newSieve(q.Roster, log, wanted, window).each(func(a *account) error {
		if part.Rows = a.appendRows(part.Rows); len(part.Rows) < rowsAtATime {
			return nil
		}
		full := part
		part = &wire.TimingPart{}
		return send(full)
	})
	if err != nil || len(part.Rows) == 0 {
		return err
	}
	return send(part)
}

func (q Question) service(log Log, terms *wire.ServiceTerms, send func(*wire.TimingPart) error) error {
	if !q.Reader.MayWithin(roster.Audit, names.Everything, q.Wall) {
		return q.Reader.Denial(roster.Audit, names.Everything)
	}
	tallies := make([]tally, len(q.Roster.Members()))
	wanted := func(name string, requested int64) bool {
		return requested >= terms.GetSince() && requested < cmp.Or(terms.GetUntil(), endOfTime) &&
			names.Valid(name) && q.Reader.May(roster.Audit, name, q.Wall)
	}
	err := newSieve(q.Roster, log, wanted, window).each(func(a *account) error {
		for _, s := range a.served {
			tallies[s.node].add(s, a.returned, terms.GetLimit())
		}
		return nil
	})
	if err != nil {
		return err
	}
	part := &wire.TimingPart{}
	for n := range tallies {
		part.Nodes = append(part.Nodes, tallies[n].report())
	}
	return send(part)
}

// DefaultLimit is the latency above which an answer is a breach, unless one is given.
const DefaultLimit = 200 * time.Millisecond
