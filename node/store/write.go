package store

import (
	"errors"
	"fmt"

	"github.com/dgraph-io/badger/v4"
)

// markLarge tags a key whose value is in the value log. Badger answers a failed
// read of that log with an empty value and no error; the tag exposes it.
const markLarge = 1

// An Op sets Key to Value, or deletes Key.
type Op struct {
	Key, Value []byte
	Delete     bool
}

// Write applies all of the ops or none; of two on one key, the later wins. Once
// it returns they survive the death of the process, and after [Store.Sync] a
// power cut too. It keeps no reference to the slices.
//
// One call takes up to 25,000 ops and 2 MiB of keys and values, not counting
// values of [LargeValueSize] or more. A power cut before the next Sync can keep
// the key of such a value and lose its bytes, and the key then reads as
// [ErrCorrupt] until it is written again.
//
// When the disk is nearly full, Write takes only deletions and refuses the rest
// with [ErrDiskFull].
func (s *Store) Write(ops ...Op) error {
	size := 0
	for _, op := range ops {
		if reserved(op.Key) {
			return fmt.Errorf("write key %.64q: its first byte is reserved for the store", op.Key)
		}
		if !op.Delete {
			size += len(op.Key) + len(op.Value)
		}
	}
	if err := s.space.admit(size); err != nil {
		return err
	}
	return s.commit(ops...)
}

func (s *Store) commit(ops ...Op) error {
	if len(ops) == 0 {
		return nil
	}
	if err := s.enter(); err != nil {
		return err
	}
	defer s.users.Done()
	txn := s.db.NewTransaction(true)
	defer txn.Discard()

	large := false
	for _, op := range ops {
		var err error
		switch {
		case op.Delete:
			err = txn.Delete(op.Key)
		case len(op.Value) > maxValueSize:
			// Badger's own refusal quotes the value.
			err = fmt.Errorf("value is %d bytes, over the limit of %d", len(op.Value), maxValueSize)
		case len(op.Value) >= LargeValueSize:
			large = true
			err = txn.SetEntry(badger.NewEntry(op.Key, op.Value).WithMeta(markLarge))
		default:
			err = txn.Set(op.Key, op.Value)
		}
		if errors.Is(err, badger.ErrTxnTooBig) {
			return fmt.Errorf("write %d keys: too much for one atomic write: %w", len(ops), err)
		}
		if err != nil {
			return fmt.Errorf("write key %.64q: %w", op.Key, err)
		}
	}
	if err := txn.Commit(); err != nil {
		return fmt.Errorf("write %d keys: %w", len(ops), err)
	}
	if large {
		s.files.valuesDirty.Store(true)
	}
	s.syncs.wrote()
	return nil
}

func (s *Store) commitDurably(ops ...Op) error {
	if err := s.commit(ops...); err != nil {
		return err
	}
	return s.Sync()
}
