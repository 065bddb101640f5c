package home

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
)

// The versions that a home has seen are spread over 256 files by the first byte of
// their key, so that a look-up reads one small file however many there are. A file
// is a row of records, the one that changed last at its end: key, version, hash and
// a checksum. A record that is damaged is forgotten, and so never raises an alarm.
const (
	keySize      = len(SeenKey{})
	checkedSize  = keySize + 8 + len(receipt.Hash{})
	recordSize   = checkedSize + crc32.Size
	maxShardSize = 1024 * recordSize

	// lockPatience bounds the wait for a process that froze while it was saving.
	lockPatience = 5 * time.Second
)

// SeenKey stands for one name in one swarm.
type SeenKey [16]byte

// SeenKeyOf derives the key of a name.
func SeenKeyOf(swarm receipt.Hash, name string) SeenKey {
	hash := receipt.Digest("seen", swarm[:], []byte(name))
	return SeenKey(hash[:])
}

// Seen is a version of an object. The zero value is none.
type Seen struct {
	Version uint64
	Hash    receipt.Hash
}

// SeenDir returns the folder with the versions that the home has seen. It is empty
// if the swarm came from the environment, and then nothing is kept.
func (h Home) SeenDir() string {
	if h.token != "" {
		return ""
	}
	return filepath.Join(h.Dir, "seen")
}

func (h Home) shardPath(shard byte) string {
	return filepath.Join(h.SeenDir(), fmt.Sprintf("%02x", shard))
}

func (h Home) readShard(shard byte) ([]byte, error) {
	f, err := os.Open(h.shardPath(shard))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var records bytes.Buffer
	if info, err := f.Stat(); err == nil {
		records.Grow(int(min(info.Size(), int64(maxShardSize))) + bytes.MinRead)
	}
	_, err = records.ReadFrom(io.LimitReader(f, int64(maxShardSize)))
	return records.Bytes()[:records.Len()/recordSize*recordSize], errors.Join(err, f.Close())
}

// find returns what the records hold for a key, and where.
func find(records []byte, key SeenKey) (seen Seen, offset int) {
	for record := range slices.Chunk(records, recordSize) {
		if SeenKey(record) == key && crc32.ChecksumIEEE(record[:checkedSize]) == binary.BigEndian.Uint32(record[checkedSize:]) {
			return Seen{binary.BigEndian.Uint64(record[keySize:]), receipt.Hash(record[keySize+8:])}, offset
		}
		offset += recordSize
	}
	return Seen{}, offset
}

func appendRecord(records []byte, key SeenKey, seen Seen) []byte {
	records = append(binary.BigEndian.AppendUint64(append(records, key[:]...), seen.Version), seen.Hash[:]...)
	return binary.BigEndian.AppendUint32(records, crc32.ChecksumIEEE(records[len(records)-checkedSize:]))
}

// Seen returns the highest version that was saved for a key. It waits for no lock.
func (h Home) Seen(key SeenKey) (Seen, error) {
	if h.SeenDir() == "" {
		return Seen{}, nil
	}
	records, err := h.readShard(key[0])
	seen, _ := find(records, key)
	return seen, err
}

// SaveSeen keeps those of the versions that are higher than the home's. Any number
// of processes may do so at once. Nothing is synced, so a power cut can make the home
// forget, as it does the names that changed least lately once it has about 260,000.
func (h Home) SaveSeen(versions map[SeenKey]Seen) error {
	if h.SeenDir() == "" || len(versions) == 0 {
		return nil
	}
	if err := os.Mkdir(h.SeenDir(), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	shards := map[byte][]SeenKey{}
	for key := range versions {
		shards[key[0]] = append(shards[key[0]], key)
	}
	for shard, keys := range shards {
		if err := h.saveShard(shard, keys, versions); err != nil {
			return err
		}
	}
	return nil
}

func (h Home) saveShard(shard byte, keys []SeenKey, versions map[SeenKey]Seen) error {
	lock, err := lockDir(h.SeenDir())
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }() // nothing was written to it
	records, err := h.readShard(shard)
	if err != nil {
		return err
	}
	for _, key := range keys {
		if old, at := find(records, key); versions[key].Version > old.Version {
			records = appendRecord(slices.Delete(records, at, min(at+recordSize, len(records))), key, versions[key])
		}
	}
	next := filepath.Join(h.SeenDir(), "next")
	if err := os.WriteFile(next, records[max(0, len(records)-maxShardSize):], 0o600); err != nil {
		return err
	}
	return os.Rename(next, h.shardPath(shard))
}

// lockDir takes a lock that lasts until the result is closed.
func lockDir(path string) (*os.File, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		if err = syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			return dir, nil
		} else if !errors.Is(err, syscall.EWOULDBLOCK) || time.Since(start) > lockPatience {
			return nil, errors.Join(fmt.Errorf("lock %s: %w", path, err), dir.Close())
		}
	}
}
