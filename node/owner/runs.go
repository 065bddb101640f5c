package owner

import (
	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/protocols/attest"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// record puts a user's report of a run in the log.
func (o *Owner) record(report *wire.Signed) error {
	if !o.Leads() {
		return errNotLeader
	}
	user, tally, err := attest.OpenReport(o.Keeper.Roster(), report)
	if err != nil {
		return err
	}
	if !user.May(roster.Run, tally.Name, clock.Now().Wall) {
		return user.Denial(roster.Run, tally.Name)
	}
	_, err = o.propose(&wire.Entry{Run: report})
	return err
}

// Tallies answers with the attestation graph of each function that the user may audit.
func (o *Owner) Tallies(q *Inquiry) error {
	o.state.mu.Lock()
	tallies := o.state.ledger.Tallies(q.Roster)
	o.state.mu.Unlock()
	for _, t := range tallies {
		if q.User.May(roster.Audit, t.Name, clock.Now().Wall) {
			if err := q.Send(t); err != nil {
				return err
			}
		}
	}
	return nil
}
