package client

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/quorate/quorate/protocols/attest"
)

const (
	// inFlight batches are under way at once, which is all that a run holds in memory.
	inFlight = 6
	// batchBytes is the aim for a batch's inputs and outputs together.
	batchBytes = 2 << 20
	// firstBatch is small, since nothing says yet how large the outputs are.
	firstBatch = 64
)

// leg is a batch under way.
type leg struct {
	records []attest.Record
	landed  chan struct{} // closed once done and err are set
	done    int
	err     error
}

// batcher gathers records into batches, and waits while too many are under way.
type batcher struct {
	ctx     context.Context
	legs    chan *leg    // closed after the last
	room    atomic.Int64 // records in a batch
	records []attest.Record
	bytes   int
}

func (b *batcher) add(line int64, input []byte) error {
	return b.put(attest.Record{Line: line, Input: input})
}

func (b *batcher) put(record attest.Record) error {
	b.records, b.bytes = append(b.records, record), b.bytes+len(record.Input)+len(record.Output)
	if len(b.records) < int(b.room.Load()) && b.bytes < batchBytes {
		return nil
	}
	return b.flush()
}

func (b *batcher) flush() error {
	if len(b.records) == 0 {
		return b.ctx.Err()
	}
	select {
	case b.legs <- &leg{records: b.records, landed: make(chan struct{})}:
		b.records, b.bytes = make([]attest.Record, 0, len(b.records)), 0
		return nil
	case <-b.ctx.Done():
		return b.ctx.Err()
	}
}

// adapt sizes the next batches by one that is done.
func (b *batcher) adapt(batch []attest.Record) {
	size := 1
	for _, record := range batch {
		size += len(record.Input) + len(record.Output)
	}
	b.room.Store(max(1, min(int64(len(batch))*batchBytes/int64(size), 2*b.room.Load(), attest.MaxBatch/2)))
}

// pipeline has work done on the batches that read makes, several at once, and hands take
// what is done of each, in order. It returns the first error in that order. It does not
// wait for read, which may be stuck on its input, nor for work on later batches, which
// the caller must end.
func pipeline(ctx context.Context, workers *sync.WaitGroup, read func(*batcher) error, work func([]attest.Record) (done int, err error), take func([]attest.Record) error) error {
	reading, cancel := context.WithCancel(ctx)
	defer cancel()
	b := &batcher{ctx: reading, legs: make(chan *leg)}
	b.room.Store(firstBatch)
	var readErr error
	go func() {
		defer close(b.legs)
		readErr = read(b)
		if err := b.flush(); readErr == nil {
			readErr = err
		}
	}()
	var queue []*leg
	for ended := false; !ended || len(queue) > 0; {
		var next <-chan *leg
		var landed <-chan struct{}
		if !ended && len(queue) < inFlight {
			next = b.legs
		}
		if len(queue) > 0 {
			landed = queue[0].landed
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case f := <-next:
			if ended = f == nil; !ended {
				queue = append(queue, f)
				workers.Go(func() {
					defer close(f.landed)
					f.done, f.err = work(f.records)
				})
			}
		case <-landed:
			f := queue[0]
			queue[0], queue = nil, queue[1:]
			if err := take(f.records[:f.done]); err != nil {
				return err
			} else if f.err != nil {
				return f.err
			}
			b.adapt(f.records)
		}
	}
	return readErr
}
