package access

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// maxBacklog is the journal limit: how much may wait for the audit log.
const maxBacklog = 1 << 30

var trimmedKey = []byte("tr")

// Journal is the node's batches in the store, numbered through all incarnations.
// One is kept until it is provably in the audit log and a checkpoint of the lock
// state covers it.
type Journal struct {
	store *store.Store
	log   *slog.Logger
	// Urged rings when somebody may be waiting for the audit log to catch up.
	Urged wake.Bell

	deposited wake.Bell  // rings when unproven has grown
	shipping  sync.Mutex // held through Ship

	mu       sync.Mutex
	trimmed  uint64 // the first batch that is still stored
	proven   uint64 // the first that is not provably in the audit log
	shipped  uint64 // the first that no owner has taken
	covered  uint64 // the first that no checkpoint covers
	next     uint64
	backlog  int64
	last     journal.Sealed
	unproven []Deposit // oldest first
	pending  int64     // their bytes
}

// Deposit is a shipment that an owner claims to have put in the audit log.
type Deposit struct {
	// Taker is that owner.
	Taker quorum.Node
	// Index is where, and Leaf is the hash that the log's tree must have there.
	Index int64
	Leaf  tlog.Hash

	end  uint64 // the batch after its last
	size int64
	made time.Time
}

func batchKey(n uint64) []byte { return number([]byte{journalPrefix}, n) }

// openJournal reads the batches from number covered on into past.
func openJournal(s *store.Store, log *slog.Logger, covered uint64, past *lock.Past) (*Journal, error) {
	trimmed, err := s.Number(trimmedKey)
	shipped, shippedErr := s.Number(shippedKey)
	if err := errors.Join(err, shippedErr); err != nil {
		return nil, err
	}
	j := &Journal{store: s, log: log, Urged: wake.New(), deposited: wake.New(), trimmed: trimmed, proven: shipped, shipped: shipped, covered: covered}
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
	malformed := batch.UnmarshalVTUnsafe(value)
	return batch, len(value), cmp.Or(journal.CheckFormat(batch.Head), malformed)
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

func (j *Journal) end() uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.next
}

func (j *Journal) provenTo(end uint64) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.proven >= end
}

// backlogBytes returns the bytes that are not yet in the audit log. An owner's word
// counts for that only while its proofs are not overdue.
func (j *Journal) backlogBytes() int64 {
	const overdue = 10 * time.Second
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.unproven) > 0 && time.Since(j.unproven[0].made) < overdue {
		return j.backlog - j.pending
	}
	return j.backlog
}

// Ship hands the next run of batches, if there is one, to send, with the last one's
// head. More says that others were waiting behind it. A restart ships again whatever
// was not proven.
func (j *Journal) Ship(send func(*wire.Shipment, *wire.Head) (Deposit, error)) (more bool, err error) {
	const enough = 1 << 20
	j.shipping.Lock()
	defer j.shipping.Unlock()
	j.mu.Lock()
	end, next := j.shipped, j.next
	j.mu.Unlock()
	if end == next {
		return false, nil
	}
	var shipment wire.Shipment
	var size int
	var last *wire.Head
	for ; end < next && size < enough; end++ {
		batch, batchSize, err := j.read(end)
		if err != nil {
			return false, err
		}
		if batch == nil {
			end++
			break
		}
		head := new(wire.Head)
		if err := head.UnmarshalVTUnsafe(batch.Head.GetBody()); err != nil {
			return false, err
		}
		if size > 0 && head.Incarnation != last.Incarnation {
			break
		}
		shipment.Batches, size, last = append(shipment.Batches, batch), size+batchSize, head
	}
	var deposit Deposit
	if size > 0 {
		if deposit, err = send(&shipment, last); err != nil {
			return false, err
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.shipped = end; size > 0 {
		deposit.end, deposit.size, deposit.made = end, int64(size), time.Now()
		j.unproven, j.pending = append(j.unproven, deposit), j.pending+deposit.size
		j.deposited.Ring()
	}
	return end < next, nil
}

// Unproven waits for deposits that lack a proof, and returns the oldest, up to a
// limit; or none, if ctx ends. One goroutine may call it, Forget and Rewind.
func (j *Journal) Unproven(ctx context.Context, limit int) []Deposit {
	for {
		j.mu.Lock()
		deposits := slices.Clone(j.unproven[:min(len(j.unproven), limit)])
		j.mu.Unlock()
		if len(deposits) > 0 {
			return deposits
		}
		select {
		case <-ctx.Done():
			return nil
		case <-j.deposited:
		}
	}
}

// Rewind has all that is not proven shipped again.
func (j *Journal) Rewind() {
	j.shipping.Lock()
	defer j.shipping.Unlock()
	j.mu.Lock()
	defer j.mu.Unlock()
	j.shipped, j.unproven, j.pending = j.proven, nil, 0
}

// Forget lets go of that many of the oldest deposits, which are now proven.
func (j *Journal) Forget(count int) error {
	const maxDeletions = 20000
	j.mu.Lock()
	for _, d := range j.unproven[:count] {
		j.proven, j.backlog, j.pending = d.end, j.backlog-d.size, j.pending-d.size
	}
	j.unproven = j.unproven[count:]
	proven, unneeded := j.proven, min(j.proven, j.covered)
	j.mu.Unlock()

	for {
		trimmed := min(unneeded, j.trimmed+maxDeletions)
		ops := []store.Op{store.SetNumber(shippedKey, proven), store.SetNumber(trimmedKey, trimmed)}
		for n := j.trimmed; n < trimmed; n++ {
			ops = append(ops, store.Op{Key: batchKey(n), Delete: true})
		}
		if err := j.store.Write(ops...); err != nil {
			return err
		}
		if j.trimmed = trimmed; trimmed == unneeded {
			return nil
		}
	}
}
