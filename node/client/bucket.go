package client

import (
	"context"
	"strings"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// Bucket is a place on an S3-compatible server. The zero value stands for the nodes' own disks.
type Bucket struct {
	// URL is https://HOST/BUCKET or https://HOST/BUCKET/PREFIX.
	URL string `json:"url"`
	// Region is asked of the server if it is empty.
	Region string `json:"region"`
}

func (b Bucket) wire() *wire.Bucket {
	return &wire.Bucket{Url: strings.TrimRight(b.URL, "/"), Region: b.Region}
}

// Bucket returns where new large objects go.
func (c *Client) Bucket(ctx context.Context) (Bucket, error) {
	r, err := c.asUser(ctx)
	return Bucket{r.Bucket().GetUrl(), r.Bucket().GetRegion()}, err
}

// SetBucketKey gives the nodes the access key to a bucket, once they have seen it work. It
// takes an admin. Users need no key: their content passes through the nodes. If a
// bucket takes several admins, the nodes try nothing at its URL until it has been approved.
func (c *Client) SetBucketKey(ctx context.Context, b Bucket, id, secret string) error {
	const maxKey = 2 << 10
	key := &wire.BucketKey{Bucket: b.wire(), Id: id, Secret: secret}
	if _, err := roster.ParseBucket(key.Bucket); err != nil {
		return err
	} else if id == "" || secret == "" || len(id)+len(secret) > maxKey {
		return fault.New(ErrInvalid, "a bucket's key has an id and a secret, of at most %d bytes together", maxKey)
	}
	r, err := c.asUser(ctx)
	if err != nil {
		return err
	} else if !r.IsAdmin(c.caller.Key.Public()) {
		return fault.New(ErrDenied, "denied: only an admin can set a bucket's key; run this with an admin's home")
	}
	if !r.MayContact(key.Bucket) {
		c.options.warn("the admins have not approved that bucket, so the nodes keep the key untried; once they have, `quorate bucket key` tries it")
	}
	return c.bulks().GiveKey(ctx, key)
}

// SetBucket has new large objects go to a bucket, for which [Client.SetBucketKey] has
// returned. Those that exist stay where they are. It changes the roster, like [Client.AddUser].
func (c *Client) SetBucket(ctx context.Context, b Bucket) error {
	return c.amend(ctx, &wire.Change{Kind: &wire.Change_SetBucket{SetBucket: b.wire()}}, nil)
}
