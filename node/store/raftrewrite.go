package store

import (
	"fmt"

	"github.com/hashicorp/raft"
)

// Rewrite replaces committed entries where they stand, in any order. It is for
// making them smaller, and so may use the disk's reserve.
func (l *RaftLog) Rewrite(logs []*raft.Log) error {
	l.changing.Lock()
	defer l.changing.Unlock()
	for _, log := range logs {
		if !l.extent.Load().has(log.Index) {
			return fmt.Errorf("rewrite Raft entry %d: %w", log.Index, raft.ErrLogNotFound)
		}
	}
	for len(logs) > 0 {
		ops := nextBatch(logs)
		if err := l.store.commitDurably(ops...); err != nil {
			return fmt.Errorf("rewrite Raft entries from %d: %w", logs[0].Index, err)
		}
		logs = logs[len(ops):]
	}
	return nil
}
