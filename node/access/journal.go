package access

import (
	"errors"
	"log/slog"
	"sync"

	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/wire"
)

// maxBacklog is the journal limit: how much may wait for the audit log.
const maxBacklog = 1 << 30

var trimmedKey = []byte("tr")

// Journal is the node's batches in the store, numbered through all incarnations.
// One is kept until it is in the audit log and a checkpoint covers it.
type Journal struct {
	store *store.Store
	log   *slog.Logger
	// Urged receives when somebody may be waiting for the audit log to catch up.
	Urged chan struct{}

	mu      sync.Mutex
	trimmed uint64 // the first batch that is still stored
	shipped uint64 // the first that is not in the audit log
	covered uint64 // the first that no checkpoint covers
	next    uint64
	backlog int64
	last    journal.Sealed
}

func batchKey(n uint64) []byte { return number([]byte{journalPrefix}, n) }

// openJournal reads the batches from number covered on into past.
func openJournal(s *store.Store, log *slog.Logger, covered uint64, past *lock.Past) (*Journal, error) {
	trimmed, err := loadNumber(s, trimmedKey)
	shipped, shippedErr := loadNumber(s, shippedKey)
	if err := errors.Join(err, shippedErr); err != nil {
		return nil, err
	}
	j := &Journal{store: s, log: log, Urged: make(chan struct{}, 1), trimmed: trimmed, shipped: shipped, covered: covered}
	for j.next = min(shipped, covered); ; j.next++ {
		batch, size, err := j.read(j.next)
		if errors.Is(err, store.ErrNotFound) {
			return j, nil
		}
		if err == nil && batch != nil && j.next >= covered {
			err = past.Read(batch)
		}
		if err != nil {
			return nil, err
		}
		if j.next >= shipped {
			j.backlog += int64(size)
		}
	}
}

// read returns no batch and no error for one that a power cut tore. It was never
// synced, so no share or write depended on it, and it reads as a gap.
func (j *Journal) read(n uint64) (batch *wire.Batch, size int, err error) {
	value, err := j.store.Get(batchKey(n))
	if errors.Is(err, store.ErrCorrupt) {
		j.log.Warn("a batch of the journal is lost", "number", n, "error", err)
		return nil, 0, nil
	} else if err != nil {
		return nil, 0, err
	}
	batch = new(wire.Batch)
	return batch, len(value), batch.UnmarshalVTUnsafe(value)
}

// ops returns what stores the next batches, the number after them, and their size.
func (j *Journal) ops(batches []journal.Sealed) (ops []store.Op, next uint64, size int) {
	next = j.next // only the committer changes it
	for _, sealed := range batches {
		op := store.Op{Key: batchKey(next), Value: wire.Encode(sealed.Batch)}
		ops, next, size = append(ops, op), next+1, size+len(op.Value)
	}
	return ops, next, size
}

func (j *Journal) wrote(batches []journal.Sealed, size int, checkpoint *wire.Checkpoint) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, j.last = range batches {
		j.next++
	}
	j.backlog += int64(size)
	if checkpoint != nil {
		j.covered = checkpoint.Next
	}
}

// Last returns the last batch that was written.
func (j *Journal) Last() journal.Sealed {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.last
}

// Backlog returns the bytes that are not yet in the audit log.
func (j *Journal) Backlog() int64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.backlog
}

func (j *Journal) urge() {
	select {
	case j.Urged <- struct{}{}:
	default:
	}
}

// Ship hands the next run of batches, if there is one, to send. Once send has put
// it in the audit log, it may be forgotten. More says that others were waiting
// behind it. Only one goroutine may call Ship.
func (j *Journal) Ship(send func(*wire.Shipment) error) (more bool, err error) {
	const enough = 1 << 20
	j.mu.Lock()
	end, next := j.shipped, j.next
	j.mu.Unlock()
	if end == next {
		return false, nil
	}
	var shipment wire.Shipment
	var size int
	var incarnation uint64
	for ; end < next && size < enough; end++ {
		batch, batchSize, err := j.read(end)
		if err != nil {
			return false, err
		}
		if batch == nil {
			end++
			break
		}
		var head wire.Head
		if err := head.UnmarshalVTUnsafe(batch.Head.GetBody()); err != nil {
			return false, err
		}
		if size > 0 && head.Incarnation != incarnation {
			break
		}
		shipment.Batches, size, incarnation = append(shipment.Batches, batch), size+batchSize, head.Incarnation
	}
	if size > 0 {
		if err := send(&shipment); err != nil {
			return false, err
		}
	}
	return end < next, j.forget(end, size)
}

func (j *Journal) forget(shipped uint64, size int) error {
	const maxDeletions = 20000
	j.mu.Lock()
	j.shipped, j.backlog = shipped, j.backlog-int64(size)
	trimmed := min(shipped, j.covered, j.trimmed+maxDeletions)
	j.mu.Unlock()

	ops := []store.Op{{Key: shippedKey, Value: number(nil, shipped)}, {Key: trimmedKey, Value: number(nil, trimmed)}}
	for n := j.trimmed; n < trimmed; n++ {
		ops = append(ops, store.Op{Key: batchKey(n), Delete: true})
	}
	err := j.store.Write(ops...)
	if err == nil {
		j.trimmed = trimmed
	}
	return err
}
