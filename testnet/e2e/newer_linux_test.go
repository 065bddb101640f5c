package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age/plugin"
	"github.com/dgraph-io/badger/v4"
	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/wire"
)

// These tests raise the versions in what a release stored.

const upgrade = "upgrade quorate"

// edit rewrites a file, and returns a function that checks it to be still so, and puts the old one back.
func (s stored) edit(name string, change func([]byte) []byte) (undo func()) {
	s.t.Helper()
	old := s.text(name)
	edited := string(change([]byte(old)))
	if edited == old {
		s.t.Fatalf("%s was not changed", name)
	}
	writeFile(s.t, s.Dir, name, edited)
	return func() {
		s.t.Helper()
		if s.text(name) != edited {
			s.t.Errorf("%s was written over", name)
		}
		writeFile(s.t, s.Dir, name, old)
	}
}

func replacing(old, with string) func([]byte) []byte {
	return func(data []byte) []byte { return bytes.ReplaceAll(data, []byte(old), []byte(with)) }
}

func raising(at int) func([]byte) []byte {
	return func(data []byte) []byte { data[at]++; return data }
}

// only returns the name of the one file that matches.
func (s stored) only(pattern string) string {
	s.t.Helper()
	paths, _ := filepath.Glob(s.path(pattern))
	if len(paths) != 1 {
		s.t.Fatalf("%s matches %q", pattern, paths)
	}
	return strings.TrimPrefix(paths[0], s.Dir)
}

// unknownChange returns the next change of the roster, of a kind that no release has.
func (s stored) unknownChange() *wire.SignedChange {
	s.t.Helper()
	var change wire.Change
	check(s.t, change.UnmarshalVT([]byte{0xf8, 0x7f, 1})) // field 2047
	return s.roster().Sign(s.key("admin"), &change, 1)
}

func TestNewerFilesAreRefused(t *testing.T) {
	t.Parallel()
	s := unpack(t, releases(t)[0])
	recovering := []string{"recover", s.path("files/backup"), "-o", s.path("plain"), "--recovery"}
	for _, c := range []struct {
		file   string
		change func([]byte) []byte
		args   []string
	}{
		{"files/verdict", replacing("verdict 1\n", "verdict 2\n"), []string{"verify", s.path("files/verdict")}},
		{"files/archive", replacing("archive@v1\n", "archive@v2\n"), []string{"verify", s.path("files/archive")}},
		{"files/proof", replacing("proof@v1\n", "proof@v10\n"), []string{"verify", s.path("files/proof")}},
		{"files/backup", replacing("backup@v1\n", "backup@v2\n"), []string{"backup", "--verify", s.path("files/backup")}},
		{"files/backup", replacing("backup@v1\n", "backup@v2\n"), append(recovering, s.recoveryFile())},
		{"files/backup", replacing("backup@v1\n", "backup@v2\n"), []string{"restore", s.path("files/backup"), "--recovery", s.recoveryFile(), s.survivor("n1")}},
		{"recovery.key", replacing("KEY V1", "KEY V2"), append(recovering, s.recoveryFile())},
		{"recovery.key.1", replacing("PART V1", "PART V2"), append(recovering, s.recoveryFile()+".1")},
		{"admin/roster", func(chain []byte) []byte {
			return append(chain, wire.Encode(&wire.Chain{Changes: []*wire.SignedChange{s.unknownChange()}})...)
		}, []string{"status"}},
		{"files/events.cursor", func(note []byte) []byte {
			const lengthAt, formatAt = 4, 13
			clear(note[lengthAt : formatAt-1]) // so that all of the file would be cut off
			note[formatAt]++
			binary.BigEndian.PutUint32(note, crc32.ChecksumIEEE(note[lengthAt:]))
			return note
		}, []string{"sub", "news", "-o", s.path("files/events")}},
	} {
		undo := s.edit(c.file, c.change)
		if r := s.admin.fails(65, c.args...).says(upgrade); strings.Contains(r.stderr, "remove") {
			t.Errorf("the advice on %s is %s", c.file, r.stderr)
		}
		undo()
	}
	if _, err := os.Stat(s.path("plain")); err == nil || s.text("files/events") != "one\ntwo\n" {
		t.Error("a refused command has written")
	}
	s.as("newcomer").fails(65, "join", strings.Replace(s.text("files/token"), "quorate1", "quorate2", 1)).says(upgrade)

	t.Run("age", func(t *testing.T) {
		age := s.alice.in(t).using("age")
		name, data, err := plugin.ParseRecipient(strings.TrimSpace(s.text("files/recipient")))
		check(t, err)
		age.fails(1, "-r", plugin.EncodeRecipient(name, raising(0)(data))).says(upgrade)
		header, rest, _ := strings.Cut(s.text("files/age"), "-> quorate\n")
		start, err := base64.StdEncoding.DecodeString(rest[:4])
		check(t, err)
		age.piping(header+"-> quorate\n"+base64.StdEncoding.EncodeToString(raising(0)(start))+rest[4:]).fails(1, "-d", "-j", "quorate").says(upgrade)
	})
}

// rewrite opens a stopped node's store without regard to its format, sets some keys, and returns all that it held before.
func (s stored) rewrite(node string, set map[string][]byte) map[string][]byte {
	s.t.Helper()
	db, err := badger.Open(badger.DefaultOptions(s.path(node + "/node/store")).WithLogger(nil).WithCompression(0).WithBlockCacheSize(0).WithMemTableSize(16 << 20))
	check(s.t, err)
	all := map[string][]byte{}
	check(s.t, errors.Join(db.Update(func(txn *badger.Txn) (err error) {
		keys := txn.NewIterator(badger.IteratorOptions{})
		defer keys.Close()
		for keys.Rewind(); keys.Valid() && err == nil; keys.Next() {
			all[string(keys.Item().Key())], err = keys.Item().ValueCopy(nil)
		}
		for key, value := range set {
			err = errors.Join(err, txn.Set([]byte(key), value))
		}
		return err
	}), db.Close()))
	return all
}

func numbered(prefix string, n uint64) string {
	return string(binary.BigEndian.AppendUint64([]byte(prefix), n))
}

func TestNodeDoesNotStartOnNewerData(t *testing.T) {
	t.Parallel()
	s := unpack(t, releases(t)[0])
	var checkpoint wire.Checkpoint
	check(t, checkpoint.UnmarshalVT(s.rewrite("n3", nil)["cp"]))
	batch := &wire.Batch{Head: &wire.Signed{Body: wire.Encode(&wire.Head{Format: 2})}}
	for _, c := range []struct {
		node, says, key string
		value           []byte
	}{
		{"n1", "store", "\x00f", []byte{2}},
		{"n3", "a journal", numbered("j", checkpoint.Next), wire.Encode(batch)},
		{"n5", "roster change", numbered("r", uint64(s.roster().Epoch())+1), wire.Encode(s.unknownChange())},
	} {
		before, blobs := s.rewrite(c.node, map[string][]byte{c.key: c.value}), s.text(c.node+"/node/blobs")
		before[c.key] = c.value
		s.as(c.node).fails(65, "node").says(c.says, upgrade)
		if !maps.EqualFunc(s.rewrite(c.node, nil), before, bytes.Equal) || s.text(c.node+"/node/blobs") != blobs {
			t.Errorf("%s has changed its data, after it refused the %s", c.node, c.says)
		}
	}

	newer := &raft.Log{Data: wire.Encode(&wire.Entry{Format: 2})}
	s.withLog("n2", func(log *store.RaftLog, shipments []*raft.Log) {
		last, err := log.LastIndex()
		newer.Index, newer.Term = last+1, shipments[len(shipments)-1].Term
		check(t, errors.Join(err, log.StoreLog(newer)))
	})
	s.as("n2").fails(65, "node").says("Raft log", upgrade)
	s.withLog("n2", func(log *store.RaftLog, _ []*raft.Log) {
		var kept raft.Log
		if check(t, log.GetLog(newer.Index, &kept)); !bytes.Equal(kept.Data, newer.Data) {
			t.Errorf("the entry has become %x", kept.Data)
		}
	})
}

func TestRunningSwarmLeavesNewerDataAlone(t *testing.T) {
	t.Parallel()
	s := unpack(t, releases(t)[0])
	record := &wire.Signed{Body: wire.Encode(&wire.Hist{Format: history.LargeFormat + 1, Name: "future", Version: 1})}
	head := &wire.Mark{Version: 1, Fence: 1, Hash: new(history.HashOf(record))[:]}
	object := &wire.Object{Head: head, Committed: head, Copy: &wire.Copy{Record: record}, Whole: 1}
	for _, node := range storedNodes {
		db, err := store.Open(s.path(node+"/node/store"), slog.New(slog.DiscardHandler))
		check(t, err)
		check(t, errors.Join(db.Write(store.Op{Key: []byte("ofuture"), Value: wire.Encode(object)},
			store.Op{Key: append([]byte(numbered("vfuture\x00", 1)), head.Hash...), Value: wire.Encode(object.Copy)}), db.Close()))
	}
	defer s.edit(s.only("n2/node/fragments/*"), raising(len("QFRAG\x00")))()
	defer s.edit("n3/node/share.key", raising(0))()
	defer s.edit(s.only("n5/node/verdicts/*"), replacing("verdict 1\n", "verdict 2\n"))()
	defer s.edit(s.only("bob/cursors/"+strings.Repeat("?", 32)), raising(1))()

	nodes := s.runAll()
	for _, name := range []string{"n2", "n3", "n5"} {
		nodes[name].await(&nodes[name].stderr, upgrade)
	}
	s.bob.fails(65, "sub", "news", "--name", "reader").says("cursor", upgrade)
	for _, command := range []string{"get", "history"} {
		s.bob.fails(65, command, "future", "--timeout", "1m").says("record", upgrade)
	}
	s.bob.gets("prod/doc", "second", "--timeout", "1m")
}
