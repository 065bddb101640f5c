package timing

import (
	"bytes"
	"cmp"

	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// No account begins after endOfTime (in 2255) or lasts longer than longest (35 years).
// Both are in microseconds, and keep every sum and duration from overflowing.
const (
	endOfTime = 9e15
	longest   = 1 << 50
)

// key is the same in every copy of an account, and orders accounts by time.
type key struct {
	requested int64 // by the user's wall clock, in Unix microseconds
	session   journal.Session
	id        uint64
}

func (k key) compare(o key) int {
	return cmp.Or(cmp.Compare(k.requested, o.requested), bytes.Compare(k.session[:], o.session[:]), cmp.Compare(k.id, o.id))
}

// account is what a user says of one request. Its times are microseconds after it.
type account struct {
	key
	user            string
	shared, entered bool
	returned        uint64
	served          []served
}

// served is one node's part in a request.
type served struct {
	node                      quorum.Node
	asked, answered, received uint64 // the last two may be never
	number                    uint64
}

// never is what the wire's zero becomes, since that adds one to each time.
const never = ^uint64(0)

// plausible reports whether an honest client could have sent the release. It names
// each node once, and its times are in order.
func plausible(r *wire.Release, seats int) bool {
	if r.GetRequested() <= 0 || r.Requested >= endOfTime || r.Returned > longest {
		return false
	}
	var named quorum.Set
	for _, t := range r.Timings {
		if t.GetNode() >= uint32(seats) || named.Has(quorum.Node(t.Node)) {
			return false
		}
		named |= quorum.Only(quorum.Node(t.Node))
		s := servedOf(t)
		if s.asked > r.Returned || !within(s.answered, s.asked, r.Returned) || !within(s.received, s.answered, r.Returned) {
			return false
		}
	}
	return named != 0
}

func within(time, from, to uint64) bool { return time == never || from <= time && time <= to }

func servedOf(t *wire.Timing) served {
	return served{quorum.Node(t.Node), t.Asked - 1, t.Answered - 1, t.Received - 1, t.Number}
}

// newAccount copies a plausible release, and nothing that it was padded with.
func newAccount(k key, user string, r *wire.Release) *account {
	a := &account{key: k, user: user, shared: r.Shared, entered: r.Entered, returned: r.Returned, served: make([]served, len(r.Timings))}
	for i, t := range r.Timings {
		a.served[i] = servedOf(t)
	}
	return a
}

// appendRows adds a row for each node whose lock number the user had at the end.
func (a *account) appendRows(rows []*wire.TableRow) []*wire.TableRow {
	for _, s := range a.served {
		if s.received != never {
			rows = append(rows, &wire.TableRow{
				Node: uint32(s.node), Number: s.number, User: a.user, Shared: a.shared, Entered: a.entered,
				Requested: a.requested + int64(s.asked), Received: a.requested + int64(s.received), Returned: a.requested + int64(a.returned),
			})
		}
	}
	return rows
}
