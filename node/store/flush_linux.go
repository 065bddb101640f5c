package store

import (
	"os"

	"golang.org/x/sys/unix"
)

// flushFile makes a file's contents and length, or a directory's entries,
// durable. On Linux that includes what was written through any mapping.
func flushFile(file *os.File) error { return control(file, "fdatasync", unix.Fdatasync) }
