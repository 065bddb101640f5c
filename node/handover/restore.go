package handover

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/wire"
)

// restoringKey is in the store from when a node takes a restored roster, until all nodes have the data.
var restoringKey = []byte("Hr")

// MarkRestoring notes that the node must answer nobody until its restore has ended. It
// lasts once the store is synced.
func MarkRestoring(s *store.Store) error {
	return s.Write(store.Op{Key: restoringKey, Value: []byte{1}})
}

// Blank reports whether the node has yet to catch up after it started with nothing.
func (s *Service) Blank() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.blank
}

// Restore carries out a request that the recovery key has made.
func (s *Service) Restore(ctx context.Context, request *wire.RestoreRequest) ([]byte, error) {
	r := s.Keeper.Roster()
	if request.GetCopy().GetRoster() {
		return rosterPage(r, request.GetCopy()), nil
	}
	s.mu.Lock()
	restoring := s.restoring
	s.mu.Unlock()
	if !restoring || r.Restored().Time != request.Restore {
		return nil, errors.New("that restore is not under way here")
	}
	switch kind := request.Kind.(type) {
	case *wire.RestoreRequest_Copy:
		return s.stored(ctx, kind.Copy)
	case *wire.RestoreRequest_Loads:
		for _, l := range kind.Loads.GetLoads() {
			if err := s.load(l); err != nil {
				return nil, fmt.Errorf("%.200q: %w", l.GetName(), err)
			}
		}
		return nil, nil
	case *wire.RestoreRequest_Sync:
		err := s.Access.Flush(ctx)
		return wire.Encode(&wire.Restored{Wall: clock.Now().Wall}), err
	case *wire.RestoreRequest_Open:
		return nil, s.open(ctx, kind.Open)
	}
	return nil, errors.New("it does not know the request: upgrade it")
}

func (s *Service) load(l *wire.Load) error {
	if !names.Valid(l.GetName()) {
		return errors.New("the name is not valid")
	}
	if l.PurgedBefore > 1 {
		if err := s.Access.Purge(l.Name, &wire.Purge{Before: l.PurgedBefore}); err != nil {
			return err
		}
	}
	if l.Version == nil {
		return s.Access.Reinstate(l.Name, l.Head.Bare(), l.PurgedBefore)
	}
	record, err := history.Parse(l.Name, l.Version.Record)
	if err != nil {
		return err
	}
	return s.Access.Keep(l.Name, record, l.Version.Body)
}

func (s *Service) open(ctx context.Context, floor uint64) error {
	s.Access.Inherit(&wire.Inherited{Floor: floor})
	if err := s.Access.Flush(ctx); err != nil {
		return err
	}
	if err := cmp.Or(s.Store.Write(store.Op{Key: restoringKey, Delete: true}), s.Store.Sync()); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.restoring = false
	s.Log.Info("the restore has ended")
	return nil
}
