package store

import (
	"os"

	"golang.org/x/sys/unix"
)

// flushFile makes a file's contents and length, or a directory's entries,
// durable. On Linux that includes what was written through any mapping.
func flushFile(file *os.File) error { return control(file, "fdatasync", unix.Fdatasync) }

// claim sets disk space aside for the start of a file, if the file system can.
func claim(file *os.File, size int64) {
	_ = control(file, "fallocate", func(fd int) error { return unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, 0, size) })
}

// release gives the disk space of a stretch of zeros back, if the file system can.
func release(file *os.File, offset, size int64) {
	_ = control(file, "fallocate", func(fd int) error {
		return unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, size)
	})
}
