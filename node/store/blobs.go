package store

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
)

// Blobs is an append-only file for bodies and capsules, safe for concurrent use.
// Each blob has one copy at one offset, so it can be erased in place. The file
// has no framing and no checksums: the caller keeps offsets, sizes and digests.
type Blobs struct {
	file  *os.File
	syncs *syncGroup

	appending sync.Mutex
	end       atomic.Uint64 // changed under appending
}

// OpenBlobs opens the file at path, whose index last recorded the length end,
// and creates it if end is zero. Bytes past end were never acknowledged and are
// erased; the rest are durable when it returns. A file shorter than end is
// [ErrCorrupt], so an index must record only a length that [Blobs.Sync] has covered.
func OpenBlobs(path string, end uint64) (*Blobs, error) {
	b, err := openBlobs(path, end)
	if err != nil {
		return nil, fmt.Errorf("open blobs %s: %w", path, err)
	}
	return b, nil
}

func openBlobs(path string, end uint64) (*Blobs, error) {
	flag := os.O_RDWR
	if end == 0 {
		flag |= os.O_CREATE
		if err := makeDir(filepath.Dir(path)); err != nil {
			return nil, err
		}
	}
	file, err := openLocked(path, flag, 0o600)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(trim(file, end), flushFile(file), flushPath(filepath.Dir(path))); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	b := &Blobs{file: file, syncs: newSyncGroup(func() error { return flushFile(file) })}
	b.end.Store(end)
	return b, nil
}

// trim erases what follows end. Truncation alone would leave it in free blocks.
func trim(file *os.File, end uint64) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	size := uint64(info.Size())
	if size < end {
		return fmt.Errorf("%w: the file has %d bytes, and its index records %d", ErrCorrupt, size, end)
	}
	if size == end {
		return nil
	}
	if err := zero(file, end, size); err != nil {
		return err
	}
	if err := flushFile(file); err != nil {
		return err
	}
	return file.Truncate(int64(end))
}

func zero(file *os.File, first, end uint64) error {
	zeros := make([]byte, min(end-first, 1<<20))
	for at := first; at < end; at += uint64(len(zeros)) {
		if _, err := file.WriteAt(zeros[:min(uint64(len(zeros)), end-at)], int64(at)); err != nil {
			return err
		}
	}
	return nil
}

// Append writes the parts back to back and returns the offset of the first.
// Once it returns they survive the death of the process, and after
// [Blobs.Sync] a power cut too. If it fails, the end does not move.
func (b *Blobs) Append(parts ...[]byte) (offset uint64, err error) {
	b.appending.Lock()
	defer b.appending.Unlock()
	offset = b.end.Load()
	joined := bytes.Join(parts, nil) // a copy costs less than a system call for each
	if _, err := b.file.WriteAt(joined, int64(offset)); err != nil {
		return 0, fmt.Errorf("append blob: %w", err)
	}
	// Counted first, so that a Sync covers any End seen before it.
	b.syncs.wrote()
	b.end.Add(uint64(len(joined)))
	return offset, nil
}

// End returns the offset that the next Append will get.
func (b *Blobs) End() uint64 { return b.end.Load() }

// Read returns the size bytes at offset.
func (b *Blobs) Read(offset uint64, size int) ([]byte, error) {
	if end := b.End(); size < 0 || offset > end || uint64(size) > end-offset {
		return nil, fmt.Errorf("read blob of %d bytes at offset %d: the blobs end at %d", size, offset, end)
	}
	blob := make([]byte, size)
	if _, err := b.file.ReadAt(blob, int64(offset)); err != nil {
		return nil, fmt.Errorf("read blob of %d bytes at offset %d: %w", size, offset, err)
	}
	return blob, nil
}

// Sync returns once every Append that returned before the call would survive a
// power cut. It shares flushes and fails for good as [Store.Sync] does, and
// blocks neither Append nor Read.
func (b *Blobs) Sync() error {
	if err := b.syncs.sync(); err != nil {
		return fmt.Errorf("sync blobs: %w", err)
	}
	return nil
}

// Close syncs and closes the file.
func (b *Blobs) Close() error {
	b.appending.Lock()
	defer b.appending.Unlock()
	return errors.Join(b.Sync(), b.file.Close())
}
