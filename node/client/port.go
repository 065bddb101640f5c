package client

import (
	"context"
	"sync"
	"time"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/protocols/caller"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/vclock"
	"github.com/quorate/quorate/protocols/wire"
)

// maxUnheard is how many of one node's replies an operation may have waiting. Only
// a liar gets near it.
const maxUnheard = 200

// router takes replies to the operations that wait for them.
type router struct {
	open sync.WaitGroup // the ports; added to under mu

	mu      sync.Mutex
	ports   map[*port]struct{}
	routes  map[uint64]*port
	lastID  uint64
	drained bool
}

// port is the [caller.Port] of one operation or hold.
type port struct {
	client *Client
	ctx    context.Context
	wake   wake.Bell
	timer  *time.Timer
	// look, if set, runs whenever the port is about to wait.
	look func()
	// leave gives up the operation's room. One that waits for a holder takes up none.
	leave func()
	mine  []caller.Event // taken from events, and not yet returned

	// The router's mutex guards these.
	ids     []uint64
	events  []caller.Event
	unheard [quorum.MaxNodes]uint8
}

func (c *Client) newPort(ctx context.Context) (*port, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	r := &c.router
	p := &port{client: c, ctx: ctx, wake: wake.New(), leave: func() {}}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.drained {
		return nil, ErrClosed
	}
	r.ports[p] = struct{}{}
	r.open.Add(1)
	return p, nil
}

// admit is [Client.newPort] for an operation that sends that many bytes, once there is room for it.
func (c *Client) admit(ctx context.Context, bytes int) (*port, error) {
	leave, err := c.operations.enter(ctx, bytes)
	if err != nil {
		return nil, err
	}
	p, err := c.newPort(ctx)
	if err != nil {
		leave()
		return nil, err
	}
	p.leave = leave
	return p, nil
}

// forget stops the replies to all ids but one.
func (p *port) forget(except uint64) {
	r := &p.client.router
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range p.ids {
		if id != except {
			delete(r.routes, id)
		}
	}
	if p.ids = p.ids[:0]; except != 0 {
		p.ids = append(p.ids, except)
	} else {
		delete(r.ports, p)
	}
}

func (p *port) close() {
	p.leave()
	p.forget(0)
	if p.timer != nil {
		p.timer.Stop()
	}
	p.client.router.open.Done()
}

// drain admits no more ports, and waits for those that are open.
func (r *router) drain() {
	r.mu.Lock()
	r.drained = true
	r.mu.Unlock()
	r.broadcast(0)
	r.open.Wait()
}

// broadcast tells every operation that a link has changed.
func (r *router) broadcast(reconnected quorum.Set) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for p := range r.ports {
		if last := len(p.events) - 1; last >= 0 && p.events[last].Reply == nil {
			p.events[last].Reconnected |= reconnected
		} else {
			p.events = append(p.events, caller.Event{Reconnected: reconnected})
		}
		p.wake.Ring()
	}
}

// route hands on the replies of one frame.
func (c *Client) route(events []caller.Event) {
	r := &c.router
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range events {
		p := r.routes[e.Reply.Id]
		switch {
		case p != nil && p.unheard[e.Node] < maxUnheard:
			p.events = append(p.events, e)
			p.unheard[e.Node]++
			p.wake.Ring()
		case p == nil:
			c.outbox.add(caller.Stray(e)...)
		}
	}
}

func (p *port) Now() vclock.Instant { return clock.Now() }

func (p *port) Roster() *roster.Roster { return p.client.roster.Load() }

func (p *port) NewID() uint64 {
	r := &p.client.router
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastID++
	r.routes[r.lastID], p.ids = p, append(p.ids, r.lastID)
	return r.lastID
}

func (p *port) Send(messages ...journal.Outgoing) { p.client.outbox.add(messages...) }

func (p *port) Next(deadline time.Duration) (caller.Event, error) {
	if p.look != nil {
		p.look()
	}
	for {
		if err := p.ctx.Err(); err != nil {
			return caller.Event{}, err
		} else if p.client.closing.Err() != nil {
			return caller.Event{}, ErrClosed
		}
		if len(p.mine) == 0 {
			p.client.router.mu.Lock()
			p.mine, p.events, p.unheard = p.events, nil, [quorum.MaxNodes]uint8{}
			p.client.router.mu.Unlock()
		}
		if len(p.mine) > 0 {
			e := p.mine[0]
			p.mine = p.mine[1:]
			return e, nil
		}
		// Timers stop in a suspend, so look at the clock a few times a second.
		wait := min(deadline-clock.Now().Mono, 250*time.Millisecond)
		if wait <= 0 {
			return caller.Event{}, nil
		}
		if p.timer == nil {
			p.timer = time.NewTimer(wait)
		} else {
			p.timer.Reset(wait)
		}
		select {
		case <-p.wake:
		case <-p.timer.C:
		case <-p.ctx.Done():
		}
	}
}

func (p *port) Room(bytes int) (leave func(), err error) { return p.client.bodies.enter(p.ctx, bytes) }

func (p *port) Waiting(name, user string) {
	p.leave()
	if notify := p.client.options.OnWait; notify != nil {
		notify(name, user)
	}
}

func (p *port) Warn(n quorum.Node, what string, proof *wire.Verdict) {
	if proof == nil {
		p.client.options.warn("node %s %s, and was bypassed; tell the swarm's admin", p.Roster().Members()[n].Name, what)
	} else if p.client.accuse(n, proof) {
		p.client.options.warn("node %s %s, and was bypassed; the other nodes get the proof, so see `quorate audit verdicts`", p.Roster().Members()[n].Name, what)
	}
}
