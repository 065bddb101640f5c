package client

import (
	"context"

	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/agefile"
	"github.com/quorate/quorate/protocols/names"
)

// AgeRecipient returns what encrypts age files, with no network, for those who may read a
// name. It stays the same when the nodes change.
func (c *Client) AgeRecipient(name string) (agefile.Recipient, error) {
	name, err := names.Clean(name)
	if err != nil {
		return agefile.Recipient{}, err
	}
	return agefile.For(c.roster.Load(), name), nil
}

// OpenAgeFile returns the key of an age file, from a quorum's shares and on their record. It
// takes the read right on the name for which the capsule was made. One for another swarm fails
// with [agefile.ErrOtherSwarm].
func (c *Client) OpenAgeFile(ctx context.Context, capsule *threshold.Capsule) ([]byte, error) {
	name, err := agefile.NameOf(c.roster.Load().Swarm(), capsule)
	if err != nil {
		return nil, err
	}
	return c.openCapsule(ctx, name, capsule)
}
