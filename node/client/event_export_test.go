package client

import (
	"context"
	"time"

	"github.com/quorate/quorate/protocols/wire"
)

// AgeKey does to the publisher's key what that much time would, and returns its capsule.
func (p *Publisher) AgeKey(by time.Duration) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.term.until -= by
	return string(p.term.capsule)
}

// Claim tells the nodes that the subscription took a publisher's first event.
func (s *Subscription) Claim(ctx context.Context, p *Publisher) error {
	key := p.client.caller.Key.Public()
	return s.notifier.send(ctx, &wire.Deliveries{Deliveries: []*wire.Delivery{{Publisher: key[:], Stream: p.id, First: 1, Last: 1, Count: 1}}})
}
