package client

import (
	"context"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// Unlimited is the quota that refuses nothing.
const Unlimited = roster.Unlimited

// ParseQuota reads a size such as 10GiB or 500MB, or the word unlimited.
func ParseQuota(text string) (uint64, error) {
	if text == "unlimited" {
		return Unlimited, nil
	}
	bytes, err := humanize.ParseBytes(text)
	if err != nil || strings.Contains(text, ",") { // the library would read 1,5 as 15
		return 0, fault.New(ErrInvalid, "%q is not a size such as 500MiB or 1.5TB, nor the word unlimited", text)
	}
	return bytes, nil
}

// SetQuota limits the bytes that a user stores. An empty name sets the default for all users.
func (c *Client) SetQuota(ctx context.Context, user string, bytes uint64) error {
	return c.amend(ctx, &wire.Change{Kind: &wire.Change_SetQuota{SetQuota: &wire.Quota{User: user, Bytes: &bytes}}}, nil)
}

// ResetQuota undoes [Client.SetQuota].
func (c *Client) ResetQuota(ctx context.Context, user string) error {
	return c.amend(ctx, &wire.Change{Kind: &wire.Change_SetQuota{SetQuota: &wire.Quota{User: user}}}, nil)
}

// Quota is what a user stores and may store, in bytes.
type Quota struct {
	User   string `json:"user"`
	Stored uint64 `json:"stored"`
	// Limit is nil if there is none.
	Limit *uint64 `json:"limit"`
	// Own says that the limit is not the default.
	Own bool `json:"own"`
}

// Quotas returns the user's own quota or, for an admin, everyone's.
func (c *Client) Quotas(ctx context.Context) (list []Quota, err error) {
	if _, err := c.asUser(ctx); err != nil {
		return nil, err
	}
	answers, err := c.ping(ctx, statusGrace, anyStatus)
	if err != nil {
		return nil, err
	}
	r, self := c.roster.Load(), c.caller.Key.Public()
	stored := map[receipt.PublicKey][]uint64{} // by user, then by node
	for _, u := range r.Users() {
		if u.Key == self || r.IsAdmin(self) {
			stored[u.Key] = make([]uint64, r.Quorums().Seats())
		}
	}
	for n := range r.Quorums().All().Nodes() {
		for _, usage := range answers[n].GetUsage() {
			if key, _ := receipt.ParsePublicKey(usage.GetUser()); stored[key] != nil {
				stored[key][n] = usage.Bytes
			}
		}
	}
	for _, u := range r.Users() {
		if stored[u.Key] == nil {
			continue
		}
		limit, own := r.Quota(u.Key)
		q := Quota{User: u.Name, Stored: quorum.Vouched(r.Quorums(), stored[u.Key]), Own: own}
		if limit != Unlimited {
			q.Limit = &limit
		}
		list = append(list, q)
	}
	return list, nil
}
