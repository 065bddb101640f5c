package owner

import (
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/protocols/transparency"
)

// tend hashes the entries that Raft has applied, and empties those that were
// archived, until the owner closes. Raft waits for neither.
func (o *Owner) tend() {
	const retryAfter = time.Second
	for failing := false; ; {
		applied, moved := o.Applied()
		more, err := o.tendOnce(int64(applied))
		if err != nil && !failing && o.closing.Err() == nil {
			o.Log.Error("the audit log's tree is falling behind; run `quorate audit verify`", "error", err)
		}
		var again <-chan time.Time
		if failing = err != nil; failing {
			moved, again = nil, time.After(retryAfter)
		} else if more {
			again = time.After(0)
		}
		select {
		case <-o.closing.Done():
			return
		case <-moved:
		case <-again:
		}
	}
}

// tendOnce archives only a little at a time, so that the tree keeps up meanwhile.
func (o *Owner) tendOnce(applied int64) (more bool, err error) {
	const atATime = 256
	for o.tree.size.get() <= applied && o.closing.Err() == nil {
		log, err := o.entry(o.tree.size.get())
		if err != nil {
			return false, err
		}
		leaf, _ := transparency.Leaf(log.Data)
		if err := o.tree.append(leaf); err != nil {
			return false, err
		}
	}
	archived, _ := o.state.archive()
	first := o.stubbed.get()
	end := min(archived, first+atATime, o.tree.size.get())
	// The leader has checked the order too, but may be corrupt.
	if first >= end || !o.Roster().MayArchive(archived) {
		return false, nil
	}
	// The snapshot comes first. A restart then knows the order, and has no stubs to replay.
	if o.snapshotted < archived {
		if err := o.raft.Snapshot().Error(); err != nil && !errors.Is(err, raft.ErrNothingNewToSnapshot) {
			return false, err
		}
		o.snapshotted = archived
	}
	return end < archived, o.stub(first, end)
}

// entry returns an entry whose data is what the tree hashes.
func (o *Owner) entry(index int64) (*raft.Log, error) {
	log := new(raft.Log)
	if index == 0 {
		return log, nil
	}
	if err := o.entries.GetLog(uint64(index), log); errors.Is(err, raft.ErrLogNotFound) {
		return nil, fmt.Errorf("it was cut: entry %d is missing", index)
	} else if err != nil {
		return nil, err
	}
	if log.Type != raft.LogCommand {
		log.Data = nil
	}
	return log, nil
}

// stub replaces the shipments in a range of entries by their hashes. Raft matches
// entries by index and term, so it replicates a stub as it would the whole entry.
func (o *Owner) stub(first, end int64) error {
	var stubs []*raft.Log
	for index := first; index < end; index++ {
		log, err := o.entry(index)
		if err != nil {
			return err
		}
		if entry, err := decodeEntry(log.Data); err == nil && entry.Shipment != nil {
			leaf, err := o.tree.leaf(index)
			if err != nil {
				return err
			}
			log.Data = transparency.Stub(entry, leaf)
			stubs = append(stubs, log)
		}
	}
	if err := o.entries.Rewrite(stubs); err != nil {
		return err
	}
	return o.stubbed.raise(end)
}
