package store

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/dgraph-io/badger/v4"
)

// Get returns a copy of key's value, or [ErrNotFound].
func (s *Store) Get(key []byte) ([]byte, error) {
	if err := s.enter(); err != nil {
		return nil, err
	}
	defer s.users.Done()
	txn := s.db.NewTransaction(false)
	defer txn.Discard()

	item, err := txn.Get(key)
	if errors.Is(err, badger.ErrKeyNotFound) {
		return nil, ErrNotFound
	}
	if err != nil {
		return nil, fmt.Errorf("read key %.64q: %w", key, err)
	}
	return readValue(item, nil)
}

// Scan visits the keys that start with prefix and are not less than from, in
// ascending order, until visit returns false or an error. It sees the store as
// it was at the call, so visit may write. The slices are valid only until visit
// returns.
func (s *Store) Scan(prefix, from []byte, visit func(key, value []byte) (more bool, err error)) error {
	var value []byte
	return s.iterate(prefix, from, func(item *badger.Item) (more bool, err error) {
		if reserved(item.Key()) {
			return true, nil
		}
		if value, err = readValue(item, value); err != nil {
			return false, err
		}
		return visit(item.Key(), value)
	})
}

func (s *Store) iterate(prefix, from []byte, visit func(*badger.Item) (more bool, err error)) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.users.Done()
	txn := s.db.NewTransaction(false)
	defer txn.Discard()
	it := txn.NewIterator(badger.IteratorOptions{Prefix: prefix})
	defer it.Close()

	if bytes.Compare(from, prefix) < 0 {
		from = prefix
	}
	for it.Seek(from); it.Valid(); it.Next() {
		if more, err := visit(it.Item()); err != nil || !more {
			return err
		}
	}
	return nil
}

// readValue copies item's value into buf. A value lent by Badger would hold a
// lock that a write can need.
func readValue(item *badger.Item, buf []byte) ([]byte, error) {
	value := buf[:0]
	err := item.Value(func(lent []byte) error {
		if value = append(value, lent...); item.UserMeta() == markLarge {
			unmap(lent)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read key %.64q: %w", item.Key(), err)
	}
	if item.UserMeta() == markLarge && len(value) == 0 {
		return nil, fmt.Errorf("%w: the value of key %.64q is missing from the value log or fails its checksum", ErrCorrupt, item.Key())
	}
	return value, nil
}
