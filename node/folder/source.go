package folder

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// File is a plain file of a [Source].
type File struct {
	Path string // within the folder, with slashes
	Size int64

	info fs.FileInfo
}

// Source is a folder that is being read. It is safe for concurrent use.
type Source struct {
	Files []File
	root  *os.Root
}

// Scan lists the plain files in and below a folder, and checks that each can be read. It
// follows no link and opens nothing else, and tells skipped of each such entry.
func Scan(dir string, skipped func(path, kind string)) (*Source, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	s := &Source{root: root}
	err = fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := root.Lstat(path)
		if err != nil {
			return err
		}
		if !info.Mode().IsRegular() {
			skipped(path, kind(info.Mode()))
			return nil
		}
		file := File{path, info.Size(), info}
		f, err := s.Open(file)
		if err != nil {
			return err
		}
		s.Files = append(s.Files, file)
		return f.Close()
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("read %s: %w", dir, err), root.Close())
	}
	return s, nil
}

// Open opens a file, unless something else has taken its place since the scan.
func (s *Source) Open(file File) (*os.File, error) {
	f, err := s.root.OpenFile(file.Path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // or a pipe would hold it up
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && (!info.Mode().IsRegular() || !os.SameFile(info, file.info)) {
		err = fmt.Errorf("%q was replaced meanwhile; run the command again", file.Path)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Close ends the reading.
func (s *Source) Close() error { return s.root.Close() }
