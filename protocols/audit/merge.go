package audit

import (
	"cmp"
	"math"

	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// merge makes one order of the journals' orders. Each node has a queue, and the
// operation that heads most of them goes next.
//
// If A ended before B began, A is ahead of B in a quorum's journals, so until A goes,
// B heads at most n-q honest queues and f lying ones, while A may head only q-f. In
// that range the journals cannot say who lies, and fences and counters decide.
type merge struct {
	roster *roster.Roster
	queues []Sorter
	heads  []*wire.Placed // nil for an empty queue
	// passed is the last place taken from each queue. An operation leaves only from a
	// head, so this alone tells which ones have left.
	passed []uint64
}

func (m *merge) quorums(p *wire.Placed) quorum.System {
	return m.roster.QuorumsAt(roster.Epoch(p.Epoch))
}

func left(p *wire.Placed, passed []uint64) bool {
	for n, last := range passed {
		if p.Places[n] != 0 && p.Places[n] <= last {
			return true
		}
	}
	return false
}

// fill brings an operation that has not left to the head of each queue.
func (m *merge) fill() error {
	for n, queue := range m.queues {
		for m.heads[n] == nil || left(m.heads[n], m.passed) {
			next, err := queue.Next()
			if err != nil {
				return err
			}
			if m.heads[n] = nil; next == nil {
				break
			}
			m.heads[n] = new(wire.Placed)
			if err := m.heads[n].UnmarshalVTUnsafe(next[placeSize:]); err != nil {
				return err
			}
		}
	}
	return nil
}

// pass takes the head of a node's queue.
func (m *merge) pass(n quorum.Node) *wire.Line {
	m.passed[n] = m.heads[n].Places[n]
	return m.heads[n].Line
}

// choose returns the node whose head goes next, and the epoch up to which the
// roster's changes go before it.
func (m *merge) choose() (node quorum.Node, epoch uint64, ok bool) {
	// A stray is known to so few nodes that a quorum can miss it. It can never collect
	// votes, so it goes once it is in the way, or is older.
	var all, strays quorum.Set
	for n, p := range m.heads {
		if p == nil {
			continue
		}
		if all |= quorum.Only(quorum.Node(n)); !m.quorums(p).Blocks(witnesses(p)) {
			strays |= quorum.Only(quorum.Node(n))
		}
	}
	node, ok = m.first(all &^ strays)
	for n := range strays.Nodes() {
		if ok && m.heads[node].Places[n] == 0 && older(m.heads[node], m.heads[n]) <= 0 {
			strays &^= quorum.Only(n)
		}
	}
	if stray, due := m.first(strays); due {
		return stray, min(m.heads[stray].Epoch, m.epoch(m.quorums(m.heads[stray]))), true
	} else if !ok {
		return 0, 0, false
	}
	return node, m.heads[node].Epoch, true
}

// first returns the node, among those, with the head that has the best claim.
func (m *merge) first(among quorum.Set) (best quorum.Node, ok bool) {
	for n := range among.Nodes() {
		if p := m.heads[n]; !ok || cmp.Or(m.votes(m.heads[best])-m.votes(p), older(p, m.heads[best])) < 0 {
			best, ok = n, true
		}
	}
	return best, ok
}

// votes counts the queues that an operation heads. Counts that a later operation can
// reach are all the same, and so are those that it can reach with the liars' help.
func (m *merge) votes(p *wire.Placed) (count int) {
	members := m.quorums(p).Old
	for n := range members.Nodes() {
		if head := m.heads[n]; head != nil && head.Places[n] == p.Places[n] {
			count++
		}
	}
	switch n, q, f := members.Len(), members.Q(), members.F(); {
	case count <= n-q:
		return 0
	case count <= n-q+f:
		return min(count, q-f)
	}
	return count
}

// epoch returns the one that a quorum of the queues have reached, so that a liar's
// stray cannot bring the roster's changes forward.
func (m *merge) epoch(quorums quorum.System) uint64 {
	epochs := make([]uint64, len(m.heads))
	for n, p := range m.heads {
		if epochs[n] = math.MaxUint64; p != nil {
			epochs[n] = p.Epoch
		}
	}
	return quorum.Reached(quorums, epochs)
}

// older compares operations that the journals leave unordered. Wall clocks speak
// only where neither fences nor counters differ.
func older(a, b *wire.Placed) int {
	fences := 0
	if a.Line.Name == b.Line.Name && a.Fence != 0 && b.Fence != 0 {
		fences = cmp.Compare(a.Fence, b.Fence)
	}
	return cmp.Or(fences, cmp.Compare(a.Clock, b.Clock), cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(a.Line.Time, b.Line.Time))
}
