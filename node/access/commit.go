package access

import (
	"context"
	"errors"
	"sync"
	"syscall"
	"time"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/access"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// syncEvery keeps every record within 100 ms of its fsync.
	syncEvery = 50 * time.Millisecond
	// linger is how long records that nobody waits for may wait for company. A
	// crash meanwhile is the same as losing their messages on the way.
	linger = 10 * time.Millisecond
	// maxPending is the size of the output at which the core takes no more input.
	maxPending = 1 << 20
	// minReplay is the least of the journal that lies between two checkpoints.
	minReplay = 1 << 20
)

// committer is the state of the one goroutine that writes batches.
type committer struct {
	writer *journal.Writer
	replay int // bytes of journal until the next checkpoint
}

type batch struct {
	out        access.Output
	writes     *writes
	checkpoint *wire.Checkpoint
	recorded   chan struct{}
	last       bool // of its incarnation
}

// takeBatch needs the mutex.
func (s *Service) takeBatch(checkpoint bool) batch {
	b := batch{out: s.core.Take(), writes: s.disk.take(), recorded: s.recorded, last: s.reopen && !s.stopped}
	if s.recorded, s.reopen = nil, false; b.last {
		s.core.Reopen()
		s.wake.Ring()
	}
	if checkpoint || s.committer.replay <= 0 {
		b.checkpoint = s.core.Checkpoint()
	}
	s.room.Broadcast()
	return b
}

// Run writes, syncs and answers whatever has piled up, until ctx ends or the disk
// fails. Then it ends all sessions, and leaves everything synced.
func (s *Service) Run(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	var syncer sync.WaitGroup
	var syncErr error
	syncer.Go(func() {
		syncErr = s.syncOften(ctx)
		stop(syncErr)
	})
	err := s.commitOften(ctx)
	stop(err)
	syncer.Wait()

	s.mu.Lock()
	s.stopped = true
	s.core.Close()
	last := s.takeBatch(true)
	err = errors.Join(err, syncErr, s.disk.err)
	s.mu.Unlock()
	if err == nil {
		err = s.commit(ctx, last)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, session := range s.sessions {
		session.queue.End()
	}
	return errors.Join(err, s.disk.blobs.Close())
}

func (s *Service) syncOften(ctx context.Context) error {
	ticker := time.NewTicker(syncEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
			if err := s.Store.Sync(); err != nil {
				return err
			}
		}
	}
}

func (s *Service) commitOften(ctx context.Context) error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	var since time.Duration // when the pending output was first seen
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-s.wake:
		case <-timer.C:
		}
		s.mu.Lock()
		now := clock.Now()
		if now.Mono >= s.core.Due() {
			s.core.Tick(now)
		}
		due, pending, err := s.core.Due(), s.core.Pending(), s.disk.err
		if since == 0 && !pending.Empty() {
			since = now.Mono
		}
		var b batch
		if pending.Awaited() || s.recorded != nil || s.full() || since != 0 && now.Mono >= since+linger {
			b, since = s.takeBatch(false), 0
		} else if since != 0 {
			due = min(due, since+linger)
		}
		s.mu.Unlock()

		if err == nil && !b.out.Empty() {
			err = s.commit(ctx, b)
		}
		if err != nil {
			return err
		}
		// Timers stop in a suspend, so look at the clock once a second at least.
		timer.Reset(min(due-clock.Now().Mono, time.Second))
	}
}

// full needs the mutex.
func (s *Service) full() bool { return s.core.Pending().Size+s.disk.filling.reserved >= maxPending }

// commit makes a batch as durable as it must be, and only then sends its answers.
func (s *Service) commit(ctx context.Context, b batch) error {
	c := &s.committer
	if len(b.writes.blobs) > 0 {
		err := s.whileFull(ctx, func() error {
			_, err := s.disk.blobs.Append(b.writes.blobs...)
			return err
		})
		if err != nil {
			return err
		}
		if err := s.disk.blobs.Sync(); err != nil {
			return err
		}
	}
	if len(b.writes.erased) > 0 {
		if err := s.erase(ctx, b.writes); err != nil {
			return err
		}
	}

	sealed, deliveries := b.out.Seal(c.writer, clock.Now().Wall)
	for i := range sealed {
		if s.Checker.Own(sealed[i]); s.Hooks.Keep != nil {
			sealed[i] = s.Hooks.Keep(s, sealed[i])
		}
	}
	ops, durable := b.writes.ops(), b.out.Durable
	if b.out.Ceiling != nil {
		ops = append(ops, store.Op{Key: ceilingKey, Value: wire.Encode(b.out.Ceiling)})
	}
	for _, op := range ops {
		durable = durable || len(op.Value) >= store.LargeValueSize // a power cut could tear it
	}
	journaled, next, size := s.Journal.ops(sealed)
	ops, c.replay = append(ops, journaled...), c.replay-size
	if b.checkpoint != nil {
		b.checkpoint.Next = next
		encoded := wire.Encode(b.checkpoint)
		ops, c.replay = append(ops, store.Op{Key: checkpointKey, Value: encoded}), max(minReplay, 4*len(encoded))
		durable = durable || len(encoded) >= store.LargeValueSize
	}
	if b.out.Life != nil {
		ops = append(ops, store.Op{Key: lifeKey, Value: wire.Encode(b.out.Life)})
	}
	if err := s.write(ctx, ops); err != nil {
		return err
	}
	if durable {
		if err := s.Store.Sync(); err != nil {
			return err
		}
	}
	s.Journal.wrote(sealed, size, b.checkpoint)
	if b.recorded != nil {
		close(b.recorded)
	}
	s.deliver(deliveries)
	if b.last {
		c.writer = s.newIncarnation()
	}
	return nil
}

// write takes one transaction unless the batch is freakishly large. A crash between
// two would keep only versions that nobody was told of.
func (s *Service) write(ctx context.Context, ops []store.Op) error {
	const maxBytes, maxOps = 3 << 19, 20000
	for len(ops) > 0 {
		count := 0
		for size := 0; count < min(len(ops), maxOps) && size < maxBytes; count++ {
			size += len(ops[count].Key) + min(len(ops[count].Value), store.LargeValueSize)
		}
		if err := s.whileFull(ctx, func() error { return s.Store.Write(ops[:count]...) }); err != nil {
			return err
		}
		ops = ops[count:]
	}
	return nil
}

// whileFull repeats a write until the disk has room for it. Meanwhile the node
// turns clients away.
func (s *Service) whileFull(ctx context.Context, write func() error) error {
	for {
		err := write()
		if !errors.Is(err, store.ErrDiskFull) && !errors.Is(err, syscall.ENOSPC) {
			if s.diskFull.Swap(nil) != nil {
				s.Log.Info("the disk has room again")
			}
			return err
		}
		if s.diskFull.Swap(new("its disk is full")) == nil {
			s.Log.Error("refusing work until the disk has room", "error", err)
			s.dismiss()
		}
		if !wake.Sleep(ctx, 200*time.Millisecond) {
			return err
		}
	}
}
