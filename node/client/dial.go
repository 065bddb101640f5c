package client

import (
	"context"
	"errors"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/wire"
)

// newDialer returns the dialer of a connection key, which knows of the moves that the
// user has named.
func newDialer(options Options, connection receipt.Key) (*swarm.Dialer, error) {
	dialer, err := swarm.NewDialer(connection)
	if err != nil {
		return nil, err
	}
	for _, address := range options.Peers {
		if _, err := dialer.Tell(address); err != nil {
			return nil, errors.Join(err, dialer.Close())
		}
	}
	return dialer, nil
}

// Refresh returns once a quorum has told the client of any change to the roster, and
// of any node that has moved.
func (c *Client) Refresh(ctx context.Context) error { return c.refresh(ctx) }

// learn adopts a node's news of members that have moved, and remembers it in the home.
func (c *Client) learn(locations []*wire.Signed) {
	c.extending.Lock()
	defer c.extending.Unlock()
	r := c.roster.Load()
	known := func(key receipt.PublicKey) bool {
		_, member := r.Member(key)
		return member
	}
	if c.dialer.Learn(r.Notary(), known, locations...) {
		c.moved.Store(int64(clock.Now().Mono))
		_ = c.home.SaveLocations(c.dialer.Locations()) // a home that is read-only just hears them again
	}
}
