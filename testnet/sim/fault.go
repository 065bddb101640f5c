package sim

import (
	"time"

	"github.com/quorate/quorate/protocols/lock"
)

// ambush is a fault that waits for a delicate moment, which chance would rarely hit.
type ambush struct {
	moment string // entry, renewal or store
	after  int    // how many such moments to let pass
	strike func(*client)
}

func (w *world) moment(what string, c *client) {
	for i := range w.ambushes {
		if a := &w.ambushes[i]; a.moment == what {
			if a.after--; a.after == -1 {
				a.strike(c)
			}
		}
	}
}

// dieWriting lets a record that is being sent reach only some nodes.
func (w *world) dieWriting(c *client) {
	for _, n := range w.nodes {
		if conn := c.conns[n.id]; conn != nil && w.chance(0.6) {
			conn.sever()
		}
	}
	w.after(2*w.network.delay(), c.kill)
}

// dieHearingLate holds up the answers to a holder's renewal, and kills it once it has them.
func (w *world) dieHearingLate(c *client) {
	for i := range w.nodes {
		c.routes[i].back.closed = true
	}
	w.log("the answers to %s are held up", c.name)
	w.after(w.upTo(700*time.Millisecond), func() {
		for i := range w.nodes {
			c.routes[i].back.open()
		}
		c.kill()
	})
}

// strikeAt hits a client, or the nodes that it counts on, for no longer than that.
func (w *world) strikeAt(c *client, most time.Duration) {
	if most <= 0 {
		return
	}
	switch d := w.upTo(most); w.rng.IntN(6) {
	case 0:
		c.kill()
	case 1:
		w.log("%s is frozen", c.name)
		c.frozen.closed = true
		w.after(d, func() { w.thaw(c.name, &c.frozen) })
	case 2, 3:
		all := w.chance(0.5)
		for _, n := range w.nodes {
			if r := &c.routes[n.id]; all || w.chance(0.5) {
				w.log("%s is cut off from %s", c.name, n.name)
				r.out.closed, r.back.closed = true, w.chance(0.7)
				w.after(d, func() { w.mend(c, n) })
			}
		}
	case 4:
		for _, conn := range c.conns {
			if conn != nil && w.chance(0.5) {
				w.log("the connection of %s to %s breaks", c.name, conn.node.name)
				conn.sever()
			}
		}
	case 5:
		power := w.chance(0.8)
		for _, n := range w.nodes {
			if n.liar == nil && w.chance(0.7) {
				n.crash(power)
				w.after(w.upTo(min(d, 200*time.Millisecond)), n.start)
			}
		}
	}
}

// strike causes any one fault.
func (w *world) strike(most time.Duration) {
	c, n := pick(w.rng, w.clients...), pick(w.rng, w.nodes...)
	switch w.rng.IntN(8) {
	case 0:
		jump := pick(w.rng, time.Hour, -time.Hour)
		w.log("the wall clocks of %s and %s jump by %v", c.name, n.name, jump)
		c.clock.wall, n.clock.wall = c.clock.wall+jump, n.clock.wall+jump
	case 1, 2, 3:
		w.failNode(n, w.upTo(max(most, 0)))
	default:
		w.strikeAt(c, most)
	}
}

func (w *world) failNode(n *node, d time.Duration) {
	if n.liar != nil || w.chance(0.4) {
		w.log("%s is frozen", n.name)
		n.frozen.closed = true
		w.after(d, func() { w.thaw(n.name, &n.frozen) })
		return
	}
	n.crash(w.chance(0.5))
	w.after(d, n.start)
}

func (w *world) thaw(name string, frozen *gate) {
	if frozen.closed {
		w.log("%s thaws", name)
		frozen.open()
	}
}

func (w *world) mend(c *client, n *node) {
	if r := &c.routes[n.id]; r.out.closed || r.back.closed {
		w.log("%s reaches %s again", c.name, n.name)
		if conn := c.conns[n.id]; conn != nil && w.chance(w.network.disorder/2) {
			conn.sever()
		}
		r.out.open()
		r.back.open()
	}
}

// heal ends every fault but the lies.
func (w *world) heal(delay func() time.Duration) {
	if w.calmFrom == 0 {
		return
	}
	w.log("the world is healed")
	w.network.delay, w.network.loss, w.ambushes = delay, 0, nil
	// Until then a node may be quiet, or keep a grant whose release was lost. With a
	// liar that makes more than f faults.
	w.calmFrom = w.now + lock.DefaultLease + 2*time.Second
	for _, n := range w.nodes {
		n.start()
		w.thaw(n.name, &n.frozen)
		n.peers.open()
		for _, c := range w.clients {
			w.mend(c, n)
			w.thaw(c.name, &c.frozen)
		}
	}
}
