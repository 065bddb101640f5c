package home

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// WriteFile replaces a file atomically and durably, with mode 0600.
func WriteFile(path string, data []byte) error {
	return WriteFileWith(path, writing(data))
}

// WriteFileWith is [WriteFile] for content that fill writes. If that fails, the file stays as it was.
func WriteFileWith(path string, fill func(*os.File) error) error {
	return place(path, fill, (*renameio.PendingFile).CloseAtomicallyReplace)
}

// createFile is [CreateFileWith] for data that is at hand.
func createFile(path string, data []byte) error { return CreateFileWith(path, writing(data)) }

// CreateFileWith makes a file as [WriteFile] does, with content that fill writes and may read
// back. It fails with [io/fs.ErrExist] rather than replace a file.
func CreateFileWith(path string, fill func(*os.File) error) error {
	return place(path, fill, func(f *renameio.PendingFile) error {
		if err := f.Sync(); err != nil {
			return err
		}
		return os.Link(f.Name(), path)
	})
}

// Streaming adapts a fill that only writes, and may write much. The disk then works while the
// content arrives, and the last sync is short.
func Streaming(fill func(io.Writer) error) func(*os.File) error {
	return func(file *os.File) error {
		s := &streaming{file: file, synced: make(chan error, 1)}
		s.synced <- nil
		return cmp.Or(fill(s), <-s.synced)
	}
}

type streaming struct {
	file     *os.File
	unsynced int
	synced   chan error // holds the result of the last sync, once that has ended
}

func (s *streaming) Write(p []byte) (int, error) {
	const syncEvery = 32 << 20
	if s.unsynced += len(p); s.unsynced >= syncEvery && len(s.synced) > 0 {
		s.unsynced = 0
		earlier := <-s.synced
		go func() {
			err := s.file.Sync()
			uncache(s.file)
			s.synced <- cmp.Or(earlier, err)
		}()
	}
	return s.file.Write(p)
}

func writing(data []byte) func(*os.File) error {
	return func(f *os.File) error {
		_, err := f.Write(data)
		return err
	}
}

func place(path string, fill func(*os.File) error, commit func(*renameio.PendingFile) error) error {
	// The temporary file stays beside the real one, so no secret touches another disk.
	dir := filepath.Dir(path)
	f, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	if err = fill(f.File); err == nil {
		err = commit(f)
	}
	if err = errors.Join(err, f.Cleanup()); err != nil {
		return err
	}
	return SyncDir(dir)
}

// MakeDir durably makes a private folder in one that exists, unless it is there.
func MakeDir(path string) error {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// SyncDir makes a folder's list of files durable.
func SyncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}
