package sim

import (
	"time"

	"github.com/quorate/quorate/protocols/caller"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// network is how frames travel just now.
type network struct {
	delay func() time.Duration
	loss  float64 // the chance that a frame vanishes
	// disorder scales the chance of small accidents. With zero, a run draws nothing.
	disorder float64
	jitter   func(time.Duration) time.Duration // nil: a node's own work takes no time
	messages int                               // sent so far, each to one recipient
}

func (n *network) lag(most time.Duration) time.Duration {
	if n.jitter == nil {
		return 0
	}
	return n.jitter(most)
}

// route is the path between one client and one node. A partition holds its frames
// up, as TCP would.
type route struct{ out, back gate }

// conn is one connection. Frames arrive in order, or not at all.
type conn struct {
	client   *client
	node     *node
	receiver *journal.Receiver
	severed  bool
	heard    bool          // the client knows how far the node's roster goes
	outAt    time.Duration // when the last frame in each direction arrives
	backAt   time.Duration
}

func (c *conn) carry(last *time.Duration, through, process *gate, arrive func()) {
	w := c.node.w
	if w.chance(w.network.loss) {
		w.log("(that frame is lost)")
		return
	}
	*last = max(*last, w.now+w.network.delay())
	w.after(*last-w.now, func() {
		through.pass(func() {
			if !c.severed {
				process.pass(arrive)
			}
		})
	})
}

func (c *conn) toNode(frame *wire.ClientFrame) {
	var taught *roster.Roster
	if c.heard {
		taught = c.client.roster
	}
	c.carry(&c.outAt, &c.client.routes[c.node.id].out, &c.node.frozen, func() { c.node.receive(c, taught, frame) })
}

func (c *conn) toClient(frame *wire.NodeFrame) {
	w := c.node.w
	w.network.messages += len(frame.Answers)
	w.traceAnswers(c, frame)
	c.announce(func() { c.client.receive(c, frame) })
}

// announce sends the node's roster, ahead of whatever then does.
func (c *conn) announce(then func()) {
	r := c.node.shownRoster()
	c.carry(&c.backAt, &c.client.routes[c.node.id].back, &c.client.frozen, func() {
		c.heard = true
		c.client.learn(r)
		then()
	})
}

// dismiss tells the client that the node answers nobody, and hangs up.
func (c *conn) dismiss() {
	c.announce(func() {})
	c.node.part(c)
	c.node.w.after(c.backAt-c.node.w.now, c.sever)
}

// sever breaks the connection. Each end notices in its own time.
func (c *conn) sever() {
	if c.severed {
		return
	}
	c.severed = true
	w, cl := c.node.w, c.client
	if c.node.process != nil {
		c.node.later(w.network.delay(), func() { c.node.part(c) })
	}
	w.after(w.network.delay(), func() {
		cl.frozen.pass(func() {
			cl.conns[c.node.id] = nil
			cl.Outlook.SetDown(c.node.id, "connection lost")
			cl.deliver(caller.Event{})
			cl.redial(c.node)
		})
	})
}

func (c *client) redial(n *node) {
	c.w.after(20*time.Millisecond+c.w.network.lag(200*time.Millisecond), func() { c.frozen.pass(func() { c.dial(n) }) })
}

func (c *client) dial(n *node) {
	if c.dead || !c.roster.Quorums().All().Has(n.id) {
		c.linked &^= quorum.Only(n.id)
		return
	}
	if n.process == nil || n.frozen.closed || c.routes[n.id].out.closed || c.routes[n.id].back.closed {
		c.Outlook.SetDown(n.id, "no answer")
		c.redial(n)
		return
	}
	if problem := n.problem(); problem != "" {
		c.Outlook.SetDown(n.id, problem)
		c.redial(n)
		c.learn(n.roster)
		return
	}
	conn := &conn{client: c, node: n, receiver: journal.NewReceiver(c.w.Roster.Notary(), c.Key.Public(), c.connection)}
	c.conns[n.id], n.conns[c.Session] = conn, conn
	c.Outlook.SetDown(n.id, "")
	if len(n.roster.Terms()) > 1 {
		conn.announce(func() {})
	}
	c.deliver(caller.Event{Reconnected: quorum.Only(n.id)})
}
