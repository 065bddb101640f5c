package caller

import (
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/quorum"
)

// usage is, by node, how many bytes the user stores, as the last grant had it.
type usage [quorum.MaxNodes]uint64

// with returns what it will be once a version is stored.
func (u usage) with(record history.Record) usage {
	for n := range u {
		u[n] += record.Charge()
	}
	return u
}

// checkQuota refuses a version of that size if an honest node's grant shows no room for
// it. The nodes check too, but once a record is signed, a single node that keeps it
// could make it take effect. Only here is it sure that nothing was written.
func (h *Hold) checkQuota(size uint64) error {
	c := h.call
	stored := quorum.Vouched(c.quorums, h.usage[:c.quorums.Seats()])
	if err := c.port.Roster().CheckQuota(c.Key.Public(), stored, history.Charge(c.name, size)); err != nil {
		return fault.New(fault.ErrInvalid, "%q was not written, being %w", c.name, err)
	}
	return nil
}
