package store

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// SetNumber returns the operation that stores a number for [Store.Number].
func SetNumber(key []byte, n uint64) Op {
	return Op{Key: key, Value: binary.BigEndian.AppendUint64(nil, n)}
}

// Number returns the number under a key, or 0 if there is none.
func (s *Store) Number(key []byte) (uint64, error) {
	switch value, err := s.Get(key); {
	case errors.Is(err, ErrNotFound):
		return 0, nil
	case err != nil:
		return 0, err
	case len(value) != 8:
		return 0, fmt.Errorf("%w: key %q has %d bytes, want 8", ErrCorrupt, key, len(value))
	default:
		return binary.BigEndian.Uint64(value), nil
	}
}
