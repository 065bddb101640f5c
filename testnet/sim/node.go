package sim

import (
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/protocols/access"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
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
	*process        // nil while it is down
}

// process is one incarnation.
type process struct {
	writer     *journal.Writer
	cores      []*access.Core // one, unless a liar keeps one for each client
	coreOf     map[journal.Session]*access.Core
	conns      map[journal.Session]*conn
	committing bool
	tickAt     time.Duration
}

func newNode(w *world, id quorum.Node) *node {
	return &node{w: w, id: id, name: fmt.Sprint("n", id+1), disk: newDisk()}
}

func (n *node) now() vclock.Instant { return n.clock.at(n.w.now) }

func (n *node) newCore(d *disk) (*access.Core, time.Duration) {
	w := n.w
	config := access.Config{Roster: w.Roster, Checker: w.checker, Share: w.Shares[n.id], Disk: d, Rand: rand.Reader, Tamper: n.observe}
	return access.Start(config, n.now(), fmt.Sprint(n.boots), d.stored())
}

func (n *node) start() {
	if n.process != nil {
		return
	}
	w := n.w
	core, quiet := n.newCore(n.disk)
	if quiet > 0 {
		w.counts["lossy restart"]++
		w.log("%s starts, and is quiet for %v", n.name, quiet.Round(time.Millisecond))
	} else if w.now > 0 {
		w.log("%s starts", n.name)
	}
	n.process = &process{
		writer: journal.NewWriter(w.Roster.Notary(), w.Nodes[n.id], n.id, w.rng.Uint64()),
		cores:  []*access.Core{core}, coreOf: map[journal.Session]*access.Core{}, conns: map[journal.Session]*conn{},
	}
	n.write(core, true)
	n.disk.synced = len(n.disk.writes)
	n.input(func() {})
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
	n.disk.keep(kept)
	n.process, n.frozen = nil, gate{}
	for _, c := range w.clients {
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

func (n *node) receive(c *conn, frame *wire.ClientFrame) {
	if n.process == nil || n.conns[c.client.Session] != c {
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

// gossip tells every node of the counters in the others' last batches, again and again.
func (w *world) gossip() {
	clocks := make(vclock.Vector, len(w.nodes))
	for _, n := range w.nodes {
		if n.process != nil && !w.chance(w.network.loss) {
			clocks.Observe(n.id, n.counter)
		}
	}
	for _, n := range w.nodes {
		if n.process != nil && n.counter < clocks.Rank(w.quorums) {
			n.later(w.network.delay(), func() { n.input(func() { n.cores[0].Observe(n.now(), clocks.Rank(w.quorums)) }) })
		}
	}
	w.after(500*time.Millisecond, w.gossip)
}
