package roster

import (
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/wire"
)

// Bucket is an admin's choice of where large objects go.
type Bucket struct {
	// Epoch is that of the choice. It is zero if they go to the nodes.
	Epoch Epoch
	*wire.Bucket
}

// Bucket returns the choice that is in force.
func (r *Roster) Bucket() Bucket {
	if last := len(r.buckets) - 1; last >= 0 && r.buckets[last].Url != "" {
		return r.buckets[last]
	}
	return Bucket{}
}

// Buckets returns every choice, oldest first. Do not modify it.
func (r *Roster) Buckets() []Bucket { return r.buckets }

// BucketOf returns the bucket that was chosen at an epoch, if one was.
func (r *Roster) BucketOf(epoch Epoch) (Bucket, bool) {
	if i := slices.IndexFunc(r.buckets, func(b Bucket) bool { return b.Epoch == epoch && b.Url != "" }); i >= 0 {
		return r.buckets[i], true
	}
	return Bucket{}, false
}

// MayContact reports whether one admin can have the nodes send requests to a bucket's URL.
// With several admins, they must have chosen it first.
func (r *Roster) MayContact(b *wire.Bucket) bool {
	return r.Approvals() <= 1 || slices.ContainsFunc(r.buckets, func(chosen Bucket) bool { return chosen.Url == b.GetUrl() })
}

// ParseBucket checks a bucket, and returns its URL. The error does not repeat that, since it may hold a key.
func ParseBucket(b *wire.Bucket) (*url.URL, error) {
	const maxURL, maxRegion = 512, 64
	u, err := url.Parse(b.GetUrl())
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" || len(u.Path) < 2 || u.Path != path.Clean(u.Path) ||
		strings.ContainsAny(b.Url, "@?# ") || len(b.Url) > maxURL || len(b.Region) > maxRegion {
		return nil, fault.New(fault.ErrInvalid, "a bucket's URL is https://HOST/BUCKET or https://HOST/BUCKET/PREFIX, of at most %d bytes and with no key or query in it", maxURL)
	}
	return u, nil
}

func (d *draft) setBucket(b *wire.Bucket) error {
	if b.GetUrl() != "" {
		if _, err := ParseBucket(b); err != nil {
			return err
		}
	}
	d.buckets = append(slices.Clip(d.buckets), Bucket{d.epoch, &wire.Bucket{Url: b.GetUrl(), Region: b.GetRegion()}})
	return nil
}
