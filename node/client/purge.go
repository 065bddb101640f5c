package client

import (
	"context"
	"maps"
	"slices"

	"github.com/quorate/quorate/protocols/caller"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/wire"
)

// ErrPurged reports a version whose content was destroyed. Such an error is also [ErrNotFound].
var ErrPurged = caller.ErrPurged

// Purged says what a purge has destroyed.
type Purged struct {
	Name string `json:"name"`
	// Before is the version below which no content is left.
	Before uint64 `json:"before"`
	// Unconfirmed names the nodes that have not said that they erased it. They do so
	// by themselves, once they hear from the others.
	Unconfirmed []string `json:"unconfirmed"`
}

// Purge deletes an object and destroys the content of all its versions, for good. Their
// records stay. It takes the write right and the exclusive lock, and returns once a quorum,
// and every other node that answers, has erased the bodies and capsules from its disk.
func (c *Client) Purge(ctx context.Context, name string) (Purged, error) {
	return c.purge(ctx, name, 0)
}

// PurgeBefore is [Client.Purge] for the versions below a number. It deletes nothing, and
// refuses a number that would take the content of the latest version.
func (c *Client) PurgeBefore(ctx context.Context, name string, version uint64) (Purged, error) {
	if version == 0 {
		return Purged{}, fault.New(ErrInvalid, "versions count from 1")
	}
	return c.purge(ctx, name, version)
}

func (c *Client) purge(ctx context.Context, name string, before uint64) (Purged, error) {
	return c.run(ctx, name, 0, func(p *port, name string) (Purged, error) {
		done, err := c.on(name).Purge(p, name, before)
		return Purged{name, done.Before, append([]string{}, c.roster.Load().NodeNames(done.Unconfirmed)...)}, err
	})
}

// Retention is a rule by which the nodes purge old versions.
type Retention struct {
	Scope string `json:"scope"`
	// Keep is how many of each object's latest versions keep their content. A deletion counts.
	Keep uint64 `json:"keep"`
}

// SetRetention sets the rule for a scope or, if it keeps zero, removes it. It takes an admin.
func (c *Client) SetRetention(ctx context.Context, rule Retention) error {
	scope, err := names.CleanScope(rule.Scope)
	if err != nil {
		return err
	}
	return c.amend(ctx, &wire.Change{Kind: &wire.Change_Retain{Retain: &wire.Retention{Scope: scope, Keep: rule.Keep}}}, nil)
}

// Retention lists the rules by scope. The narrowest that covers a name applies to it.
func (c *Client) Retention(ctx context.Context) (rules []Retention, err error) {
	r, err := c.asUser(ctx)
	if err != nil {
		return nil, err
	}
	for _, scope := range slices.Sorted(maps.Keys(r.Retention())) {
		rules = append(rules, Retention{scope, r.Retention()[scope]})
	}
	return rules, nil
}
