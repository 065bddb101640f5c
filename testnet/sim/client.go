package sim

import (
	"errors"
	"iter"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/caller"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/vclock"
	"github.com/quorate/quorate/protocols/wire"
)

// client stands in for node/client. It is a coroutine that carries out commands one
// after another, and it is their [caller.Port].
type client struct {
	*caller.Caller
	w          *world
	name       string
	clock      clock
	connection receipt.PublicKey
	sender     *journal.Sender
	roster     *roster.Roster
	regrouped  time.Duration // when it last learnt of a new term
	linked     quorum.Set    // the nodes that it has a connection to, or keeps dialing
	conns      [quorum.MaxNodes]*conn
	routes     [quorum.MaxNodes]route
	frozen     gate
	dead       bool

	resume func() (struct{}, bool)
	stop   func()
	yield  func(struct{}) bool
	alarms uint64 // tells the alarm that is set from earlier ones

	commands []command
	doing    *command // nil while it is idle
	hold     *holding
	lastID   uint64
	firstID  uint64 // replies to earlier ids are strays
	events   []caller.Event
	limit    time.Duration // true time at which the command is cut short; zero for never
}

var (
	errKilled      = errors.New("killed")
	errInterrupted = errors.New("there is a command")
)

type timeout struct{}

func (timeout) Error() string { return "timed out" }
func (timeout) Timeout() bool { return true }

func (w *world) addClient(user string) *client {
	key := w.keys[user]
	c := &client{w: w, name: user, roster: w.Roster, connection: receipt.PublicKey{byte(len(w.clients))}}
	c.Caller = &caller.Caller{
		Key: key, Session: journal.SessionOf(key.Public(), c.connection),
		Checker: journal.NewChecker(w.Roster), Outlook: caller.NewOutlook(), Patience: 5 * time.Second,
	}
	c.sender = journal.NewSender(w.Roster.Notary(), key, c.connection)
	c.resume, c.stop = iter.Pull(func(yield func(struct{}) bool) {
		for c.yield = yield; !c.dead; {
			c.step()
		}
	})
	w.clients = append(w.clients, c)
	c.link()
	return c
}

func (c *client) link() {
	for n := range c.roster.Quorums().All().Nodes() {
		if !c.linked.Has(n) {
			c.linked |= quorum.Only(n)
			c.dial(c.w.nodes[n])
		}
	}
}

// learn moves to a roster, if that is a later one. It may be nil.
func (c *client) learn(r *roster.Roster) {
	if c.dead || r == nil || r.Epoch() <= c.roster.Epoch() {
		return
	}
	c.w.log("%s learns of %s", c.name, describeRoster(r))
	if r.Term() != c.roster.Term() {
		switch c.regrouped = c.w.now; {
		case c.hold != nil && c.hold.terms.Durable:
			c.w.counts["durable hold moved"]++
		case c.hold != nil:
			c.w.counts["leased hold moved"]++
		case c.w.waiterOf(c) != nil:
			c.w.counts["waiter started afresh"]++
		}
	}
	c.roster = r
	c.Checker.SetRoster(r)
	for n, conn := range c.conns {
		if conn != nil && !r.Quorums().All().Has(quorum.Node(n)) {
			conn.sever()
		}
	}
	c.link()
	c.deliver(caller.Event{})
}

func (c *client) wake() {
	if !c.dead {
		c.resume()
	}
}

func (c *client) deliver(events ...caller.Event) {
	c.events = append(c.events, events...)
	c.wake()
}

func (c *client) order(commands ...command) {
	c.commands = append(c.commands, commands...)
	c.frozen.pass(c.wake)
}

func (c *client) idle() bool { return c.dead || c.doing == nil && len(c.commands) == 0 }

func (c *client) kill() {
	if c.dead {
		return
	}
	c.w.log("%s is killed", c.name)
	c.dead = true
	c.stop()
	c.w.abandoned(c)
	for _, conn := range c.conns {
		if conn != nil {
			conn.sever()
		}
	}
}

func (c *client) receive(from *conn, frame *wire.NodeFrame) {
	if c.dead || c.conns[from.node.id] != from {
		return
	}
	events, err := c.Accept(from.node.id, frame)
	if err != nil && from.node.liar != nil {
		from.sever()
		return
	}
	must(err)
	c.w.witness(from.node, frame.Head, events)
	for _, e := range events {
		if e.Reply.Id >= c.firstID {
			c.events = append(c.events, e)
		} else {
			c.Send(caller.Stray(e)...)
		}
	}
	c.wake()
}

func (c *client) Now() vclock.Instant { return c.clock.at(c.w.now) }

func (c *client) Roster() *roster.Roster { return c.roster }

func (c *client) NewID() uint64 {
	c.lastID++
	return c.lastID
}

func (c *client) Send(messages ...journal.Outgoing) {
	if c.dead || len(messages) == 0 {
		return
	}
	for _, o := range messages {
		c.w.network.messages += o.To.Len()
		c.w.traceMessage(c, o)
		c.w.sent(c, o.Message)
		if o.Message.GetStore() != nil {
			c.w.moment("store", c)
		} else if o.Message.GetRequest().GetHeld() && c.hold != nil {
			c.w.moment("renewal", c)
		}
	}
	c.sender.Wrap(messages, func(n quorum.Node, frame *wire.ClientFrame) {
		if conn := c.conns[n]; conn != nil {
			conn.toNode(frame)
		}
	})
}

func (c *client) Next(deadline time.Duration) (caller.Event, error) {
	for w := c.w; ; {
		switch {
		case c.dead:
			return caller.Event{}, errKilled
		case c.limit != 0 && w.now >= c.limit:
			return caller.Event{}, timeout{}
		case c.doing == nil && len(c.commands) > 0:
			return caller.Event{}, errInterrupted
		case len(c.events) > 0:
			e := c.events[0]
			c.events = c.events[1:]
			return e, nil
		}
		wait := c.clock.until(w.now, deadline)
		if c.limit != 0 {
			wait = min(wait, c.limit-w.now)
		}
		// Even a deadline that has passed takes a turn, so that a busy loop shows.
		c.alarms++
		alarm := c.alarms
		w.after(wait, func() {
			c.frozen.pass(func() {
				if c.alarms == alarm {
					c.wake()
				}
			})
		})
		if c.yield(struct{}{}) && len(c.events) == 0 && c.Now().Mono >= deadline {
			return caller.Event{}, nil
		}
	}
}

func (*client) Room(int) (leave func(), err error) { return func() {}, nil }

func (c *client) Waiting(name, user string) {
	c.w.log("%s waits for %s, which %s holds", c.name, name, user)
}

func (c *client) Warn(n quorum.Node, what string, proof *wire.Verdict) {
	c.w.log("%s: %s %s", c.name, c.w.nodes[n].name, what)
	if c.w.nodes[n].liar == nil {
		c.w.violate("G9", "%s accuses the honest %s", c.name, c.w.nodes[n].name)
	}
	if proof != nil {
		c.w.try(proof)
	}
}
