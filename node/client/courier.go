package client

import (
	"context"
	"errors"
	"math/rand/v2"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// Gossip gets this many ticks to bring a parcel to a quorum. If it fails, it is passed
// over for so many.
const gossipPatience, gossipPause = 4, 50

// courier takes a publisher's parcels to the nodes. It hands each to one node, which
// gossips it, and hears from all of them. Where that falls short it sends it itself.
type courier struct {
	*streams
	publisher *Publisher
	out       [quorum.MaxNodes]*swarm.Queue
	gateway   quorum.Node
	stalled   int // ticks since a parcel landed, while some were on their way
	direct    int // ticks until gossip is used again
	notices   *simplelru.LRU[Delivery, quorum.Set]
}

func newCourier(p *Publisher, s *streams) *courier {
	notices, err := simplelru.NewLRU[Delivery, quorum.Set](4096, nil)
	if err != nil {
		panic(err) // only for a size below one
	}
	return &courier{streams: s, publisher: p, notices: notices, gateway: quorum.Node(rand.IntN(s.Roster().Quorums().Seats()))}
}

// connect returns once a quorum is ready for the publisher's parcels.
func (c *courier) connect(ctx context.Context) error {
	for c.regroup(); !c.quorums.IsQuorum(c.up); c.regroup() {
		var err error
		select {
		case n := <-c.news:
			err = c.hear(n, nil)
		case <-c.ticker.C:
			err = c.tick(c.up)
		case <-c.client.closing.Done():
			err = ErrClosed
		case <-ctx.Done():
			if err = ctx.Err(); errors.Is(err, context.DeadlineExceeded) {
				err = c.noQuorum(c.up, err)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *courier) run(ctx context.Context) (err error) {
	for err == nil {
		// A frame's epoch was learnt before it was posted, so its acknowledgements are
		// counted by the members of that epoch or a later one.
		regrouped := c.regroup()
		flying, landed := c.publisher.land(c.quorums)
		if landed || len(flying) == 0 {
			c.stalled, c.missed = 0, 0
		}
		for _, f := range flying {
			if regrouped {
				f.direct = 0
			}
			c.dispatch(f)
		}
		select {
		case n := <-c.news:
			err = c.hear(n, flying)
		case <-c.ticker.C:
			if c.direct = max(c.direct-1, 0); len(flying) > 0 {
				if c.stalled++; c.stalled >= gossipPatience && c.direct == 0 {
					c.bypass()
				}
				err = c.tick(flying[0].acks)
			}
		case <-c.publisher.wake:
		case <-ctx.Done():
			err = ErrClosed
		}
	}
	return err
}

// bypass does without gossip for a while, and then tries another node's.
func (c *courier) bypass() { c.direct, c.gateway = gossipPause, (c.gateway+1)%quorum.MaxNodes }

func (c *courier) dispatch(f *flight) {
	to, spread := c.up&^f.acks&^f.direct, c.direct == 0
	if spread && f.begun || to == 0 {
		return
	}
	if spread {
		for c.gateway = range to.From(c.gateway) {
			break
		}
		to = quorum.Only(c.gateway)
	}
	frame := swarm.Frame(&wire.Consignment{Parcel: f.Wire(), Spread: spread})
	for n := range to.Nodes() {
		c.out[n].Push(frame)
	}
	f.begun, f.direct = true, f.direct|to
}

func (c *courier) hear(n news, flying []*flight) error {
	node := quorum.Only(n.node)
	if n.err != nil {
		for _, f := range flying {
			f.direct &^= node
		}
		if n.node == c.gateway && len(flying) > 0 {
			c.bypass()
		}
		return c.note(n)
	}
	defer n.resume.Ring()
	c.out[n.node] = n.out
	for _, place := range n.frame.Retained {
		for _, f := range flying {
			if string(f.Place) == string(place) {
				f.acks |= node
				c.served(n.node)
			}
		}
	}
	for _, d := range n.frame.Deliveries {
		c.notice(node, Delivery{printable(d.User), d.First, d.Last, d.Count})
	}
	return c.note(n)
}

// notice passes on a delivery, once, when an honest node must have told of it.
func (c *courier) notice(from quorum.Set, d Delivery) {
	if to := c.publisher.options.To; to != "" && d.User != to {
		return
	}
	before, _ := c.notices.Get(d)
	c.notices.Add(d, before|from)
	if notify := c.publisher.options.OnDelivery; notify != nil && !c.quorums.HasHonest(before) && c.quorums.HasHonest(before|from) {
		notify(d)
	}
}
