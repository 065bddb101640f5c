package sim

import (
	"time"

	"github.com/quorate/quorate/protocols/caller"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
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
	c.carry(&c.outAt, &c.client.routes[c.node.id].out, &c.node.frozen, func() { c.node.receive(c, frame) })
}

func (c *conn) toClient(frame *wire.NodeFrame) {
	w := c.node.w
	w.network.messages += len(frame.Answers)
	w.traceAnswers(c, frame)
	c.carry(&c.backAt, &c.client.routes[c.node.id].back, &c.client.frozen, func() { c.client.receive(c, frame) })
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
	if c.dead {
		return
	}
	if n.process == nil || n.frozen.closed || c.routes[n.id].out.closed || c.routes[n.id].back.closed {
		c.Outlook.SetDown(n.id, "no answer")
		c.redial(n)
		return
	}
	conn := &conn{client: c, node: n, receiver: journal.NewReceiver(c.w.Roster.Notary(), c.Key.Public(), c.connection)}
	c.conns[n.id], n.conns[c.Session] = conn, conn
	c.Outlook.SetDown(n.id, "")
	c.deliver(caller.Event{Reconnected: quorum.Only(n.id)})
}
