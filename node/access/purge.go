package access

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/quorate/quorate/node/bulk"
	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/wire"
)

func erasedKey(name string, capsule []byte) []byte {
	return slices.Concat([]byte{erasedPrefix}, []byte(name), []byte{0}, capsule)
}

func (d *disk) Erase(record history.Record, stored *wire.Copy) *wire.Copy {
	w, left := d.filling, &wire.Copy{Record: record.Signed, Purged: true}
	if stored != nil {
		d.account(record.Name, record.Signed, erased)
		w.extents = append(w.extents, store.Extent{Offset: stored.Offset, Size: uint64(stored.CapsuleSize) + uint64(stored.BodySize)})
	}
	if record.Bulk != nil {
		// It is erased before this batch is written, which must not then ask for it again.
		index := bulk.Index(record).Key
		w.large = slices.DeleteFunc(w.large, func(op store.Op) bool { return bytes.Equal(op.Key, index) })
	}
	w.erased = append(w.erased, record)
	w.copies[string(copyKey(record.Name, record.Mark()))] = left
	w.flags[string(erasedKey(record.Name, record.Capsule))] = true
	return left
}

func (d *disk) Erased(name string, capsule []byte) bool { return d.flag(erasedKey(name, capsule)) }

// erase destroys what a batch has purged. That comes before the batch is written: after a
// crash in between the node purges again, where the other order would forget the bytes.
func (s *Service) erase(ctx context.Context, w *writes) error {
	return s.whileFull(ctx, func() error {
		err := s.disk.blobs.Erase(w.extents)
		for _, record := range w.erased {
			if s.Erase != nil && err == nil {
				err = s.Erase(record)
			}
		}
		return err
	})
}

// Erased reports whether the capsule with that digest is a purged version's. It says
// so from before [Config.Erase] is called.
func (s *Service) Erased(name string, capsule []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stopped || s.disk.Erased(name, capsule)
}

// Purge implements [handover.Store].
func (s *Service) Purge(name string, floor *wire.Purge) (err error) {
	for done := false; !done && err == nil; {
		err = s.withRoom(func() error {
			done = s.core.Purge(clock.Now(), name, floor)
			return s.disk.err
		})
	}
	return err
}

// withRoom runs f on the core, once its output can take more.
func (s *Service) withRoom(f func() error) error {
	err := errStopped
	s.input(func() {
		if s.awaitRoom(); s.diskFull.Load() != nil {
			err = errors.New("the node's disk is full")
		} else if !s.stopped {
			err = f()
		}
	})
	return err
}
