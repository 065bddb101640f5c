package store

import (
	"bytes"
	"fmt"
)

// blockSize is the unit in which file systems most often give space back.
const blockSize = 4096

// Extent is a stretch of a [Blobs] file.
type Extent struct{ Offset, Size uint64 }

// Erase durably overwrites the extents with zeros, and then gives their blocks back to the
// file system. No offset changes.
func (b *Blobs) Erase(extents []Extent) error {
	if err := b.erase(extents); err != nil {
		return fmt.Errorf("erase blobs: %w", err)
	}
	return nil
}

func (b *Blobs) erase(extents []Extent) error {
	for _, e := range extents {
		if end := b.End(); e.Offset > end || e.Size > end-e.Offset {
			return fmt.Errorf("%w: %d bytes at offset %d lie past the end at %d", ErrCorrupt, e.Size, e.Offset, end)
		}
		if err := zero(b.file, e.Offset, e.Offset+e.Size); err != nil {
			return err
		}
	}
	// A hole alone would leave the bytes in free blocks.
	b.syncs.wrote()
	if err := b.syncs.sync(); err != nil {
		return err
	}
	for _, e := range extents {
		// A block at either end goes too, once the blobs that share it are erased.
		first, end := e.Offset/blockSize*blockSize, (e.Offset+e.Size+blockSize-1)/blockSize*blockSize
		if !b.blank(first) {
			first += blockSize
		}
		if first < end && !b.blank(end-blockSize) {
			end -= blockSize
		}
		if first < end {
			release(b.file, int64(first), int64(end-first))
		}
	}
	return nil
}

// blank reports whether a block is all zeros, and past any append.
func (b *Blobs) blank(offset uint64) bool {
	block, err := b.Read(offset, blockSize)
	return err == nil && bytes.Count(block, []byte{0}) == blockSize
}
