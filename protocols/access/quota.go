package access

import (
	"github.com/quorate/quorate/crypto/receipt"
)

// overQuota is the refusal of a version for which its author has no room.
type overQuota struct{ error }

func (c *Core) stored(user receipt.PublicKey) uint64 {
	if c.Stored == nil {
		return 0
	}
	return c.Stored(user)
}

// checkQuota is only for a version that its author proposes. One that is being settled,
// repaired or copied may be on a quorum already, so it is counted but never refused.
func (c *Core) checkQuota(name string, v version) error {
	author := v.record.AuthorKey()
	err := c.Roster.CheckQuota(author, c.stored(author), v.record.Charge())
	if err == nil || c.Disk.Copy(name, v.mark) != nil {
		return nil
	}
	return overQuota{err}
}
