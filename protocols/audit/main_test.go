package audit_test

import (
	"bytes"
	"errors"
	"math"
	"slices"

	"github.com/quorate/quorate/protocols/audit"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

type memorySorter struct {
	items  [][]byte
	sorted bool
}

func (s *memorySorter) Add(item []byte) error {
	s.items = append(s.items, item)
	return nil
}

func (s *memorySorter) Next() (item []byte, err error) {
	if !s.sorted {
		s.sorted = true
		slices.SortFunc(s.items, bytes.Compare)
	}
	if len(s.items) > 0 {
		item, s.items = s.items[0], s.items[1:]
	}
	return item, nil
}

// digest returns the rows of an entry of one batch.
func digest(index uint64, head *wire.Head, replies ...*wire.Reply) []*wire.Row {
	batch := new(wire.Batch)
	for _, r := range replies {
		batch.Records = append(batch.Records, wire.Encode(&wire.Record{Kind: &wire.Record_Reply{Reply: r}}))
	}
	return audit.Digest(index, []*wire.Head{head}, &wire.Shipment{Batches: []*wire.Batch{batch}})
}

// whole is the one round that covers everything.
func whole() *wire.Bookmark {
	return &wire.Bookmark{Current: &wire.Round{Index: math.MaxUint64, Epoch: math.MaxUint64, Horizon: math.MaxUint64}}
}

var errCut = errors.New("the connection was cut")

// round returns the lines of the bookmark's round, and breaks off after limit of them.
func round(r *roster.Roster, user string, query *wire.Query, at *wire.Bookmark, rows []*wire.Row, limit int) (lines []*wire.Line, err error) {
	s, err := audit.NewSearch(audit.Reader{Roster: r, User: r.Named(user)}, query, at, func() audit.Sorter { return new(memorySorter) })
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		if err := s.Add(row); err != nil {
			return nil, err
		}
	}
	err = s.Lines(func(l *wire.Line) error {
		if lines = append(lines, l); len(lines) == limit {
			return errCut
		}
		return nil
	})
	if errors.Is(err, errCut) {
		err = nil
	}
	return lines, err
}
