package roster

import (
	"maps"
	"math"

	"github.com/dustin/go-humanize"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/wire"
)

// Quotas, in bytes.
const (
	// DefaultQuota holds until an admin sets another.
	DefaultQuota uint64 = 100 << 30
	// Unlimited is no quota at all.
	Unlimited uint64 = math.MaxUint64
)

// everyone stands for the users without a quota of their own. No user can have this key.
var everyone receipt.PublicKey

// Quota returns how many bytes a user's versions may count for, and whether that is the user's own limit.
func (r *Roster) Quota(user receipt.PublicKey) (bytes uint64, own bool) {
	if bytes, own = r.quotas[user]; own {
		return bytes, true
	}
	if bytes, set := r.quotas[everyone]; set {
		return bytes, false
	}
	return DefaultQuota, false
}

// CheckQuota fails if a user who stores that much may not add more.
func (r *Roster) CheckQuota(user receipt.PublicKey, stored, more uint64) error {
	quota, _ := r.Quota(user)
	if more == 0 || stored <= quota && more <= quota-stored {
		return nil
	}
	name := r.NameOf(user)
	return fault.New(fault.ErrInvalid, "over the quota: %s stores %s of %s, and this takes %s more; an admin can raise it with `quorate quota set %s SIZE`",
		name, humanize.IBytes(stored), humanize.IBytes(quota), humanize.IBytes(more), name)
}

// DescribeQuota returns a quota in a form for people.
func DescribeQuota(bytes uint64) string {
	if bytes == Unlimited {
		return "unlimited"
	}
	return humanize.IBytes(bytes)
}

func (d *draft) setQuota(q *wire.Quota) error {
	key := everyone
	if q.GetUser() != "" {
		u := d.Named(q.User)
		if u == nil {
			return noSuchUser(q.User)
		}
		key = u.Key
	}
	quotas := map[receipt.PublicKey]uint64{}
	maps.Copy(quotas, d.quotas)
	if quotas[key] = q.GetBytes(); q == nil || q.Bytes == nil {
		delete(quotas, key)
	}
	d.quotas = quotas
	return nil
}
