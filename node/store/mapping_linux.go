package store

import (
	"os"
	"syscall"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Badger maps its logs into memory. What follows is advice to Linux about those mappings.
// None of it changes any data, so its failures are ignored.

// pageByPage stops reading ahead in a log that grows, or lets it start again. Linux reads ahead in
// runs of hundreds of KiB, and a sync writes all of a run in which one byte was changed through a mapping.
func pageByPage(file *os.File, growing bool) {
	info, statErr := file.Stat()
	self, err := procfs.Self()
	if statErr != nil || err != nil {
		return
	}
	advice := uintptr(unix.MADV_NORMAL)
	if growing {
		advice = unix.MADV_RANDOM
	}
	mappings, _ := self.ProcMaps()
	for _, m := range mappings {
		if m.Inode == info.Sys().(*syscall.Stat_t).Ino {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.StartAddr, m.EndAddr-m.StartAddr, advice)
		}
	}
}

// unmap takes the whole pages of a value in the value log out of the process's memory. They stay
// in the system's cache. Otherwise a node would seem to grow with that log.
func unmap(value []byte) {
	page := os.Getpagesize()
	if first := -int(uintptr(unsafe.Pointer(unsafe.SliceData(value)))) & (page - 1); len(value) >= first+page {
		_ = unix.Madvise(value[first:first+(len(value)-first)/page*page], unix.MADV_DONTNEED)
	}
}
