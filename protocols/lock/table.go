package lock

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/vclock"
	"github.com/quorate/quorate/protocols/wire"
)

// floorBuckets is how many floors the idle names fold into. With only one, a
// client's first fence would nearly always lose to traffic on other names.
const floorBuckets = 4096

const never = time.Duration(math.MaxInt64)

// sweepEvery bounds how often all entries are searched for those that have expired.
// A grant that outlives its lease by this much does no harm.
const sweepEvery = 20 * time.Millisecond

// errTooMany reports a user over maxOpen.
var errTooMany = fmt.Errorf("the user has %d requests open at this node, which is the limit", maxOpen)

// Party says whose request this is, and what for.
type Party struct {
	ID
	Op     uint64
	Name   string
	Action wire.Action
	User   string
	Key    receipt.PublicKey
	// Inherited says that other nodes vouch for the hold, and that the key is unknown.
	Inherited bool
}

// PartyOf returns the party behind a session's message, without its key.
func PartyOf(session journal.Session, m *wire.Message, user string) *Party {
	return &Party{Session: session, Request: m.Id, Op: m.Op, Name: m.Name, Action: m.Action, User: user}
}

// Reply returns a reply to the party, with its kind still to be set.
func (p *Party) Reply() *wire.Reply {
	return &wire.Reply{Session: p.Session[:], Id: p.Request, Op: p.Op, Name: p.Name, Action: p.Action, User: p.User}
}

// Host is the node around a table. The table tells it each decision as it is
// made, and it must not call back into the table.
type Host interface {
	// Admit reports whether a waiter may still be granted. If not, the host
	// tells the client, and the table forgets the request.
	Admit(*Party) bool
	// Grant announces a grant, new or renewed; the host fills in its head.
	Grant(p *Party, g *wire.Grant, content bool)
	Wait(*Party, *wire.Wait)
	Cancel(*Party, *wire.Cancel)
	// Ended says that a party's grant is over.
	Ended(*Party, *wire.Grant)
}

// Table is the lock state of one node. Call [Table.Advance] before each input.
type Table struct {
	host Host
	now  vclock.Instant

	clock                   uint64 // never below a stamp, rank or fence given here
	writeNumber, readNumber uint64

	entries map[ID]*entry
	queues  map[string]*queue
	open    map[string]int // requests, by user
	floors  [floorBuckets]uint64

	quiet time.Duration // nothing is granted before this; zero once it has passed
	due   time.Duration // no entry expires before this
}

// NewTable returns an empty table.
func NewTable(host Host) *Table {
	return &Table{
		host: host, due: never,
		entries: map[ID]*entry{}, queues: map[string]*queue{}, open: map[string]int{},
	}
}

// Clock returns the node's logical counter.
func (t *Table) Clock() uint64 { return t.clock }

// Observe moves the counter up to a value that an honest node has reached.
func (t *Table) Observe(clock uint64) { t.clock = max(t.clock, clock) }

// knows reports whether the request is open.
func (t *Table) knows(id ID) bool { return t.entries[id] != nil }

// Quiet reports whether the node still waits out leases that it may have forgotten.
func (t *Table) Quiet() bool { return t.quiet != 0 }

// Due returns when [Table.Advance] may next have something to do.
func (t *Table) Due() time.Duration {
	if t.Quiet() {
		return min(t.quiet, t.due)
	}
	return t.due
}

// Advance sets the time, and ends the requests whose leases have run out.
func (t *Table) Advance(now vclock.Instant) {
	t.now = now
	if now.Mono < t.Due() {
		return
	}
	t.due = never
	t.drop(func(e *entry) bool {
		if e.expires > now.Mono {
			t.due = min(t.due, e.expires)
		}
		return e.expires <= now.Mono
	})
	t.due = max(t.due, now.Mono+sweepEvery)
	if t.Quiet() && now.Mono >= t.quiet {
		t.quiet = 0
		for _, e := range t.matching(func(e *entry) bool { return e.grant == nil }) {
			t.schedule(e.queue)
		}
	}
}

// Request opens, renews, ranks or narrows a request, and answers it. After an error
// nothing has changed. Proofs are not journaled, so an auditor passes nil, and the
// user's signed claim then stands.
func (t *Table) Request(p Party, r *wire.Request, proof *Proof) error {
	if err := CheckTerms(r.Groups, milliseconds(r.LeaseMs)); err != nil {
		return err
	}
	e := t.entries[p.ID]
	switch {
	case e == nil && t.open[p.User] >= maxOpen:
		return errTooMany
	case e != nil && (e.Name != p.Name || e.Action != p.Action || e.User != p.User):
		return errors.New("the request's id is in use for something else")
	case e != nil && e.forced:
		return ErrForced
	case r.Durable && (!r.Held || p.Action != wire.Action_LOCK):
		return errors.New("only a lock that was entered can be made durable")
	}
	class, err := t.classify(p, e, r, proof)
	if err != nil {
		return err
	}

	t.clock++
	if e == nil {
		e = t.create(p, t.clock)
	} else {
		e.queue.extract(e)
	}
	if e.class != class {
		e.class, e.rank = class, 0
		if class == ranked {
			e.rank = r.Rank
			t.Observe(r.Rank) // whoever asks from now on is stamped, and ranked, later
		}
	}
	// A copy, without the unknown fields that the user may have padded it with.
	e.Party, e.request = p, &wire.Request{
		Groups: r.Groups, LeaseMs: r.LeaseMs, Fence: r.Fence, Round: r.Round, Rank: r.Rank, Held: r.Held, Content: r.Content, Durable: r.Durable,
	}
	t.extend(e)
	if e.grant != nil && !e.grant.Durable && !serves(r.Groups, e.grant.Group) {
		t.end(e, false) // narrowed to another group, so the client has let this grant go
	}
	if e.grant != nil {
		t.announce(e, e.grant, true)
	}
	t.requeue(e)
	return nil
}

// classify checks the proof of whatever a request newly claims.
func (t *Table) classify(p Party, e *entry, r *wire.Request, proof *Proof) (class, error) {
	was := unranked
	if e != nil {
		was = e.class
	}
	switch {
	case was == held:
		if !r.Held || e.request.Durable && !r.Durable || r.Fence != e.request.Fence || !slices.Equal(r.Groups, e.request.Groups) {
			return 0, errors.New("a hold cannot change its group or fence, or stop being durable")
		}
	case r.Held && e != nil && e.grant.GetDurable() && r.Fence == e.grant.Fence && serves(r.Groups, e.grant.Group):
		return held, nil // it may have outlived the members whose grants proved it
	case r.Held:
		return held, proof.held(p, r)
	case was == unranked && r.Rank != 0:
		if e != nil && e.stamp <= r.Rank && r.Rank <= t.clock {
			return ranked, nil // it is behind every rank that was known here when it came, and moves no counter
		}
		return ranked, proof.ranked(p, r)
	}
	return was, nil
}

// Yield takes back a grant that the client did not enter on. The request waits on.
func (t *Table) Yield(id ID, serial uint64) {
	e := t.entries[id]
	if e == nil || e.grant == nil || e.grant.Serial != serial {
		return
	}
	if e.request == nil || e.forced || e.grant.Durable {
		t.Release(id, false)
		return
	}
	e.queue.extract(e)
	t.end(e, false)
	t.requeue(e)
}

// Release ends a request. Entered says whether its fence may have been used.
func (t *Table) Release(id ID, entered bool) {
	if e := t.entries[id]; e != nil {
		t.clock++
		t.remove(e, entered)
		t.schedule(e.queue)
	}
}

// Leave forgets the waiters of a session whose connection ended. Its grants stay,
// because the client may well be in.
// It reports whether there were any.
func (t *Table) Leave(session journal.Session) bool {
	return t.drop(func(e *entry) bool { return e.grant == nil && e.Session == session })
}

// Review asks the host about every waiter again, after a change of tickets.
func (t *Table) Review() {
	var queues []*queue
	for _, e := range t.matching(func(e *entry) bool { return e.grant == nil }) {
		if !t.host.Admit(&e.Party) {
			t.remove(e, false)
			queues = append(queues, e.queue)
		}
	}
	for _, q := range queues {
		t.schedule(q)
	}
}

// matching returns entries in an order that does not depend on map iteration.
func (t *Table) matching(match func(*entry) bool) []*entry {
	var list []*entry
	for _, e := range t.entries {
		if match(e) {
			list = append(list, e)
		}
	}
	slices.SortFunc(list, compareIDs)
	return list
}

// drop removes all the matching entries before it grants anything in their place.
func (t *Table) drop(match func(*entry) bool) bool {
	list := t.matching(match)
	for _, e := range list {
		t.remove(e, true)
	}
	for _, e := range list {
		t.schedule(e.queue)
	}
	return len(list) > 0
}

func (t *Table) bucket(name string) *uint64 {
	return &t.floors[crc32.ChecksumIEEE([]byte(name))%floorBuckets]
}

func (t *Table) create(p Party, stamp uint64) *entry {
	q := t.queues[p.Name]
	if q == nil {
		q = &queue{name: p.Name, floor: *t.bucket(p.Name)}
		t.queues[p.Name] = q
	}
	e := &entry{Party: p, queue: q, class: unranked, stamp: stamp, rank: stamp, arrived: t.now.Wall / 1000}
	t.entries[p.ID] = e
	t.open[p.User]++
	return e
}

func (t *Table) remove(e *entry, entered bool) {
	e.queue.extract(e)
	if e.grant != nil {
		t.end(e, entered)
	}
	delete(t.entries, e.ID)
	if t.open[e.User]--; t.open[e.User] == 0 {
		delete(t.open, e.User)
	}
}

func (t *Table) extend(e *entry) {
	e.expires = max(e.expires, t.now.Mono+milliseconds(e.request.LeaseMs))
	t.due = min(t.due, e.expires)
}
