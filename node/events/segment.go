package events

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// A topic's retention is spread over this many segments at least, since each is
	// deleted as a whole.
	minSegments = 8
	maxSegment  = 64 << 20
	// reserve is the room on the disk that events leave for the store.
	reserve = 256 << 20
)

func (sh *shelf) path(segment uint64) string {
	return filepath.Join(sh.service.Dir, fmt.Sprintf("%x-%d", sh.digest, segment))
}

// append syncs the parcels' payloads to the newest segment, and returns their entries.
// What a crash left past a segment's noted size is overwritten.
func (sh *shelf) append(notes *wire.Shelf, arrivals []*arrival, wall int64) (entries []entry, err error) {
	var file *os.File
	var segment *wire.Segment
	for _, a := range arrivals {
		e := entry{a.Place, &wire.Stock{Waybill: a.Signed, Size: a.Size, To: a.To}}
		if entries = append(entries, e); a.Content == nil {
			continue
		}
		if file == nil {
			if segment, file, err = sh.open(notes, wall); err != nil {
				return nil, err
			}
			defer func() { err = errors.Join(err, file.Sync(), file.Close()) }()
		}
		if _, err := file.WriteAt(a.Content, int64(segment.Size)); err != nil {
			return nil, err
		}
		if notes.Bytes == 0 || a.Time < notes.Oldest {
			notes.Oldest = a.Time
		}
		e.Segment, e.Offset = segment.Number, segment.Size
		segment.Size, segment.Newest, notes.Bytes = segment.Size+uint64(a.Size), max(segment.Newest, a.Time), notes.Bytes+uint64(a.Size)
	}
	return entries, nil
}

func (sh *shelf) open(notes *wire.Shelf, wall int64) (*wire.Segment, *os.File, error) {
	if free, err := sh.service.Store.Free(); err != nil || free < reserve {
		return nil, nil, errors.Join(store.ErrDiskFull, err)
	}
	if last := len(notes.Segments) - 1; last >= 0 {
		segment := notes.Segments[last]
		if segment.Size < min(sh.topic.RetainBytes/minSegments, maxSegment) && wall-segment.Opened < sh.topic.Retention.Microseconds()/minSegments {
			if file, err := os.OpenFile(sh.path(segment.Number), os.O_WRONLY, 0); !errors.Is(err, fs.ErrNotExist) {
				return segment, file, err
			}
		}
	}
	notes.LastSegment++
	segment, dir := &wire.Segment{Number: notes.LastSegment, Opened: wall}, sh.service.Dir
	notes.Segments = append(notes.Segments, segment)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, nil, err
	}
	file, err := os.OpenFile(sh.path(segment.Number), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, nil, err
	}
	if err := errors.Join(syncDir(dir), syncDir(filepath.Dir(dir))); err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return segment, file, nil
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// read returns nil for a payload that is no longer retained.
func (sh *shelf) read(stock *wire.Stock) ([]byte, error) {
	if stock.GetSegment() == 0 {
		return nil, nil
	}
	file, err := os.Open(sh.path(stock.Segment))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	payload := make([]byte, stock.Size)
	_, err = file.ReadAt(payload, int64(stock.Offset))
	return payload, errors.Join(err, file.Close())
}

// prune deletes the segments in which nothing is retained.
func (sh *shelf) prune(notes *wire.Shelf) (err error) {
	notes.Segments = slices.DeleteFunc(notes.Segments, func(segment *wire.Segment) bool {
		if notes.Bytes > 0 && segment.Newest >= notes.Oldest {
			return false
		}
		if failure := os.Remove(sh.path(segment.Number)); !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
		return true
	})
	return err
}
