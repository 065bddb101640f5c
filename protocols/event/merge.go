package event

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// TickEvery is how much waiting one [Merge.Tick] stands for.
	TickEvery = 100 * time.Millisecond
	// Page is the most parcels in one frame of a listing, and Inline the largest
	// payload that comes with it.
	Page   = 256
	Inline = 2 << 10

	// A parcel waits this many ticks for one of another stream that may precede it, and
	// this many for a missing one of its own.
	orderGrace, holeGrace = 20, 100
	// maxOwed is how many undecided parcels one node may have listed.
	maxOwed = 4096
)

// Listed is a parcel, and the nodes that say they have it.
type Listed struct {
	*Parcel
	Witnesses quorum.Set

	stream Stream
	heard  int // the tick
}

// Step is what comes next for a subscriber. Without a parcel, it says that events up
// to Forgotten may be missing.
type Step struct {
	*Listed
	// Next is the number that was due. If it is before the parcel's first, the events
	// between are lost. If it is after, those before it were taken already.
	Next      uint64
	Forgotten int64
}

// Merge makes one sequence out of the nodes' listings of a topic.
//
// A parcel counts once an honest node is among its witnesses, so it was published with
// a ticket and is on the record. One that a quorum acknowledged always gets that far.
// Each stream goes in the order of its numbers, and streams go by time.
type Merge struct {
	topic   string
	cursor  *Cursor   // past every step that was taken
	pending []*Listed // by place
	ticks   int

	closed, forgotten [quorum.MaxNodes]int64
	owed              [quorum.MaxNodes]int
}

// NewMerge goes on from a cursor, which it does not change.
func NewMerge(topic string, from *Cursor) *Merge { return &Merge{topic: topic, cursor: from.clone()} }

// Floor returns the time from which a listing must start.
func (m *Merge) Floor() int64 { return m.cursor.Floor }

// Wants reports whether there is room for another frame from a node.
func (m *Merge) Wants(n quorum.Node) bool { return m.owed[n] < maxOwed }

// Tick says that the subscriber has waited in vain, in touch with a quorum.
func (m *Merge) Tick() { m.ticks++ }

// Regroup says that the members have changed, and that all listings start again. What a
// newcomer said before it had caught up no longer counts.
func (m *Merge) Regroup() { clear(m.closed[:]) }

// Hear takes a frame of a node's listing. An error is that node's fault.
func (m *Merge) Hear(r *roster.Roster, n quorum.Node, frame *wire.EventFrame) error {
	if len(frame.Parcels) > Page {
		return errors.New("it listed too much at once")
	}
	for _, listed := range frame.Parcels {
		p, err := Parse(listed.GetWaybill())
		if err != nil {
			return err
		}
		i, known := slices.BinarySearchFunc(m.pending, p.Place, func(l *Listed, at Place) int { return cmp.Compare(l.Place, at) })
		if !known {
			stream := p.Source()
			if m.cursor.next(p, stream) == 0 {
				continue
			}
			if err := p.Verify(r, m.topic); err != nil {
				return err
			}
			m.pending = slices.Insert(m.pending, i, &Listed{Parcel: p, stream: stream, heard: m.ticks})
		}
		l := m.pending[i]
		if !l.Witnesses.Has(n) {
			l.Witnesses |= quorum.Only(n)
			m.owed[n]++
		}
		if l.Content == nil && len(listed.Payload) <= Inline {
			l.Fill(listed.Payload) // a wrong one leaves it missing
		}
	}
	m.closed[n], m.forgotten[n] = frame.Closed, frame.Forgotten
	return nil
}

// Skip passes over all that was heard, for a subscriber that starts from the present.
func (m *Merge) Skip() {
	for _, l := range m.pending {
		m.cursor.Pass(l.stream, l.Last(), l.Time)
	}
	m.pending = nil
	clear(m.owed[:])
}

// Present returns that subscriber's cursor, once a quorum has listed the recent past.
func (m *Merge) Present(quorums quorum.System) *Cursor {
	m.cursor.Raise(quorum.Vouched(quorums, m.closed[:]))
	return m.cursor.clone()
}

// Take returns the steps that are decided.
func (m *Merge) Take(quorums quorum.System) (steps []Step) {
	if lost := quorum.Vouched(quorums, m.forgotten[:]); lost > 0 && lost >= m.cursor.Floor {
		steps = append(steps, Step{Forgotten: lost})
		m.cursor.Raise(lost + 1)
	}
	// A node that has forgotten parcels above the floor cannot say that there were none.
	closed := m.closed
	for n := range quorums.All().Nodes() {
		if m.forgotten[n] > 0 && m.forgotten[n] >= m.cursor.Floor {
			closed[n] = 0
		}
	}
	var doubt quorum.Set // the nodes that have listed something earlier which still waits
	m.pending = slices.DeleteFunc(m.pending, func(l *Listed) bool {
		var past quorum.Set
		for n := range quorums.All().Nodes() {
			if closed[n] > l.Time {
				past |= quorum.Only(n)
			}
		}
		next, waited, vouched := m.cursor.next(l.Parcel, l.stream), m.ticks-l.heard, quorums.HasHonest(l.Witnesses)
		switch {
		case next == 0, !vouched && quorums.IsQuorum(past&^l.Witnesses):
		case waited < orderGrace && (!vouched || !quorums.IsQuorum((l.Witnesses|past)&^doubt)):
			doubt |= l.Witnesses
			return false
		case !vouched, next < l.First && l.After >= m.cursor.Floor && waited < holeGrace:
			return false
		default:
			steps = append(steps, Step{Listed: l, Next: next})
			m.cursor.Pass(l.stream, l.Last(), l.Time)
		}
		for n := range l.Witnesses.Nodes() {
			m.owed[n]--
		}
		return true
	})
	floor := quorum.Reached(quorums, closed[:])
	if len(m.pending) > 0 {
		floor = min(floor, m.pending[0].Time)
	}
	m.cursor.Raise(floor)
	return steps
}
