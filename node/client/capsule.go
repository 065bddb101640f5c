package client

import (
	"context"

	"github.com/quorate/quorate/crypto/threshold"
)

// openCapsule returns the secret in a capsule of any kind that was made for a name. It
// takes the right that the capsule's label asks for, and goes on a quorum's record.
func (c *Client) openCapsule(ctx context.Context, name string, capsule *threshold.Capsule) ([]byte, error) {
	return c.run(ctx, name, 0, func(p *port, name string) ([]byte, error) { return c.caller.Open(p, name, capsule) })
}
