package access

import (
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

func TestUsageIsCountedOnceAndKept(t *testing.T) {
	dir, alice := t.TempDir(), rostertest.Key("alice")
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	s, err := store.Open(filepath.Join(dir, "store"), slog.New(slog.DiscardHandler))
	must(err)
	defer func() { must(s.Close()) }()
	record := history.Sign(receipt.Notary{Scheme: receipt.Ed25519{}}, alice, &wire.Hist{Name: "doc", Version: 1, Size: 5000, Body: []byte("digest")})
	// session opens the disk, checks what it counts, and writes what f changes.
	session := func(want uint64, f func(*disk)) {
		t.Helper()
		d, err := openDisk(s, filepath.Join(dir, "blobs"))
		must(err)
		if got := d.usage.of(alice.Public()); got != want || d.usage.sum() != want {
			t.Errorf("alice stores %d bytes of %d, want %d", got, d.usage.sum(), want)
		}
		f(d)
		must(s.Write(d.take().ops()...))
		must(d.blobs.Close())
	}
	add := func(d *disk) { d.AddCopy("doc", record.Mark(), record.Signed, nil, nil) }

	session(0, func(d *disk) { // as the first release left it
		add(d)
		clear(d.filling.usage)
		d.filling.counted = false
	})
	session(6024, func(*disk) {})
	session(6024, func(d *disk) { d.Erase(record, d.Copy("doc", record.Mark())) })
	session(0, add)
}
