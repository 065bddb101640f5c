package store

import (
	"errors"
	"time"

	"github.com/dgraph-io/badger/v4"
)

const (
	collectEvery = time.Minute
	// A value log is rewritten once this much of it is garbage. The ratio is
	// high because syncs wait while the rest is copied.
	garbageRatio = 0.75
)

// collectPeriodically reclaims space in the value log until Close.
func (s *Store) collectPeriodically() {
	ticker := time.NewTicker(collectEvery)
	defer ticker.Stop()
	for {
		select {
		case <-s.closing:
			return
		case <-ticker.C:
		}
		for more := true; more && !s.closed(); {
			var err error
			if more, err = s.collect(); err != nil {
				s.log.Warn("cannot reclaim space in the value log", "error", err)
			}
		}
	}
}

// collect rewrites at most one file of the value log, and reports whether it did.
//
// Badger moves the live values and removes the file without syncing, so a power
// cut would lose values that had been durable. An open iterator defers the
// removal until the copies are flushed. Other flushes wait, lest they make a
// key's new pointer durable before the copy that it points to.
func (s *Store) collect() (bool, error) {
	// It may use the reserve, but not a disk that has lost even that.
	if free, err := s.space.free(); err != nil || free < maxValueSize {
		return false, err
	}
	txn := s.db.NewTransaction(false)
	defer txn.Discard()
	pin := txn.NewIterator(badger.IteratorOptions{Prefix: formatKey})
	defer pin.Close()

	var err error
	if syncErr := s.syncs.syncAfter(func() {
		if err = s.db.RunValueLogGC(garbageRatio); !errors.Is(err, badger.ErrNoRewrite) {
			s.files.manifest = nil
		}
	}); syncErr != nil {
		return false, syncErr
	}
	if errors.Is(err, badger.ErrNoRewrite) {
		return false, nil
	}
	return err == nil, err
}
