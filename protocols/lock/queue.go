package lock

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/quorate/quorate/protocols/wire"
)

// class is the first thing that orders requests.
type class uint8

const (
	held     class = iota // the client has shown that it is in
	ranked                // ordered alike at every node
	unranked              // ordered by arrival here
)

// entry is a request that a node knows of.
type entry struct {
	Party
	queue   *queue
	request *wire.Request // nil if only its grant was restored after a restart
	class   class
	stamp   uint64
	rank    uint64 // the stamp, until the request is ranked
	expires time.Duration
	arrived int64 // on the wall clock, in milliseconds
	forced  bool  // its grant is not to be renewed

	grant    *wire.Grant // the last one sent; nil while waiting
	top      uint64      // the highest fence that the grant has carried
	skipped  bool        // its fence was taken on a holder's proof, below the floor
	endorsed *wire.Mark
}

func compare(a, b *entry) int {
	if c := cmp.Or(cmp.Compare(a.class, b.class), cmp.Compare(a.rank, b.rank)); c != 0 {
		return c
	}
	return compareIDs(a, b)
}

func compareIDs(a, b *entry) int {
	return cmp.Or(bytes.Compare(a.Session[:], b.Session[:]), cmp.Compare(a.Request, b.Request))
}

// outranks reports whether every node would put a before b.
func outranks(a, b *entry) bool { return a.class != unranked && compare(a, b) < 0 }

// line is a list of entries, best first. Requests mostly join at the back and
// leave from the front, and both take constant time.
type line []*entry

func (l *line) add(e *entry) {
	i, _ := slices.BinarySearchFunc(*l, e, compare)
	*l = slices.Insert(*l, i, e)
}

func (l *line) remove(e *entry) bool {
	i, found := slices.BinarySearchFunc(*l, e, compare)
	switch {
	case !found:
	case i == 0:
		(*l)[0], *l = nil, (*l)[1:]
	default:
		*l = slices.Delete(*l, i, i+1)
	}
	return found
}

// queue is the state of one name that has requests.
type queue struct {
	name    string
	floor   uint64 // no fence above it can have entered through this node
	holders line   // all of one group
	unasked line   // the holders that were not sent Cancel
	waiters line
}

// fits returns the group under which e could be granted beside the holders.
func (q *queue) fits(e *entry) (group string, ok bool) {
	if len(q.holders) > 0 {
		group = q.holders[0].grant.Group
		return group, group != "" && serves(e.request.Groups, group)
	}
	if len(e.request.Groups) > 0 {
		group = e.request.Groups[0]
	}
	return group, true
}

// insert puts e in the lines that it belongs to.
func (q *queue) insert(e *entry) {
	if e.grant == nil {
		q.waiters.add(e)
		return
	}
	q.holders.add(e)
	q.unasked.add(e)
}

// extract undoes insert. It must come before any change to e's order or grant.
func (q *queue) extract(e *entry) {
	if e.grant == nil {
		q.waiters.remove(e)
		return
	}
	q.holders.remove(e)
	q.unasked.remove(e)
}

// rival returns what stands in the way of a waiter, or nil if nothing does.
func (q *queue) rival(e *entry) *wire.Rival {
	first := q.waiters[0]
	in := first
	if _, ok := q.fits(e); !ok {
		in = q.holders[0]
	} else if first == e {
		return nil
	}
	return &wire.Rival{
		Session: in.Session[:], Id: in.Request, User: in.User,
		Ahead: outranks(in, e) || outranks(first, e) || in.grant.GetDurable(), Durable: in.grant.GetDurable(),
	}
}
