package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/ristretto/v2/z"
)

// checkTables reads all tables through, since a block that fails its check later reads as
// absent keys. Badger can do that as it opens, but then panics over a bad one.
func checkTables(opts badger.Options) error {
	file, err := os.Open(filepath.Join(opts.Dir, badger.ManifestFilename))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	manifest, _, err := badger.ReplayManifestFile(file, opts.ExternalMagicVersion, opts)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	for id := range manifest.Tables {
		if err := checkTable(table.NewFilename(id, opts.Dir)); err != nil {
			return err
		}
	}
	return nil
}

func checkTable(path string) (err error) {
	mapped, err := z.OpenMmapFile(path, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer func() {
		if recover() != nil || err != nil {
			err = fmt.Errorf("%w: %s fails its checksums", ErrCorrupt, filepath.Base(path))
		}
		err = errors.Join(err, z.Munmap(mapped.Data), mapped.Fd.Close())
	}()
	t, err := table.OpenTable(mapped, table.Options{ChkMode: options.OnBlockRead})
	if err != nil {
		return err
	}
	return t.VerifyChecksum()
}
