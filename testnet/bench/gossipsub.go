package main

import (
	"context"
	"time"

	pubsub "github.com/libp2p/go-libp2p-pubsub"

	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/roster"
)

// bareGossip is four hosts like the nodes', with signed GossipSub and nothing else. One
// publishes an event to a message, and its queues are long enough to lose none.
func bareGossip(ctx context.Context, _ *session, c *channel) error {
	const room = 4 * ahead
	var joined []roster.Member
	for i := range subscribers + 1 {
		key := home.NewKey()
		host, err := swarm.Listen(key, []string{"/ip4/127.0.0.1/tcp/0"})
		if err != nil {
			return err
		}
		c.closers = append(c.closers, host.Close)
		router, err := pubsub.NewGossipSub(ctx, host.Libp2p, pubsub.WithFloodPublish(true), pubsub.WithValidateQueueSize(room), pubsub.WithPeerOutboundQueueSize(room))
		if err != nil {
			return err
		}
		topic, err := router.Join("bench")
		if err != nil {
			return err
		}
		for _, m := range joined {
			if _, err := host.Connect(ctx, m); err != nil {
				return err
			}
		}
		joined = append(joined, roster.Member{Key: key.Public(), Address: host.Listening()[0]})
		if i == subscribers {
			c.send = func(ctx context.Context, body []byte) error { return topic.Publish(ctx, body) }
			for len(topic.ListPeers()) < subscribers && ctx.Err() == nil {
				time.Sleep(10 * time.Millisecond)
			}
			break
		}
		subscription, err := topic.Subscribe(pubsub.WithBufferSize(room))
		if err != nil {
			return err
		}
		c.receive[i] = func(ctx context.Context) ([]byte, error) {
			m, err := subscription.Next(ctx)
			if err != nil {
				return nil, err
			}
			return m.Data, nil
		}
	}
	return ctx.Err()
}
