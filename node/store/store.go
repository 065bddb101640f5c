// Package store keeps a node's state on disk: keys and values in Badger, the
// Raft log among them, and in a file of their own the blobs that must be
// erasable. Badger keeps deleted values, so no secret belongs in a [Store].
package store

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"github.com/dgraph-io/badger/v4"
)

var (
	// ErrInUse reports files that are already open, here or in another process.
	ErrInUse = errors.New("in use by another process")
	// ErrNotFound reports a key that has no value.
	ErrNotFound = errors.New("not found")
	// ErrCorrupt reports data that is missing from the disk or fails its check.
	ErrCorrupt = errors.New("stored data is damaged")
	// ErrDiskFull reports a write refused for want of space. Nothing was written.
	ErrDiskFull = errors.New("disk is full")
	// errClosed reports a call made after Close.
	errClosed = errors.New("store is closed")
)

// A Store is an ordered map on disk, safe for concurrent use. Keys that start
// with 0x00, 'L' or 'S' belong to this package.
type Store struct {
	dir   *os.File // holds the lock
	db    *badger.DB
	log   *slog.Logger
	files *logFiles
	tally tally
	syncs *syncGroup
	space spaceGuard
	raft  func() (*RaftLog, error)

	mu      sync.Mutex
	closing chan struct{}  // closed by Close, under mu
	users   sync.WaitGroup // calls in progress, and the collector; added to under mu
}

// Open opens the store in dir, creating it if need be, and makes dir private to
// its owner. Everything that it finds there is durable when it returns, even
// what a killed process had not synced.
func Open(dir string, log *slog.Logger) (*Store, error) {
	s, err := open(dir, log)
	if err != nil {
		return nil, fmt.Errorf("open store %s: %w", dir, err)
	}
	return s, nil
}

func open(path string, log *slog.Logger) (*Store, error) {
	if err := makeDir(path); err != nil {
		return nil, err
	}
	dir, err := openLocked(path, os.O_RDONLY, 0o700)
	if err != nil {
		return nil, err
	}
	if err := adoptLogFiles(path); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	s := &Store{dir: dir, log: log, closing: make(chan struct{})}
	s.space.free = s.Free
	s.files = newLogFiles(dir, spaceGuard{s.Free}.roomy)
	options := badgerOptions(path, log, func() { s.space.awaitTableRoom(s.closing) })
	if err := checkTables(options); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	s.db, err = badger.Open(options)
	if errors.Is(err, badger.ErrEncryptionKeyMismatch) {
		err = fmt.Errorf("%w: %s does not read as it was written", ErrCorrupt, badger.KeyRegistryFileName)
	}
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}

	s.syncs = newSyncGroup(s.flush)
	s.raft = sync.OnceValues(s.openRaft)
	if err = s.checkFormat(); err == nil {
		err = s.openTally()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.users.Go(s.collectPeriodically)
	return s, nil
}

// Sync returns once every Write that returned before the call would survive a
// power cut. Concurrent callers share one flush, writes go on meanwhile, and
// with nothing new to flush it is free.
//
// After one failure every Sync fails, because the system may have dropped the
// pages that it could not write.
func (s *Store) Sync() error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.users.Done()
	if err := s.syncs.sync(); err != nil {
		return fmt.Errorf("sync store: %w", err)
	}
	return nil
}

// Close waits for calls in progress, syncs, and releases the directory. Further
// calls of Close do nothing.
func (s *Store) Close() error {
	s.mu.Lock()
	if s.closed() {
		s.mu.Unlock()
		return nil
	}
	close(s.closing)
	s.mu.Unlock()

	s.users.Wait()
	if err := errors.Join(s.syncs.sync(), s.files.close(), s.tally.close(), s.db.Close(), s.dir.Close()); err != nil {
		return fmt.Errorf("close store: %w", err)
	}
	return nil
}

// enter holds off Close until s.users.Done, since Badger panics when it is used
// while closing. Unlike a read lock it can be nested, as in a Scan's callback.
func (s *Store) enter() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed() {
		return errClosed
	}
	s.users.Add(1)
	return nil
}

func (s *Store) closed() bool {
	select {
	case <-s.closing:
		return true
	default:
		return false
	}
}
