package store

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"
	"github.com/hashicorp/raft"
)

// Bounds on one transaction of the Raft log, well within Badger's.
const (
	maxBatchBytes = 1 << 20 // of small values, exceeded by at most one
	maxBatchKeys  = 4096
)

// A RaftLog is the log and stable store of hashicorp/raft, safe for concurrent
// use. Every change is durable when its call returns. It lasts as long as its
// [Store].
type RaftLog struct {
	store *Store

	changing sync.Mutex
	extent   atomic.Pointer[extent] // replaced under changing
}

var (
	_ raft.LogStore          = (*RaftLog)(nil)
	_ raft.MonotonicLogStore = (*RaftLog)(nil)
	_ raft.StableStore       = (*RaftLog)(nil)
)

// Raft returns the store's one Raft log.
func (s *Store) Raft() (*RaftLog, error) { return s.raft() }

func (s *Store) openRaft() (*RaftLog, error) {
	l := &RaftLog{store: s}
	if err := l.recover(); err != nil {
		return nil, fmt.Errorf("open Raft log: %w", err)
	}
	return l, nil
}

// recover loads the extent and finishes what a crash interrupted. A power cut
// can keep the keys of the last batch and lose its large values; that batch was
// then never acknowledged, and the log ends before the first such entry.
//
// A disk that damages the newest value log looks the same, because Badger cuts
// that log at the first bad checksum. It can cost an acknowledged last batch.
func (l *RaftLog) recover() error {
	var e extent
	encoded, err := l.store.Get(extentKey)
	if err == nil {
		e, err = decodeExtent(encoded)
	}
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	l.extent.Store(&e)

	for index := e.unsure; e.has(index); index++ {
		_, err := l.store.Get(entryKey(index))
		if errors.Is(err, ErrCorrupt) {
			l.store.log.Warn("dropping the torn tail of the Raft log", "from", index, "to", e.last)
			return l.DeleteRange(index, e.last)
		}
		if err != nil {
			return fmt.Errorf("entry %d: %w", index, err)
		}
	}
	return l.sweep()
}

// IsMonotonic tells Raft that the log has no gaps.
func (*RaftLog) IsMonotonic() bool { return true }

// FirstIndex returns the index of the first entry, or 0 if there is none.
func (l *RaftLog) FirstIndex() (uint64, error) { return l.extent.Load().first, nil }

// LastIndex returns the index of the last entry, or 0 if there is none.
func (l *RaftLog) LastIndex() (uint64, error) { return l.extent.Load().last, nil }

// GetLog reads an entry into log. For one that is absent it returns
// [raft.ErrLogNotFound] unwrapped, because Raft compares with ==.
func (l *RaftLog) GetLog(index uint64, log *raft.Log) error {
	if !l.extent.Load().has(index) {
		return raft.ErrLogNotFound
	}
	encoded, err := l.store.Get(entryKey(index))
	if errors.Is(err, ErrNotFound) {
		return raft.ErrLogNotFound
	}
	if err == nil {
		*log, err = decodeEntry(index, encoded)
	}
	if err != nil {
		return fmt.Errorf("read Raft entry %d: %w", index, err)
	}
	return nil
}

// StoreLog stores one entry as [RaftLog.StoreLogs] does.
func (l *RaftLog) StoreLog(log *raft.Log) error { return l.StoreLogs([]*raft.Log{log}) }

// StoreLogs makes the entries, whose indexes must be consecutive, the end of the
// log. A crash or an error leaves a gapless prefix of them.
//
// Entries that would leave a gap are refused. Only a corrupt leader sends them.
func (l *RaftLog) StoreLogs(logs []*raft.Log) error {
	if len(logs) == 0 {
		return nil
	}
	size := 0
	for i, log := range logs {
		if log.Index == 0 || log.Index != logs[0].Index+uint64(i) {
			return fmt.Errorf("store Raft entries: index %d at position %d, want consecutive indexes above 0", log.Index, i)
		}
		size += len(log.Data) + len(log.Extensions)
	}
	if err := l.store.space.admit(size); err != nil {
		return err
	}

	l.changing.Lock()
	defer l.changing.Unlock()
	if e := l.extent.Load(); e.first != 0 && logs[0].Index > e.last+1 {
		return fmt.Errorf("store Raft entries: index %d would leave a gap after %d", logs[0].Index, e.last)
	}
	for len(logs) > 0 {
		ops := nextBatch(logs)
		from, to := logs[0].Index, logs[len(ops)-1].Index
		if err := l.change(l.extent.Load().ending(from, to), ops); err != nil {
			return fmt.Errorf("store Raft entries %d to %d: %w", from, to, err)
		}
		logs = logs[len(ops):]
	}
	return nil
}

// nextBatch encodes as many of the leading entries as suit one transaction.
func nextBatch(logs []*raft.Log) []Op {
	var ops []Op
	for small, large := 0, 0; len(ops) < min(len(logs), maxBatchKeys) && small < maxBatchBytes && large < maxValueSize; {
		log := logs[len(ops)]
		value := encodeEntry(log)
		ops = append(ops, Op{Key: entryKey(log.Index), Value: value})
		if len(value) < LargeValueSize {
			small += len(value)
		} else {
			large += len(value)
		}
	}
	return ops
}

// DeleteRange atomically removes the entries from min to max inclusive, however
// many. The range must reach an end of the log.
func (l *RaftLog) DeleteRange(min, max uint64) error {
	l.changing.Lock()
	defer l.changing.Unlock()
	next, err := l.extent.Load().without(min, max)
	if err == nil {
		err = l.change(next, nil)
	}
	if err != nil {
		return fmt.Errorf("delete Raft entries %d to %d: %w", min, max, err)
	}
	return nil
}

// change durably stores ops with the extent that results, and then removes the
// entries that fell outside it.
func (l *RaftLog) change(next extent, ops []Op) error {
	if err := l.store.commitDurably(append(ops, Op{Key: extentKey, Value: next.encode()})...); err != nil {
		return err
	}
	if old := l.extent.Swap(&next); old.first != 0 && (!next.has(old.first) || !next.has(old.last)) {
		return l.sweep()
	}
	return nil
}

// sweep deletes the entries outside the extent. They are already invisible, so
// it need be neither atomic nor synced.
func (l *RaftLog) sweep() error {
	e := l.extent.Load()
	var ops []Op
	remove := func(item *badger.Item) (more bool, err error) {
		if e.has(entryIndex(item.Key())) {
			return false, nil
		}
		if ops = append(ops, Op{Key: item.KeyCopy(nil), Delete: true}); len(ops) == maxBatchKeys {
			ops, err = nil, l.store.commit(ops...)
		}
		return true, err
	}
	for _, from := range []uint64{0, e.last + 1} {
		if err := l.store.iterate([]byte{entryPrefix}, entryKey(from), remove); err != nil {
			return err
		}
	}
	return l.store.commit(ops...)
}
