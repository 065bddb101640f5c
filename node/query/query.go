// Package query answers questions about who did what, from an owner's audit log.
package query

import (
	"slices"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/owner"
	"github.com/quorate/quorate/protocols/audit"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/wire"
)

// linesAtATime of the largest lines fit in a frame.
const linesAtATime = 500

// Answer streams the lines that a query asks for.
func Answer(o *owner.Owner, q *owner.Inquiry) error {
	var query wire.Query
	if err := query.UnmarshalVT(q.Body); err != nil {
		return err
	}
	search, err := audit.NewSearch(q.Roster, q.User, &query, clock.Now().Wall)
	if err != nil {
		return err
	}
	err = o.Scan(1, q.End, func(_ uint64, s *wire.Shipment) error {
		heads, err := journal.CheckShipment(q.Roster, s)
		if err != nil {
			return err
		}
		for i, head := range heads {
			search.Read(head, s.Batches[i])
		}
		return q.Working()
	})
	if err != nil {
		return err
	}
	for lines := range slices.Chunk(search.Lines(), linesAtATime) {
		if err := q.Send(&wire.Lines{Lines: lines}); err != nil {
			return err
		}
	}
	return nil
}
