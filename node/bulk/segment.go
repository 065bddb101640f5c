package bulk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/quorate/quorate/node/bulk/bucket"
	"github.com/quorate/quorate/node/bulk/remote"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/bulk"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/wire"
)

// The methods here serve a bulk that is in a bucket. Its segments pass through the node,
// which keeps only a small file as a marker, so that it can collect them if they are abandoned.

const (
	markerTag = "bucket"
	// erasedMarker is in a marker whose bulk is to go at once.
	erasedMarker = "erased"
	// maxPassing is how many parts from buckets a node holds in memory.
	maxPassing = 32
	// listPatience is enough to go through the segments of the largest bulk.
	listPatience = time.Hour
)

func (s *Service) markerPath(id bulk.ID, epoch uint64) string {
	return filepath.Join(s.Dir, fmt.Sprintf("%s.%s%d", id, markerTag, epoch))
}

// mark makes or renews a bulk's marker.
func (s *Service) mark(ref bulk.Ref) error {
	path := s.markerPath(ref.ID(), ref.Bucket)
	if err := touch(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return home.WriteFile(path, nil)
}

// store passes one segment on to the bucket. Only a restore may write over a version's.
func (s *Service) store(stream *swarm.Stream, a asker, ref bulk.Ref, segment *wire.BulkSegment) error {
	part := partOf(segment.GetFirst())
	name, offset := part.Segment()
	named, err := s.recorded(ref.ID())
	switch {
	case err != nil:
		return err
	case bulk.Largest().PartSize(part) == 0 || offset != 0 || segment.Length > bulk.MaxSegment:
		return errMalformed
	case named.BulkRef != nil && !s.Keeper.Roster().IsRecovery(a.key):
		return errors.New("that content belongs to a version, and cannot change")
	}
	return s.withBucket(ref.Bucket, func(b *bucket.Bucket) error {
		if err := s.charge(a, ref.ID(), max(uint64(segment.Length), fileCharge)); err != nil {
			return err
		}
		if err := errors.Join(s.mark(ref), stream.Send(new(wire.BulkAnswer))); err != nil {
			return err
		}
		stream.Within(4 * remote.Silence)
		return b.Put(s.ctx, ref.ID().String()+"/"+name, io.LimitReader(stream, int64(segment.Length)), int(segment.Length), segment.Sum)
	})
}

// fromBucket returns a part, unverified.
func (s *Service) fromBucket(ref bulk.Ref, part bulk.Part) (content []byte, err error) {
	name, offset := part.Segment()
	err = s.withBucket(ref.Bucket, func(b *bucket.Bucket) error {
		content, err = b.Get(s.ctx, ref.ID().String()+"/"+name, offset, ref.PartSize(part))
		return err
	})
	if errors.Is(err, bucket.ErrMissing) {
		err = fault.Because(remote.ErrLacking, err.Error(), nil)
	}
	return content, err
}

func (s *Service) pass(stream *swarm.Stream, ref bulk.Ref, part bulk.Part) error {
	select {
	case s.passing <- struct{}{}:
		defer func() { <-s.passing }()
	case <-time.After(patience):
		return errors.New("it is too busy")
	}
	content, err := s.fromBucket(ref, part)
	if err == nil && stream.Send(new(wire.BulkAnswer)) == nil {
		_, _ = stream.Write(content) // the reader sees that it is short
	}
	return err
}

// inBucket checks that the bucket has a bulk's top, and as many bytes as it should.
func (s *Service) inBucket(ref bulk.Ref) error {
	top, err := s.fromBucket(ref, bulk.Top)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(s.ctx, listPatience)
	defer cancel()
	return s.withBucket(ref.Bucket, func(b *bucket.Bucket) error {
		size, err := b.Size(ctx, ref.ID().String())
		if err == nil && (size != ref.BucketLength() || bulk.Top.Hash(top) != bulk.Top.HashIn(ref.Root)) {
			return errors.New("the bucket does not have what was uploaded")
		}
		return errors.Join(err, s.mark(ref))
	})
}

// removeSegments takes a bulk out of its bucket, and then removes the marker.
func (s *Service) removeSegments(id bulk.ID, epoch uint64) error {
	ctx, cancel := context.WithTimeout(s.ctx, listPatience)
	defer cancel()
	if err := s.withBucket(epoch, func(b *bucket.Bucket) error { return b.Remove(ctx, id.String()) }); err != nil {
		return err
	}
	s.ledger.settle(id)
	if err := os.Remove(s.markerPath(id, epoch)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// collectMarked is [Service.collect] for a marker.
func (s *Service) collectMarked(id bulk.ID, epoch uint64, recorded bool) error {
	path := s.markerPath(id, epoch)
	switch content, _ := os.ReadFile(path); {
	case recorded:
		_ = os.Remove(path) // it may be gone, and is otherwise tried again
	case string(content) == erasedMarker, untouched(path) && s.abandoned(id, true):
		return s.removeSegments(id, epoch)
	}
	return nil
}
