package sim

import (
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/access"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/vclock"
	"github.com/quorate/quorate/protocols/wire"
)

// node stands in for node/access: it writes, syncs and sends what its core puts out.
type node struct {
	w        *world
	id       quorum.Node
	name     string
	clock    clock
	boots    int
	disk     *disk
	frozen   gate
	counter  uint64 // in its last batch
	liar     *liar  // nil for an honest node
	key      receipt.Key
	roster   *roster.Roster        // that it has stored; nil while it is empty
	shares   []*threshold.KeyShare // those in service and those that it has consented to
	blank    bool                  // it started empty, and has not caught up since
	wiped    bool                  // it lost its disk, and has had no key share since
	gone     bool                  // it was switched off for good
	peers    gate                  // between it and the other nodes
	*process                       // nil while it is down
}

// process is one incarnation.
type process struct {
	writer     *journal.Writer
	cores      []*access.Core // one, unless a liar keeps one for each client
	coreOf     map[journal.Session]*access.Core
	conns      map[journal.Session]*conn
	committing bool
	tickAt     time.Duration
	checker    *journal.Checker
	reopen     bool     // the next batch ends the incarnation
	flushing   []func() // run once the next output is synced
	member
}

// addNode returns an empty node, for the next seat.
func (w *world) addNode() *node {
	name := fmt.Sprint("n", len(w.nodes)+1)
	n := &node{w: w, id: quorum.Node(len(w.nodes)), name: name, key: keyOf(name), disk: newDisk()}
	w.nodes = append(w.nodes, n)
	return n
}

func (n *node) now() vclock.Instant { return n.clock.at(n.w.now) }

func (n *node) newCore(d *disk) (*access.Core, time.Duration) {
	config := access.Config{Self: n.id, Roster: n.roster, Checker: n.checker, Share: n.share(), Disk: d, Rand: rand.Reader, Tamper: n.observe}
	return access.Start(config, n.now(), fmt.Sprint(n.boots), d.stored())
}

func (n *node) start() {
	if n.process != nil || n.gone {
		return
	}
	w := n.w
	if n.roster == nil {
		n.roster, n.blank = w.Roster, n.liar == nil
	}
	n.process = &process{checker: journal.NewChecker(n.roster), coreOf: map[journal.Session]*access.Core{}, conns: map[journal.Session]*conn{}}
	core, quiet := n.newCore(n.disk)
	if quiet > 0 {
		w.counts["lossy restart"]++
		w.log("%s starts, and is quiet for %v", n.name, quiet.Round(time.Millisecond))
	} else if w.now > 0 {
		w.log("%s starts", n.name)
	}
	n.writer, n.cores = n.newWriter(), []*access.Core{core}
	n.write(core, true)
	n.disk.synced = len(n.disk.writes)
	n.input(func() {})
	n.work()
}

func (n *node) newWriter() *journal.Writer {
	return journal.NewWriter(n.roster.Notary(), n.key, n.id, n.w.rng.Uint64())
}

// flush runs then once all that the node has done so far is synced.
func (n *node) flush(then func()) {
	n.flushing = append(n.flushing, then)
	n.input(func() { n.cores[0].Flush(n.now()) })
}

// crash ends the process. A power cut also takes what was not synced, and the boot.
func (n *node) crash(power bool) {
	if n.process == nil {
		return
	}
	w, kept := n.w, len(n.disk.writes)
	if power {
		safe := n.disk.safe(w.now)
		if n.boots++; w.chance(w.network.disorder) {
			safe += w.rng.IntN(kept - safe + 1)
		}
		w.log("%s loses power, and %d unsynced writes", n.name, kept-safe)
		kept, n.clock.boot = safe, -w.now
	} else {
		w.log("%s crashes", n.name)
	}
	n.halt()
	n.disk.keep(kept)
}

// halt ends the process, and its connections.
func (n *node) halt() {
	if n.process == nil {
		return
	}
	n.stopWork()
	n.process, n.frozen = nil, gate{}
	for _, c := range n.w.clients {
		if conn := c.conns[n.id]; conn != nil {
			conn.sever()
		}
	}
}

// later runs f in this very process, unless that has ended by then.
func (n *node) later(d time.Duration, f func()) {
	p := n.process
	n.w.after(d, func() {
		if n.process == p {
			n.frozen.pass(f)
		}
	})
}

func (n *node) input(f func()) {
	f()
	if !n.committing {
		n.committing = true
		n.later(n.w.network.lag(300*time.Microsecond), n.commit)
	}
}

func (n *node) receive(c *conn, taught *roster.Roster, frame *wire.ClientFrame) {
	if n.process == nil || n.conns[c.client.Session] != c {
		return
	}
	if n.learn(taught) {
		n.w.counts["node taught by a client"]++
	}
	if n.problem() != "" {
		c.dismiss()
		return
	}
	messages, err := c.receiver.Unwrap(frame)
	must(err)
	core := n.cores[0]
	if n.liar != nil {
		n.liar.hear(c.client.Session, messages)
		core = n.liar.coreFor(c.client.Session)
	}
	n.input(func() {
		core.Receive(n.now(), access.Client{Session: c.client.Session, Key: c.client.Key.Public()}, frame.Envelope, messages)
	})
	for _, in := range messages {
		n.w.arrived(n, c.client, in.Message)
	}
}

func (n *node) part(c *conn) {
	if n.conns[c.client.Session] == c {
		delete(n.conns, c.client.Session)
		n.input(func() {
			for _, core := range n.cores {
				core.Leave(n.now(), c.client.Session)
			}
		})
	}
}

func (n *node) write(core *access.Core, checkpoint bool) (deliveries []access.Delivery, durable bool) {
	out := core.Take()
	if n.liar != nil {
		n.liar.beforeSealing(&out)
	}
	n.counter = out.Clock
	sealed, deliveries := out.Seal(n.writer, n.now().Wall)
	var encoded []byte
	if checkpoint {
		encoded = wire.Encode(core.Checkpoint())
	}
	n.disk.set(func(c *content) {
		for _, s := range sealed {
			c.batches = append(c.batches, s.Batch)
		}
		if checkpoint {
			c.checkpoint, c.batches = encoded, nil
		}
		if out.Life != nil {
			c.life = out.Life
		}
		if out.Ceiling != nil {
			c.ceiling = out.Ceiling
		}
	})
	n.disk.write(n.w.now)
	for _, s := range sealed {
		n.w.ship(n, s.Batch)
	}
	return deliveries, out.Durable
}

func (n *node) commit() {
	w := n.w
	var deliveries []access.Delivery
	durable, due := false, time.Duration(1<<62)
	for _, core := range n.cores {
		if n.now().Mono >= core.Due() {
			n.tick(core)
		}
		if due = min(due, core.Due()); !core.Pending().Empty() {
			more, sync := n.write(core, w.chance(w.network.disorder/10))
			deliveries, durable = append(deliveries, more...), durable || sync
		}
	}
	if n.reopen {
		n.cores[0].Reopen()
		n.writer, n.reopen = n.newWriter(), false
		n.write(n.cores[0], true)
		durable = true
	}
	flushed := n.flushing
	n.flushing = nil
	if at := w.now + n.clock.until(w.now, due); at < n.tickAt || n.tickAt <= w.now {
		n.tickAt = at
		n.later(at-w.now, func() { n.input(func() {}) })
	}
	send := func() {
		for _, d := range deliveries {
			if c := n.conns[d.To]; c != nil {
				c.toClient(d.Frame)
			}
		}
		n.committing = false
		for _, then := range flushed {
			then()
		}
		if slices.ContainsFunc(n.cores, func(c *access.Core) bool { return !c.Pending().Empty() }) || n.tickAt <= w.now {
			n.input(func() {})
		}
	}
	if !durable {
		send()
		return
	}
	written := len(n.disk.writes)
	n.later(w.network.lag(3*time.Millisecond), func() {
		n.disk.synced = written
		send()
	})
}

func (n *node) tick(core *access.Core) {
	before := core.Checkpoint().Grants
	core.Tick(n.now())
	after := core.Checkpoint().Grants
	for _, old := range before {
		if n.liar == nil && !slices.ContainsFunc(after, func(r *wire.Reply) bool { return r.GetGrant().Serial == old.GetGrant().Serial }) {
			n.w.counts["expiry"]++
			n.w.log("%s: the lease of %s on %s has run out", n.name, old.User, old.Name)
		}
	}
}

// observe sees each reply as it is made.
func (n *node) observe(r *wire.Reply, extra *wire.Extra) {
	switch counts := n.w.counts; {
	case n.liar != nil:
		n.liar.tamper(r, extra)
	case r.GetCancel() != nil:
		counts["cancel"]++
	case r.GetGrant().GetFloor() != 0:
		counts["second fence round"]++
	case r.GetEndorsed() != nil:
		counts["settling"]++
	case r.GetGrant().GetDurable():
		counts["durable grant"]++
	}
}

// gossip tells every node of the counters in the others' last batches and of the roster, again and again.
func (w *world) gossip() {
	clocks := make(vclock.Vector, len(w.nodes))
	for _, n := range w.nodes {
		if n.process != nil && !w.chance(w.network.loss) {
			clocks.Observe(n.id, n.counter)
		}
	}
	for _, n := range w.nodes {
		if n.process == nil || n.peers.closed {
			continue
		}
		if rank := clocks.Rank(n.roster.Quorums()); n.counter < rank && n.roster.Quorums().All().Has(n.id) {
			n.later(w.network.delay(), func() { n.input(func() { n.cores[0].Observe(n.now(), rank) }) })
		}
		if n.roster != w.Roster {
			n.tell(w.Roster, w.network.lag(500*time.Millisecond))
		}
	}
	w.after(500*time.Millisecond, w.gossip)
}
