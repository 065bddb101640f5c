package home

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// WriteFile replaces a file atomically and durably, with mode 0600.
func WriteFile(path string, data []byte) error {
	return place(path, data, (*renameio.PendingFile).CloseAtomicallyReplace)
}

// CreateFile is [WriteFile], but fails with [io/fs.ErrExist] rather than replace a file.
func CreateFile(path string, data []byte) error {
	return place(path, data, func(f *renameio.PendingFile) error {
		if err := f.Sync(); err != nil {
			return err
		}
		return os.Link(f.Name(), path)
	})
}

func place(path string, data []byte, commit func(*renameio.PendingFile) error) error {
	// The temporary file stays beside the real one, so no secret touches another disk.
	dir := filepath.Dir(path)
	f, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil {
		err = commit(f)
	}
	if err = errors.Join(err, f.Cleanup()); err != nil {
		return err
	}
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}
