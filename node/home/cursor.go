package home

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/protocols/fault"
)

// Cursor is the file in which one subscriber keeps its place.
type Cursor struct {
	path string
	lock *os.File
}

// Cursor claims the cursor with that key, until it is closed or the process ends. It fails
// with [fault.ErrBusy] if another subscriber has it.
func (h Home) Cursor(key string) (*Cursor, error) {
	if h.Dir == "" {
		return nil, fault.New(fault.ErrNotFound, "there is no home to keep a cursor in: set %s", DirVariable)
	}
	digest := sha256.Sum256([]byte(key))
	path := filepath.Join(h.Dir, "cursors", fmt.Sprintf("%x", digest[:16]))
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	lock, err := Claim(path + ".lock")
	if err != nil {
		return nil, err
	}
	return &Cursor{path, lock}, nil
}

// Claim opens or creates a file for appending, for one subscriber alone. It fails with
// [fault.ErrBusy] while another has it open.
func Claim(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		err = fault.New(fault.ErrBusy, "another subscriber is using the same place: give each a name or a file of its own")
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Load returns nil if nothing was ever saved.
func (c *Cursor) Load() ([]byte, error) {
	data, err := os.ReadFile(c.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// Save replaces the cursor atomically and durably.
func (c *Cursor) Save(data []byte) error { return WriteFile(c.path, data) }

// Close lets another subscriber have the cursor.
func (c *Cursor) Close() error { return c.lock.Close() }
