package client

import "context"

// Unheld is an object each of whose operations takes a lock of its own. It reads and
// writes as a [Hold] does, so that one piece of code can serve with a hold or without.
type Unheld struct {
	Client *Client
	Name   string
}

// Get is [Client.Get] of the name.
func (u Unheld) Get(ctx context.Context, options ...ReadOption) (Object, error) {
	return u.Client.Get(ctx, u.Name, options...)
}

// Put is [Client.Put] of the name.
func (u Unheld) Put(ctx context.Context, data []byte, options ...WriteOption) (uint64, error) {
	return u.Client.Put(ctx, u.Name, data, options...)
}

// Remove is [Client.Remove] of the name.
func (u Unheld) Remove(ctx context.Context, options ...WriteOption) (uint64, error) {
	return u.Client.Remove(ctx, u.Name, options...)
}
