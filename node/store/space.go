package store

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// reserve is the room left for flushes, compactions and deletions. Badger
	// writes through mapped files, so a full disk kills it with SIGBUS.
	reserve = 128 << 20
	// memLogSize is more than a memtable's log grows to. It is claimed in advance,
	// because another program can take the reserve, and Raft must still save its term.
	memLogSize = memTableSize * 5 / 4
	// valueLogSize is claimed likewise, for the values that were admitted just before.
	valueLogSize = maxValueSize + 8<<20
	// tableRoom is more than the tables that compactions write at one time.
	tableRoom = 2 * memTableSize
)

// Free returns how many bytes this user can still write to the store's disk.
func (s *Store) Free() (uint64, error) {
	var fs unix.Statfs_t
	if err := unix.Statfs(s.dir.Name(), &fs); err != nil {
		return 0, fmt.Errorf("measure free space in %s: %w", s.dir.Name(), err)
	}
	return fs.Bavail * uint64(fs.Bsize), nil
}

// A spaceGuard refuses writes that would eat into the reserve. It looks at the disk
// for each one, since others may be filling it too.
type spaceGuard struct {
	free func() (uint64, error)
}

func (g spaceGuard) admit(size int) error {
	if size == 0 {
		return nil
	}
	free, err := g.free()
	if err == nil && free < reserve+uint64(size) {
		return fmt.Errorf("%w: %d MiB are free, and the store keeps %d MiB in reserve", ErrDiskFull, free>>20, reserve>>20)
	}
	return err
}

// roomy reports whether a value log can be claimed without bringing the store near its reserve.
func (g spaceGuard) roomy() bool { return g.admit(2*valueLogSize) == nil }

// awaitTableRoom holds a compaction back while another program has the reserve.
func (g spaceGuard) awaitTableRoom(closing <-chan struct{}) {
	for {
		if free, err := g.free(); err != nil || free >= tableRoom {
			return
		}
		select {
		case <-closing:
			return
		case <-time.After(100 * time.Millisecond):
		}
	}
}
