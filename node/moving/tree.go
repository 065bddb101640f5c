package moving

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/quorate/quorate/node/child"
	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/node/folder"
)

func keys(items []item) []string {
	keys := make([]string, len(items))
	for i, it := range items {
		keys[i] = it.key
	}
	return keys
}

// PutTree stores each plain file in and below dir as the next version of its path under the
// prefix. It warns of whatever else it finds, and of a tree that [Mover.GetTree] would refuse.
func (m Mover) PutTree(ctx context.Context, prefix, dir string, warn func(text string)) (Moved, error) {
	prefix, err := cleanPrefix(prefix)
	if err != nil {
		return Moved{}, err
	}
	source, err := folder.Scan(dir, func(path, kind string) { warn(fmt.Sprintf("%q is %s, and is not stored", path, kind)) })
	if err != nil {
		return Moved{}, untouched(err)
	}
	defer func() { _ = source.Close() }()
	items := make([]item, len(source.Files))
	for i, file := range source.Files {
		items[i] = item{key: file.Path, size: file.Size}
	}
	if err := name(prefix, items); err != nil {
		return Moved{}, untouched(err)
	}
	if err := folder.Check(keys(items)); err != nil {
		warn(err.Error() + "; `get -r` will refuse the two together")
	}
	moved, err := m.each(ctx, items, func(i int) (int64, error) {
		f, err := source.Open(source.Files[i])
		if err != nil {
			return 0, err
		}
		defer func() { _ = f.Close() }()
		content, err := m.Client.Upload(ctx, items[i].name, f)
		if err == nil {
			_, err = m.do(ctx, child.Request{Op: child.Commit, Name: items[i].name, Content: content})
		}
		return items[i].size, err
	})
	return partly(moved, len(items), err)
}

// GetTree writes the latest version of each object under the prefix to a file in dir, which
// it makes if need be. It replaces files of the same names, and leaves others alone.
func (m Mover) GetTree(ctx context.Context, prefix, dir string) (Moved, error) {
	items, err := m.list(ctx, prefix)
	if err != nil {
		return Moved{}, err
	}
	target, err := folder.Create(dir, keys(items))
	if err != nil {
		return Moved{}, fmt.Errorf("%w; nothing was written: move one away, or fetch them singly with `quorate get -o`", err)
	}
	moved, err := m.each(ctx, items, func(i int) (int64, error) {
		o, err := m.do(ctx, child.Request{Op: child.Locate, Name: items[i].name})
		if errors.Is(err, client.ErrNotFound) {
			return -1, nil // it was deleted since it was listed
		} else if err != nil {
			return 0, err
		}
		r := m.Client.Read(ctx, o)
		defer func() { _ = r.Close() }()
		return r.Size(), target.Write(items[i].key, func(w io.Writer) error {
			_, err := io.Copy(w, r)
			return err
		})
	})
	return partly(moved, len(items), errors.Join(err, target.Close()))
}
