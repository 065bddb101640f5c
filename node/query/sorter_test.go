package query

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/protocols/audit"
)

func proceed() error { return nil }

// As in a search, one sorter is read while the next is filled.
func TestSortersShareBoundedMemory(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		space := &scratch{dir: dir, memory: rapid.IntRange(0, 2000).Draw(t, "memory"), admit: proceed, tick: proceed}
		defer space.close()
		items := rapid.SliceOfN(rapid.SliceOfN(rapid.Byte(), 1, 20), 0, 200).Draw(t, "items")
		add := func(to audit.Sorter, item []byte) {
			if err := to.Add(item); err != nil || space.held > space.memory {
				t.Fatalf("%d bytes are held, of %d: %v", space.held, space.memory, err)
			}
		}
		first, second := space.sorter(), space.sorter()
		for _, item := range items {
			add(first, item)
		}
		for _, from := range []audit.Sorter{first, second} {
			for _, want := range append(slices.SortedFunc(slices.Values(items), bytes.Compare), nil) {
				if got, err := from.Next(); err != nil || !bytes.Equal(got, want) {
					t.Fatalf("got %x, %v; want %x", got, err, want)
				}
				if from == first && want != nil {
					add(second, want)
				}
			}
		}
		if files, err := os.ReadDir(dir); err != nil || len(files) > 0 {
			t.Fatalf("a crash would leave %v, %v", files, err)
		}
	})
}

func TestASortStopsShortOfAFullDisk(t *testing.T) {
	full := errors.New("full")
	space := &scratch{dir: t.TempDir(), admit: func() error { return full }, tick: proceed}
	if err := space.sorter().Add([]byte("x")); !errors.Is(err, full) || space.size != 0 {
		t.Errorf("got %v after %d bytes", err, space.size)
	}
}
