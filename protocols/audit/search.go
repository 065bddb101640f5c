package audit

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// Sorter puts more byte strings in order than need fit in memory.
type Sorter interface {
	// Add keeps an item, which is not empty. It must not follow Next.
	Add(item []byte) error
	// Next returns the least item that is left, or nil.
	Next() ([]byte, error)
}

// Reader is who asks, under which roster, and at what wall time.
type Reader struct {
	Roster *roster.Roster
	User   *roster.User
	Wall   int64
}

// Check returns the denial, unless the reader may audit some of the query's scope.
func (r Reader) Check(query *wire.Query) error {
	if scope := cmp.Or(query.Scope, names.Everything); !r.User.MayWithin(roster.Audit, scope, r.Wall) {
		return r.User.Denial(roster.Audit, scope)
	}
	return nil
}

// Sees reports whether the reader may see the lines of a name.
func (r Reader) Sees(name string) bool {
	return r.User.May(roster.Audit, cmp.Or(name, names.Everything), r.Wall)
}

// Search turns rows into the lines that answer one query. It sorts twice: by
// operation, which brings the nodes' rows together however far apart they are in the
// log, and then into one queue for each journal. All that grows is in the sorters.
type Search struct {
	reader Reader
	query  *wire.Query
	at     *wire.Bookmark
	rows   Sorter
	queues []Sorter
	due    int // operations in the queues without which the round cannot end
}

// NewSearch starts on the round that the bookmark is in, if the reader may audit any
// of the query's scope.
func NewSearch(reader Reader, query *wire.Query, at *wire.Bookmark, sorter func() Sorter) (*Search, error) {
	if err := reader.Check(query); err != nil {
		return nil, err
	}
	n, round := len(reader.Roster.Members()), at.Current
	if round == nil || max(len(round.Passed), len(at.Previous.GetPassed())) > n || at.Previous.GetHorizon() > round.Index || round.Index > round.Horizon {
		return nil, errors.New("the bookmark is not one that an owner gave: start the query again")
	}
	round.Passed = append(round.Passed, make([]uint64, n-len(round.Passed))...)
	s := &Search{reader: reader, query: query, at: at, rows: sorter()}
	for range n {
		s.queues = append(s.queues, sorter())
	}
	return s, nil
}

func (s *Search) wants(op, name, user string) bool {
	q := s.query
	return (q.Op == "" || q.Op == op) && (q.User == "" || q.User == user) &&
		(q.Scope == "" || names.Covers(q.Scope, cmp.Or(name, names.Everything))) && s.reader.Sees(name)
}

func (s *Search) inPeriod(wall int64) bool {
	return wall >= s.query.Since && (s.query.Until == 0 || wall < s.query.Until)
}

// Wants reports whether a row bears on the answer.
func (s *Search) Wants(r *wire.Row) bool {
	return Place(r.Place).Index() <= s.at.Current.Horizon && s.wants(r.Op, r.Name, r.User)
}

// An item in the first sort is its operation's key, its place and the row. One in a
// queue is its place and the line.
const (
	keySize   = 24
	placeSize = 8
)

// Add takes a row. They may come in any order, and more than once.
func (s *Search) Add(r *wire.Row) error {
	if r.Node >= uint32(len(s.queues)) || r.Stage > uint32(done) {
		return fmt.Errorf("the row of entry %d is malformed", Place(r.Place).Index())
	}
	if !s.Wants(r) {
		return nil
	}
	fields := [...]string{string(r.Session), r.Op, r.User, r.Name, r.Once, r.Detail}
	if r.Op == "list" {
		fields[3], fields[4] = "", "" // one listing may look at many names
	}
	key := binary.AppendUvarint(make([]byte, 0, 256), r.Id)
	for _, field := range fields {
		key = append(binary.AppendUvarint(key, uint64(len(field))), field...)
	}
	digest := sha256.Sum256(key)
	return s.rows.Add(item(digest[:keySize], r.Place, r))
}

func item(key []byte, place uint64, m wire.Encodable) []byte {
	encoded := wire.Encode(m)
	b := append(make([]byte, 0, len(key)+placeSize+len(encoded)), key...)
	return append(binary.BigEndian.AppendUint64(b, place), encoded...)
}

// Lines visits the round's operations and changes of the roster, each after those
// that ended before it began. During a visit the bookmark stands just past that line,
// and at the end past the round.
func (s *Search) Lines(visit func(*wire.Line) error) error {
	if err := s.gather(); err != nil {
		return err
	}
	round := s.at.Current
	m := merge{roster: s.reader.Roster, queues: s.queues, passed: round.Passed, heads: make([]*wire.Placed, len(s.queues))}
	changes := rosterLines(s.reader.Roster)
	changesUpTo := func(epoch uint64) error {
		for s.at.Epoch < min(epoch, uint64(len(changes))) {
			l := changes[s.at.Epoch]
			if s.at.Epoch++; s.wants(l.Op, l.Name, l.User) && s.inPeriod(l.Time) {
				if err := visit(l); err != nil {
					return err
				}
			}
		}
		return nil
	}
	for {
		if err := m.fill(); err != nil {
			return err
		}
		node, epoch, ok := m.choose()
		if !ok || s.due == 0 && epoch >= round.Epoch {
			break
		}
		if err := changesUpTo(epoch); err != nil {
			return err
		}
		l := m.pass(node)
		if l.Index <= round.Index {
			s.due--
		}
		if err := visit(l); err != nil {
			return err
		}
	}
	if err := changesUpTo(round.Epoch); err != nil {
		return err
	}
	s.at.Previous, s.at.Current = round, nil
	return nil
}

// gather makes operations of the rows, and puts them in the queues.
func (s *Search) gather() error {
	var key []byte
	g := group{emit: s.enqueue, nodes: make([]progress, len(s.queues))}
	for {
		next, err := s.rows.Next()
		if err != nil {
			return err
		}
		if next == nil || !bytes.Equal(next[:keySize], key) {
			if err := g.flush(); err != nil || next == nil {
				return err
			}
			key = next[:keySize]
		}
		var row wire.Row
		if err := row.UnmarshalVTUnsafe(next[keySize+placeSize:]); err != nil {
			return err
		}
		if err := g.add(&row); err != nil {
			return err
		}
	}
}

func (s *Search) enqueue(o *operation) error {
	r, previous, round := s.reader.Roster, s.at.Previous, s.at.Current
	p := o.placed(r, round.Horizon)
	// Only a line that further records cannot change may go a round early.
	switch l := p.Line; {
	case l.Index <= previous.GetIndex(), l.Index > round.Index && l.Outcome != OK, !slices.ContainsFunc(o.times(o.quorums(r)), s.inPeriod), left(p, round.Passed):
		return nil
	case l.Index <= previous.GetHorizon() && l.Outcome == OK && left(o.placed(r, previous.Horizon), previous.Passed):
		return nil
	case l.Index <= round.Index:
		s.due++
	}
	for n := range witnesses(p).Nodes() {
		if err := s.queues[n].Add(item(nil, p.Places[n], p)); err != nil {
			return err
		}
	}
	return nil
}

// witnesses returns the nodes that have any record of an operation.
func witnesses(p *wire.Placed) (nodes quorum.Set) {
	for n, place := range p.Places {
		if place != 0 {
			nodes |= quorum.Only(quorum.Node(n))
		}
	}
	return nodes
}
