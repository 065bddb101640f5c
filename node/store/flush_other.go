//go:build !linux

package store

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// flushFile makes a file's contents and length, or a directory's entries,
// durable. Only msync is promised to cover what was written through a mapping,
// and on macOS only File.Sync empties the drive's cache, so it takes both.
func flushFile(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Mode().IsRegular() && info.Size() > 0 {
		if err := control(file, "msync", func(fd int) error {
			mapped, err := unix.Mmap(fd, 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
			if err != nil {
				return err
			}
			return errors.Join(unix.Msync(mapped, unix.MS_SYNC), unix.Munmap(mapped))
		}); err != nil {
			return err
		}
	}
	return file.Sync()
}

// claim does nothing here, which leaves only the reserve.
func claim(*os.File, int64) {}

func release(*os.File, int64, int64) {}
