package store

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

// openBlobsAt leaves closing to the caller.
func openBlobsAt(t *testing.T, path string, end uint64) *Blobs {
	t.Helper()
	b, err := OpenBlobs(path, end)
	check(t, err)
	return b
}

func wantBlob(t *testing.T, b *Blobs, offset uint64, want string) {
	t.Helper()
	if got, err := b.Read(offset, len(want)); err != nil || string(got) != want {
		t.Errorf("at %d: %q, %v; want %q", offset, got, err, want)
	}
}

func TestConcurrentAppendsKeepTheirPartsTogether(t *testing.T) {
	b := openBlobsAt(t, filepath.Join(t.TempDir(), "new", "blobs"), 0)
	var writers sync.WaitGroup
	for i := range 50 {
		writers.Go(func() {
			offset, err := b.Append(fmt.Appendf(nil, "%02d", i), nil, []byte("body"))
			if err := errors.Join(err, b.Sync()); err != nil {
				t.Error(err)
			}
			wantBlob(t, b, offset, fmt.Sprintf("%02dbody", i))
		})
	}
	if writers.Wait(); b.End() != 300 {
		t.Errorf("the blobs end at %d", b.End())
	}
	for offset, size := range map[uint64]int{0: -1, 1: 300, 301: 0, 2: math.MaxInt, math.MaxUint64: 2} {
		if _, err := b.Read(offset, size); err == nil {
			t.Errorf("read %d bytes at %d", size, offset)
		}
	}
	check(t, b.Close())
}

func TestOpenBlobsTrimsWhatWasNeverAcknowledged(t *testing.T) {
	for _, tail := range []int{0, 1, 1<<20 + 1} {
		path := filepath.Join(t.TempDir(), "blobs")
		check(t, os.WriteFile(path, append([]byte("kept"), make([]byte, tail)...), 0o644))
		b := openBlobsAt(t, path, 4)
		offset, err := b.Append([]byte("!"))
		check(t, errors.Join(err, b.Close()))
		if got, err := os.ReadFile(path); err != nil || offset != 4 || string(got) != "kept!" {
			t.Errorf("a tail of %d: appended at %d, leaving %.20q, %v", tail, offset, got, err)
		}
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("the file is %v, %v", info, err)
		}
	}
}

func TestOpenBlobsRefuses(t *testing.T) {
	path := filepath.Join(t.TempDir(), "blobs")
	if _, err := OpenBlobs(path, 4); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
	check(t, os.WriteFile(path, []byte("kept"), 0o600))
	if _, err := OpenBlobs(path, 5); !errors.Is(err, ErrCorrupt) {
		t.Errorf("a short file: %v", err)
	}
	b := openBlobsAt(t, path, 4)
	if _, err := OpenBlobs(path, 0); !errors.Is(err, ErrInUse) {
		t.Errorf("a file in use: %v", err)
	}
	wantBlob(t, b, 0, "kept")
	check(t, b.Close())
}
