// Package folder maps objects to the files of a folder, and back. No name and no link
// makes it read or write outside the folder.
package folder

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/quorate/quorate/protocols/fault"
)

// maxSegment is the longest name of a file, in bytes, that common file systems take.
const maxSegment = 255

// place is a file or folder that a name needs.
type place struct {
	path, name string
	isDir      bool
}

// plan returns the places of the files, each folder before what is in it. It is as strict
// as a file system that ignores case, so that a tree comes out the same everywhere.
func plan(files []string) ([]place, error) {
	places, fold := map[string]place{}, cases.Fold()
	for _, name := range files {
		if !fs.ValidPath(name) || name == "." {
			return nil, fault.New(fault.ErrInvalid, "%q is not a path within a folder", name)
		}
		for p := (place{name, name, false}); p.path != "."; p = (place{path.Dir(p.path), name, true}) {
			if len(path.Base(p.path)) > maxSegment {
				return nil, fault.New(fault.ErrInvalid, "%q has a part over the %d bytes that a file's name may have", name, maxSegment)
			}
			key := norm.NFD.String(fold.String(norm.NFD.String(p.path)))
			other, taken := places[key]
			if !taken {
				places[key] = p
			} else if other.path != p.path {
				return nil, fault.New(fault.ErrInvalid, "%q and %q collide as paths, because they differ only in case", other.name, name)
			} else if !other.isDir || !p.isDir {
				return nil, fault.New(fault.ErrInvalid, "%q and %q collide as paths, because %q would be both a file and a folder", other.name, name, p.path)
			} else {
				break
			}
		}
	}
	return slices.SortedFunc(maps.Values(places), func(a, b place) int { return strings.Compare(a.path, b.path) }), nil
}

// Check says why [Create] would refuse the paths in any folder, if it would.
func Check(files []string) error {
	_, err := plan(files)
	return err
}

// Target is a folder that is being filled. It is safe for concurrent use.
type Target struct {
	root *os.Root
	dirs []string
}

// Create makes a folder ready for files at those slash-separated paths. It changes nothing
// if two of them collide, or if anything but a plain file or folder is in the way of one.
func Create(dir string, files []string) (*Target, error) {
	places, err := plan(files)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	t := &Target{root: root, dirs: []string{"."}}
	if err := t.prepare(places); err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return t, nil
}

func (t *Target) prepare(places []place) error {
	for _, p := range places {
		info, err := t.root.Lstat(p.path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err == nil && (p.isDir && !info.IsDir() || !p.isDir && !info.Mode().IsRegular()) {
			return fault.New(fault.ErrInvalid, "%q is in the way of %q, being %s", path.Join(t.root.Name(), p.path), p.name, kind(info.Mode()))
		}
		if p.isDir {
			t.dirs = append(t.dirs, p.path)
		}
	}
	for _, dir := range t.dirs[1:] {
		if err := t.root.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	return nil
}

func kind(mode fs.FileMode) string {
	switch {
	case mode.IsRegular():
		return "a file"
	case mode.IsDir():
		return "a folder"
	case mode&fs.ModeSymlink != 0:
		return "a symbolic link"
	}
	return "a special file"
}

// Write replaces one of the files atomically, with mode 0600. If fill fails, it stays as it was.
func (t *Target) Write(name string, fill func(io.Writer) error) error {
	// A temporary name that held the real one could be too long.
	pending := path.Join(path.Dir(name), ".quorate-"+rand.Text())
	f, err := t.root.OpenFile(pending, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = fill(f); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = t.root.Rename(pending, name)
	}
	if err != nil {
		return errors.Join(err, t.root.Remove(pending))
	}
	return nil
}

// Close makes what was written durable.
func (t *Target) Close() error {
	for _, dir := range t.dirs {
		d, err := t.root.Open(dir)
		if err == nil {
			err = errors.Join(d.Sync(), d.Close())
		}
		if err != nil {
			return errors.Join(fmt.Errorf("sync %s: %w", t.root.Name(), err), t.root.Close())
		}
	}
	return t.root.Close()
}
