// Package sim runs the production cores, the client's and the node's, in a world
// that one seed decides: its network, clocks, crashes, lies and changes of members. It
// checks exclusion, fences, leases and linearizability throughout, then heals everything
// but the liars and checks progress.
//
// Signatures are a cheap stand-in. Encryption is real, so its bytes differ from run
// to run, and nothing that a core decides depends on them.
package sim

import (
	"bytes"
	"container/heap"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/vclock"
	"github.com/quorate/quorate/protocols/wire"
)

// Counts says how often each rare path was reached.
type Counts map[string]int

// Violation is a guarantee that did not hold.
type Violation struct {
	Guarantee string // such as "G1"
	Text      string
}

func (v *Violation) Error() string { return v.Guarantee + ": " + v.Text }

// ChangeEvery says which seeds change the members: its multiples.
const ChangeEvery = 4

// Run plays one seed, and adds to counts. If trace is not nil, it receives all that
// happens. The error is a [*Violation].
func Run(seed uint64, counts Counts, trace io.Writer) error {
	rng := rand.New(rand.NewPCG(seed, 0))
	w := newWorld(pick(rng, 3, 4, 4, 4, 5, 7), rng, counts, trace)
	defer w.close()
	w.changing = seed%ChangeEvery == 0
	w.play()
	if w.violation != nil {
		return w.violation
	}
	return nil
}

var users = []string{"alice", "bob", "carol", "dave", "erin", "frank", visitor}

const admin = "admin"

// onlooker may read and lock, and not write. Nodes check its settling more strictly.
const onlooker = "carol"

// The visitor's ticket ends one second into a run, by clocks that disagree.
const visitor, year2027 = "grace", 1798761600e6

// hashed stands in for signatures. It binds key and message, and no liar here forges.
type hashed struct{}

func (hashed) sum(key receipt.PublicKey, message []byte) []byte {
	h := sha256.New()
	h.Write(key[:])
	h.Write(message)
	return h.Sum(nil)
}

func (s hashed) Sign(key receipt.Key, message []byte) []byte { return s.sum(key.Public(), message) }

func (s hashed) Verify(key receipt.PublicKey, message, signature []byte) bool {
	return bytes.Equal(s.sum(key, message), signature)
}

type swarm struct {
	*rostertest.Swarm
	keys map[string]receipt.Key
}

var swarms sync.Map // from the number of nodes to a swarm, which never changes

var keys sync.Map // from a node's name to its key, which is slow to derive

func keyOf(name string) receipt.Key {
	key, ok := keys.Load(name)
	if !ok {
		key = rostertest.Key(name)
		keys.Store(name, key)
	}
	return key.(receipt.Key)
}

func swarmOf(nodes int) swarm {
	if s, ok := swarms.Load(nodes); ok {
		return s.(swarm)
	}
	s := swarm{rostertest.New(hashed{}, nodes), map[string]receipt.Key{}}
	s.keys[admin] = s.Admin
	for _, name := range users {
		rights := roster.AllRights
		if name == onlooker {
			rights &^= roster.Write
		}
		s.keys[name] = s.AddUser(name, rights, "*")
	}
	s.Change(&wire.Change{Kind: &wire.Change_Grant{Grant: &wire.Ticket{User: visitor, Rights: uint32(roster.AllRights), Scope: "*", Until: year2027 + 1e6}}})
	swarms.Store(nodes, s)
	return s
}

// world is one run. Everything in it happens on one thread of control.
type world struct {
	swarm   // its roster is the latest that was ordered, which nodes and clients may lack
	rng     *rand.Rand
	checker *journal.Checker // the court's
	counts  Counts
	trace   io.Writer
	terse   bool // the trace leaves messages out

	now      time.Duration // true time, which no core sees
	agenda   agenda
	events   uint64
	nodes    []*node
	clients  []*client
	network  network
	ambushes []ambush
	tasks    []*task
	plot     *plot // nil if nobody lies
	changes
	judge
	court

	violation *Violation // the first
}

func newWorld(nodes int, rng *rand.Rand, counts Counts, trace io.Writer) *world {
	s := swarmOf(nodes)
	s.Swarm = new(*s.Swarm)
	w := &world{swarm: s, rng: rng, checker: journal.NewChecker(s.Roster), counts: counts, trace: trace}
	w.network.delay = func() time.Duration { return time.Millisecond }
	w.init()
	for _, share := range s.Shares {
		n := w.addNode()
		n.roster, n.shares = s.Roster, []*threshold.KeyShare{share}
	}
	return w
}

func (w *world) close() {
	w.trace = nil
	for _, c := range w.clients {
		c.dead = true
		c.stop()
	}
	for _, t := range w.tasks {
		t.end()
	}
}

func (w *world) log(format string, args ...any) {
	if w.trace != nil {
		_, _ = fmt.Fprintf(w.trace, "%8.1f  %s\n", w.now.Seconds()*1000, fmt.Sprintf(format, args...))
	}
}

func (w *world) violate(guarantee, format string, args ...any) {
	if w.violation == nil {
		w.violation = &Violation{guarantee, fmt.Sprintf(format, args...)}
		w.log("VIOLATION %v", w.violation)
	}
}

type event struct {
	at    time.Duration
	order uint64
	do    func()
}

type agenda []event

func (a agenda) Len() int { return len(a) }
func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].order < a[j].order
}
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(e any)   { *a = append(*a, e.(event)) }
func (a *agenda) Pop() any {
	e := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return e
}

func (w *world) after(d time.Duration, do func()) {
	w.events++
	heap.Push(&w.agenda, event{w.now + max(d, 0), w.events, do})
}

// runUntil lets time pass until end, a violation, or done.
func (w *world) runUntil(end time.Duration, done func() bool) {
	const maxEvents = 2_000_000
	for w.violation == nil && !done() {
		if len(w.agenda) == 0 || w.agenda[0].at > end {
			w.now = max(w.now, end)
			return
		}
		e := heap.Pop(&w.agenda).(event)
		w.now = e.at
		if e.do(); w.events > maxEvents {
			w.violate("G2", "the run is busy without end")
		}
	}
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func (w *world) chance(p float64) bool { return p > 0 && w.rng.Float64() < p }

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.rng.Int64N(int64(d) + 1)) }

// clock is one machine's view of time.
type clock struct {
	boot  time.Duration // its monotonic reading at true time zero
	drift int64         // in thousandths
	wall  time.Duration // the error of its wall clock
}

func (c clock) at(now time.Duration) vclock.Instant {
	return vclock.Instant{Mono: time.Hour + c.boot + now + now*time.Duration(c.drift)/1000, Wall: year2027 + (now + c.wall).Microseconds()}
}

// until returns the true time that passes before the clock reads mono, or an hour.
func (c clock) until(now, mono time.Duration) time.Duration {
	left := min(mono-c.at(now).Mono, time.Hour)
	return left*1000/time.Duration(1000+c.drift) + time.Microsecond
}

// gate holds up a frozen process, or the traffic across a partition.
type gate struct {
	closed  bool
	backlog []func()
}

func (g *gate) pass(do func()) {
	if g.closed {
		g.backlog = append(g.backlog, do)
	} else {
		do()
	}
}

func (g *gate) open() {
	backlog := g.backlog
	g.closed, g.backlog = false, nil
	for _, do := range backlog {
		g.pass(do)
	}
}
