// Package query answers questions about who did what, from an owner's audit log.
package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/owner"
	"github.com/quorate/quorate/protocols/audit"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// indexEvery is how long the leader lets entries pile up. A query adds the rest.
	indexEvery = 2 * time.Second
	// glance is how often a query that waits looks at its client.
	glance = 100 * time.Millisecond
)

// Service is one owner's index, and its answers.
type Service struct {
	owner    *owner.Owner
	index    index
	updating chan struct{} // holds a token while the index is updated
}

// New returns the service of an owner.
func New(o *owner.Owner) *Service {
	return &Service{owner: o, index: index{o.Store, ownerLog{o}}, updating: make(chan struct{}, 1)}
}

// Run keeps the leader's index up with the log, until ctx ends. The other owners
// spare requests that work, and do it when they are asked.
func (s *Service) Run(ctx context.Context) {
	for failing := false; ; {
		if !wake.Sleep(ctx, indexEvery) {
			return
		}
		var last uint64
		if s.owner.Leads() {
			last, _ = s.owner.Applied()
		}
		err := s.update(last, ctx.Err)
		if err != nil && !failing && ctx.Err() == nil {
			s.owner.Log.Warn("the audit log is not being indexed", "error", err)
		}
		failing = err != nil
	}
}

// update brings the index up to an entry. It calls tick meanwhile, and fails if that does.
func (s *Service) update(last uint64, tick func() error) error {
	for {
		select {
		case s.updating <- struct{}{}:
			defer func() { <-s.updating }()
			return s.index.update(last, tick)
		case <-time.After(glance):
			if err := tick(); err != nil {
				return err
			}
		}
	}
}

// updateFor is update for a client. That may have stopped reading, so the waiting for
// it is kept apart from the update, which others need.
func (s *Service) updateFor(ctx context.Context, last uint64, tick func() error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- s.update(last, ctx.Err) }()
	for {
		select {
		case err := <-result:
			return err
		case <-time.After(glance):
			if err := tick(); err != nil {
				cancel()
				return cmp.Or(err, <-result)
			}
		}
	}
}

// ownerLog is the [source] that an owner keeps.
type ownerLog struct{ *owner.Owner }

func (l ownerLog) entries(first, last uint64, visit func(uint64, []*wire.Row) error) error {
	return l.Scan(first, last, func(index uint64, s *wire.Shipment) error {
		heads, err := journal.CheckShipment(l.Keeper.Roster(), s)
		if err != nil {
			return fmt.Errorf("entry %d of its audit log is damaged: %w", index, err)
		}
		return visit(index, audit.Digest(index, heads, s))
	})
}

var errFound = errors.New("found")

func (l ownerLog) oldest(first, last uint64) (uint64, error) {
	// After a restart the index can be ahead of what Raft has applied again.
	if applied, _ := l.Applied(); applied < last {
		last = max(applied, first-1)
	}
	oldest := last + 1
	err := l.Scan(first, last, func(index uint64, _ *wire.Shipment) error {
		oldest = index
		return errFound
	})
	if errors.Is(err, errFound) {
		err = nil
	}
	return oldest, err
}
