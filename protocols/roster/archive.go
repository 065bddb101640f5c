package roster

import (
	"github.com/quorate/quorate/protocols/fault"
)

// MayArchive reports whether one admin's order is enough for the owners to drop the audit
// log's entries before end. With several admins, they must have approved that first.
func (r *Roster) MayArchive(end int64) bool { return r.Approvals() <= 1 || end <= r.archivable }

func (d *draft) allowArchive(end int64) error {
	if end < 1 {
		return fault.New(fault.ErrInvalid, "an archive has at least one entry")
	}
	d.archivable = max(d.archivable, end)
	return nil
}

// forgetArchives is for a new log, whose entries have the old one's numbers.
func (d *draft) forgetArchives() {
	d.archivable = 0
	d.dropProposals(func(p Proposal) bool { return p.Change.GetArchive() != 0 })
}
