package home

import (
	"encoding/binary"
	"os"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/crypto/receipt"
)

// keyIn returns the i-th key of one file.
func keyIn(shard byte, i int) SeenKey {
	key := SeenKey{shard}
	binary.BigEndian.PutUint32(key[1:], uint32(i))
	return key
}

type reporter interface {
	Helper()
	Errorf(string, ...any)
}

func saveSeen(t reporter, h Home, versions map[SeenKey]Seen) {
	t.Helper()
	if err := h.SaveSeen(versions); err != nil {
		t.Errorf("save: %v", err)
	}
}

func hasSeen(t reporter, h Home, key SeenKey, want Seen) {
	t.Helper()
	if got, err := h.Seen(key); got != want || err != nil {
		t.Errorf("for %x the home has %v (error %v), want %v", key, got, err, want)
	}
}

func TestHomeKeepsTheFirstOfTheHighestVersions(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		h, model := At(t.TempDir()), map[SeenKey]Seen{}
		keys := rapid.SampledFrom([]SeenKey{keyIn(0, 0), keyIn(0, 1), keyIn(0, 2), keyIn(255, 0)})
		seen := rapid.Custom(func(rt *rapid.T) Seen {
			return Seen{rapid.Uint64Range(1, 5).Draw(rt, "version"), receipt.Hash{31: rapid.Byte().Draw(rt, "hash")}}
		})
		for _, versions := range rapid.SliceOfN(rapid.MapOfN(keys, seen, 1, 3), 1, 6).Draw(rt, "saves") {
			saveSeen(rt, h, versions)
			for key, s := range versions {
				if s.Version > model[key].Version {
					model[key] = s
				}
			}
		}
		for key, want := range model {
			hasSeen(rt, h, key, want)
		}
		hasSeen(rt, h, keyIn(0, 3), Seen{})
	})
}

func TestSaversAtOnceLoseNothing(t *testing.T) {
	const savers, rounds = 8, 20
	h := At(t.TempDir())
	var all sync.WaitGroup
	for i := range savers {
		all.Go(func() {
			for version := range uint64(rounds) {
				saveSeen(t, h, map[SeenKey]Seen{keyIn(7, i): {Version: version + 1}})
				hasSeen(t, h, keyIn(7, i), Seen{Version: version + 1})
			}
		})
	}
	all.Wait()
	for i := range savers {
		hasSeen(t, h, keyIn(7, i), Seen{Version: rounds})
	}
}

func TestFullFileForgetsWhatChangedLeastLately(t *testing.T) {
	h, rest := At(t.TempDir()), map[SeenKey]Seen{}
	for i := 2; i < maxShardSize/recordSize; i++ {
		rest[keyIn(7, i)] = Seen{Version: 1}
	}
	for _, versions := range []map[SeenKey]Seen{{keyIn(7, 0): {Version: 1}}, {keyIn(7, 1): {Version: 1}}, rest, {keyIn(7, 0): {Version: 2}}, {keyIn(7, -1): {Version: 1}}} {
		saveSeen(t, h, versions)
	}
	hasSeen(t, h, keyIn(7, 0), Seen{Version: 2})
	hasSeen(t, h, keyIn(7, 1), Seen{})
	hasSeen(t, h, keyIn(7, 2), Seen{Version: 1})
	hasSeen(t, h, keyIn(7, -1), Seen{Version: 1})
}

func TestDamagedRecordIsForgotten(t *testing.T) {
	h, key := At(t.TempDir()), keyIn(7, 0)
	saveSeen(t, h, map[SeenKey]Seen{key: {Version: 1}})
	for i := range recordSize {
		record := appendRecord(nil, key, Seen{Version: 5})
		record[i] ^= 1
		for _, damaged := range [][]byte{record, record[:i]} {
			if err := os.WriteFile(h.shardPath(7), damaged, 0o600); err != nil {
				t.Fatal(err)
			}
			hasSeen(t, h, key, Seen{})
		}
	}
}

func FuzzSeenFile(f *testing.F) {
	key := keyIn(7, 0)
	f.Add(appendRecord(nil, key, Seen{Version: 5}))
	f.Add([]byte("cut short"))
	h := At(f.TempDir())
	saveSeen(f, h, map[SeenKey]Seen{key: {Version: 1}})
	f.Fuzz(func(t *testing.T, file []byte) {
		if err := os.WriteFile(h.shardPath(7), file, 0o600); err != nil {
			t.Fatal(err)
		}
		want, _ := h.Seen(key)
		saveSeen(t, h, map[SeenKey]Seen{key: {Version: 3}})
		if want.Version < 3 {
			want = Seen{Version: 3}
		}
		hasSeen(t, h, key, want)
	})
}
