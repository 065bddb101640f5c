package events

import (
	"time"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/event"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	sweepEvery = time.Second
	// remember is how long a parcel has an entry at least, whatever became of its payload.
	// That is longer than it can be acknowledged, and than a live subscriber's floor lags.
	remember = 3 * event.Skew
	// maxSwept keeps one sweep within one write.
	maxSwept = 512
)

func (s *Service) sweepOften() {
	for wake.Sleep(s.ctx, sweepEvery) {
		for _, topic := range s.Keeper.Roster().Topics() {
			sh, err := s.shelf(topic.Name)
			if err == nil {
				err = sh.sweep(clock.Now().Wall)
			}
			if err != nil && s.ctx.Err() == nil {
				s.Log.Warn("expired events were not dropped", "topic", topic.Name, "error", err)
			}
		}
	}
}

// sweep drops the oldest payloads while the topic is past its retention, and forgets
// old entries that have none.
func (sh *shelf) sweep(wall int64) error {
	for _, step := range []func(*wire.Shelf, int64) ([]store.Op, error){sh.expire, sh.forget} {
		for count := maxSwept; count == maxSwept; {
			err := sh.change(func(notes *wire.Shelf) (ops []store.Op, err error) {
				ops, err = step(notes, wall)
				count = len(ops)
				return ops, err
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (sh *shelf) expire(notes *wire.Shelf, wall int64) (ops []store.Op, err error) {
	due := func() bool {
		return notes.Bytes > sh.topic.RetainBytes || notes.Bytes > 0 && notes.Oldest < wall-sh.topic.Retention.Microseconds()
	}
	if !due() {
		return nil, nil
	}
	err = sh.scan(event.PlaceAt(notes.Oldest), func(e entry) bool {
		if e.Segment == 0 {
			return true
		}
		if notes.Oldest = e.place.Time(); !due() || len(ops) == maxSwept {
			return false
		}
		notes.Bytes, e.Segment, e.Offset = notes.Bytes-uint64(e.Size), 0, 0
		ops = append(ops, store.Op{Key: []byte(sh.key(e.place)), Value: wire.Encode(e.Stock)})
		return true
	})
	if err != nil {
		return nil, err
	}
	return ops, sh.prune(notes)
}

func (sh *shelf) forget(notes *wire.Shelf, wall int64) (ops []store.Op, err error) {
	before := wall - remember.Microseconds()
	if notes.Bytes > 0 {
		before = min(before, notes.Oldest)
	}
	if sh.swept >= before {
		return nil, nil
	}
	// The mark moves only once a scan finds nothing, so that a failed write is made up for.
	next := int64(1<<63 - 1)
	err = sh.scan(event.PlaceAt(sh.swept), func(e entry) bool {
		if next = e.place.Time(); next >= before {
			return false
		}
		notes.Forgotten, ops = max(notes.Forgotten, next), append(ops, store.Op{Key: []byte(sh.key(e.place)), Delete: true})
		return len(ops) < maxSwept
	})
	if err == nil && len(ops) == 0 {
		sh.swept = next
	} else if err == nil {
		sh.swept = event.Place(ops[0].Key[len(sh.key("")):]).Time()
	}
	return ops, err
}
