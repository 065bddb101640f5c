package store

import (
	"encoding/binary"
	"errors"
	"fmt"
)

func stableKey(key []byte) []byte { return append([]byte{stablePrefix}, key...) }

// Set durably stores one of Raft's own values. It may use the disk's reserve,
// because Raft panics when it cannot save its term.
func (l *RaftLog) Set(key, value []byte) error {
	return l.store.commitDurably(Op{Key: stableKey(key), Value: value})
}

// Get returns the value from [RaftLog.Set], or an empty one if there is none.
func (l *RaftLog) Get(key []byte) ([]byte, error) {
	value, err := l.store.Get(stableKey(key))
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	return value, err
}

// SetUint64 stores a number as [RaftLog.Set] does.
func (l *RaftLog) SetUint64(key []byte, value uint64) error {
	return l.Set(key, binary.BigEndian.AppendUint64(nil, value))
}

// GetUint64 returns the number from [RaftLog.SetUint64], or 0 if there is none.
func (l *RaftLog) GetUint64(key []byte) (uint64, error) {
	value, err := l.Get(key)
	if err != nil || len(value) == 0 {
		return 0, err
	}
	if len(value) != 8 {
		return 0, fmt.Errorf("%w: Raft's %q is %d bytes, want 8", ErrCorrupt, key, len(value))
	}
	return binary.BigEndian.Uint64(value), nil
}
