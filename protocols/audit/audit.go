// Package audit turns the nodes' journals into the audit log that people read:
// one line for each operation, with the nodes that have it on record.
package audit

import (
	"cmp"
	"slices"
	"strings"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// The outcomes of an operation.
const (
	// OK is an operation that a quorum carried out.
	OK = "ok"
	// Denied is one for which the user had no ticket.
	Denied = "denied"
	// Refused is one that was malformed or over a limit.
	Refused = "refused"
	// NotFound is a read for which no share was given, there being nothing to open.
	NotFound = "not-found"
	// Unchanged is a write that had its lock and stored nothing, as on a conflict.
	Unchanged = "unchanged"
	// Incomplete is one that fewer than a quorum have on record. It may be waiting,
	// have been given up, or be short of a journal that was not yet shipped.
	Incomplete = "incomplete"
)

// Ops are the words for operations: one for each [wire.Action] in order, one for
// the markers of once-only runs, and those of admins.
var Ops = []string{
	"lock", "read", "write", "delete", "settle", "list", "history", "locks", "unlock",
	"once", "init", "user-add", "user-rm", "grant", "revoke",
}

// CheckOp says what is wrong, if anything, with the operation that a query asks for.
func CheckOp(op string) error {
	if op != "" && !slices.Contains(Ops, op) {
		return fault.New(fault.ErrInvalid, "%q is not an operation: choose from %s", op, strings.Join(Ops, ", "))
	}
	return nil
}

// Search collects the lines that answer one query. Its memory grows with the
// number of operations that match the query's name, user and operation.
type Search struct {
	roster *roster.Roster
	query  *wire.Query
	reader *roster.User
	wall   int64
	open   map[key]*operation    // the first under each key
	later  map[nodeAt]*operation // where a node has gone on to
	all    []*operation
	read   map[incarnation]uint64 // the last batch
}

type incarnation struct {
	node uint32
	id   uint64
}

// NewSearch starts on a user's query, if the user may audit any of its scope.
func NewSearch(r *roster.Roster, reader *roster.User, query *wire.Query, wall int64) (*Search, error) {
	scope := cmp.Or(query.Scope, names.Everything)
	if !reader.MayWithin(roster.Audit, scope, wall) {
		return nil, reader.Denial(roster.Audit, scope)
	}
	return &Search{
		roster: r, query: query, reader: reader, wall: wall,
		open: map[key]*operation{}, later: map[nodeAt]*operation{}, read: map[incarnation]uint64{},
	}, nil
}

func (s *Search) wants(op, name, user string) bool {
	q := s.query
	name = cmp.Or(name, names.Everything)
	return (q.Op == "" || q.Op == op) && (q.User == "" || q.User == user) &&
		(q.Scope == "" || names.Covers(q.Scope, name)) && s.reader.May(roster.Audit, name, s.wall)
}

// Read takes in a batch that was checked against its head. A reply that does not
// decode, or is too large, is its node's fault, and must not hide the others.
func (s *Search) Read(head *wire.Head, batch *wire.Batch) {
	of := incarnation{head.Node, head.Incarnation}
	if head.Seq <= s.read[of] {
		return // it was shipped twice
	}
	s.read[of] = head.Seq
	for _, encoded := range batch.Records {
		var record wire.Record
		if len(encoded) <= journal.MaxReply && record.UnmarshalVTUnsafe(encoded) == nil && record.GetReply() != nil {
			s.note(quorum.Node(head.Node), head.Wall, record.GetReply())
		}
	}
}

// Lines returns the operations and the roster's changes, oldest first.
func (s *Search) Lines() []*wire.Line {
	lines := slices.DeleteFunc(rosterLines(s.roster), func(l *wire.Line) bool { return !s.wants(l.Op, l.Name, l.User) })
	for _, o := range s.all {
		lines = append(lines, o.line(s.roster))
	}
	lines = slices.DeleteFunc(lines, func(l *wire.Line) bool {
		return l.Time < s.query.Since || s.query.Until != 0 && l.Time >= s.query.Until
	})
	slices.SortStableFunc(lines, func(a, b *wire.Line) int { return cmp.Compare(a.Time, b.Time) })
	return lines
}
