package store

import (
	"fmt"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// reserve is the room left for flushes, compactions and deletions. Badger
	// writes through mapped files, so a full disk kills it with SIGBUS.
	reserve = 128 << 20
	// recheckAfter is how many bytes are admitted on one look at the disk.
	recheckAfter = 1 << 20
)

// Free returns how many bytes this user can still write to the store's disk.
func (s *Store) Free() (uint64, error) {
	var fs unix.Statfs_t
	if err := unix.Statfs(s.dir.Name(), &fs); err != nil {
		return 0, fmt.Errorf("measure free space in %s: %w", s.dir.Name(), err)
	}
	return fs.Bavail * uint64(fs.Bsize), nil
}

// A spaceGuard refuses writes that would eat into the reserve.
type spaceGuard struct {
	free func() (uint64, error)

	mu     sync.Mutex
	credit int // bytes to admit before looking again
}

func (g *spaceGuard) admit(size int) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if size <= g.credit {
		g.credit -= size
		return nil
	}
	g.credit = 0
	free, err := g.free()
	if err != nil {
		return err
	}
	if free < reserve+uint64(size) {
		return fmt.Errorf("%w: %d MiB are free, and the store keeps %d MiB in reserve", ErrDiskFull, free>>20, reserve>>20)
	}
	g.credit = recheckAfter
	return nil
}
