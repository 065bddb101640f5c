package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/dgraph-io/badger/v4"
)

const (
	tallyName = "TALLY"
	// tallyEvery is also how much of the newest data can be lost unnoticed.
	tallyEvery = 100 * time.Millisecond
)

// A tally counts flushes both in Badger and in a file beside it. Badger cuts a log at its first
// bad checksum without a word, and so takes a damaged store back in time. The file is written
// only after the flush, so it can be ahead only if synced data has been lost.
type tally struct {
	file  *os.File
	count uint64
	due   time.Time
}

func (s *Store) openTally() (err error) {
	t := &s.tally
	if t.count, err = s.Number(tallyKey); err != nil {
		return errors.Join(ErrCorrupt, err)
	}
	if t.file, err = os.OpenFile(filepath.Join(s.dir.Name(), tallyName), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return err
	}
	// The count is there twice, so that a file which is itself torn says nothing.
	var noted [16]byte
	_, _ = t.file.ReadAt(noted[:], 0)
	if count := binary.BigEndian.Uint64(noted[:]); count == ^binary.BigEndian.Uint64(noted[8:]) && count > t.count {
		return fmt.Errorf("%w: the store has lost changes that had been synced", ErrCorrupt)
	}
	return nil
}

// flush must not run concurrently.
func (s *Store) flush() error {
	t, now := &s.tally, time.Now()
	if t.file == nil || now.Before(t.due) {
		return s.files.flush()
	}
	t.count, t.due = t.count+1, now.Add(tallyEvery)
	count := binary.BigEndian.AppendUint64(nil, t.count)
	if err := s.db.Update(func(txn *badger.Txn) error { return txn.Set(tallyKey, count) }); err != nil {
		return err
	}
	err := s.files.flush()
	if err == nil {
		_, _ = t.file.WriteAt(binary.BigEndian.AppendUint64(count[:8:8], ^t.count), 0) // an older count is as safe
	}
	return err
}

func (t *tally) close() error {
	if t.file == nil {
		return nil
	}
	return t.file.Close()
}
