package home

import (
	"os"

	"golang.org/x/sys/unix"
)

// uncache drops what is synced of a file from the system's cache. A long file then goes through
// the same few pages, and pushes nothing else out.
func uncache(file *os.File) { _ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED) } // at worst it stays
