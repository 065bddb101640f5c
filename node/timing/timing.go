// Package timing answers questions about the users' timings, from an owner's audit log.
package timing

import (
	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/owner"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/timing"
	"github.com/quorate/quorate/protocols/wire"
)

// Answer streams the owner's table of a name, or the nodes' service levels.
func Answer(o *owner.Owner, q *owner.Inquiry) error {
	question := timing.Question{Roster: q.Roster, Reader: q.User, Wall: clock.Now().Wall, Query: new(wire.TimingQuery)}
	if err := question.Query.UnmarshalVT(q.Body); err != nil {
		return err
	}
	scan := func(first, last uint64, visit func(*wire.Batch)) error {
		return o.Scan(first, last, func(_ uint64, s *wire.Shipment) error {
			// A damaged log must be an error, and not a shorter answer.
			if _, err := journal.CheckShipment(q.Roster, s); err != nil {
				return err
			}
			for _, batch := range s.Batches {
				visit(batch)
			}
			return q.Working()
		})
	}
	return question.Answer(timing.Log{End: q.End, Scan: scan}, func(part *wire.TimingPart) error { return q.Send(part) })
}
