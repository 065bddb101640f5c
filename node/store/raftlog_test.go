package store

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/hashicorp/raft"
	"pgregory.net/rapid"
)

func raftOf(t *testing.T, s *Store) *RaftLog {
	t.Helper()
	log, err := s.Raft()
	check(t, err)
	return log
}

// entries returns the entries from and to, inclusive, with size bytes of data each.
func entries(from, to, term uint64, size int) (logs []*raft.Log) {
	for index := from; index <= to; index++ {
		logs = append(logs, &raft.Log{
			Index: index, Term: term, Type: raft.LogConfiguration, Data: bytes.Repeat([]byte{byte(index)}, size),
			Extensions: []byte("ext"), AppendedAt: time.Unix(int64(index), 1),
		})
	}
	return logs
}

func wantEntry(t rapid.TB, log *RaftLog, want *raft.Log) {
	t.Helper()
	var got raft.Log
	if err := log.GetLog(want.Index, &got); err != nil || !reflect.DeepEqual(&got, want) {
		t.Fatalf("entry %d has term %d and %d bytes, %v; want term %d and %d bytes", want.Index, got.Term, len(got.Data), err, want.Term, len(want.Data))
	}
}

// wantLog checks that the log, and the disk under it, hold these entries alone.
func wantLog(t rapid.TB, log *RaftLog, want []*raft.Log) {
	t.Helper()
	var from, to uint64
	if len(want) > 0 {
		from, to = want[0].Index, want[len(want)-1].Index
	}
	first, firstErr := log.FirstIndex()
	last, lastErr := log.LastIndex()
	if err := errors.Join(firstErr, lastErr); err != nil || first != from || last != to {
		t.Fatalf("the log runs from %d to %d, %v; want %d to %d", first, last, err, from, to)
	}
	for _, entry := range want {
		wantEntry(t, log, entry)
	}
	for _, index := range []uint64{0, from - 1, to + 1} {
		if err := log.GetLog(index, new(raft.Log)); err != raft.ErrLogNotFound { //nolint:errorlint // Raft compares with ==.
			t.Fatalf("entry %d: %v, want Raft's own error", index, err)
		}
	}
	keys := 0
	check(t, log.store.iterate([]byte{entryPrefix}, nil, func(*badger.Item) (bool, error) { keys++; return true, nil }))
	if keys != len(want) {
		t.Fatalf("%d entries are stored, want %d", keys, len(want))
	}
}

func TestRaftLogAgreesWithASlice(t *testing.T) {
	log := raftOf(t, openStore(t, t.TempDir()))
	rapid.Check(t, func(t *rapid.T) {
		check(t, log.DeleteRange(0, math.MaxUint64))
		var model []*raft.Log
		for term := range uint64(5) {
			from := rapid.Uint64Range(1, 8).Draw(t, "from")
			to := from + rapid.Uint64Range(0, 5).Draw(t, "more")
			before := slices.DeleteFunc(slices.Clone(model), func(l *raft.Log) bool { return l.Index >= from })
			after := slices.DeleteFunc(slices.Clone(model), func(l *raft.Log) bool { return l.Index <= to })
			switch {
			case rapid.Bool().Draw(t, "store"):
				added, gap := entries(from, to, term, 3), len(before) > 0 && before[len(before)-1].Index != from-1
				if err := log.StoreLogs(added); gap != (err != nil) {
					t.Fatalf("with a gap %v, storing gave %v", gap, err)
				} else if !gap {
					model = append(before, added...)
				}
			case len(before) > 0 && len(after) > 0:
				if log.DeleteRange(from, to) == nil {
					t.Fatal("deleted from the middle of the log")
				}
			default:
				check(t, log.DeleteRange(from, to))
				model = append(before, after...)
			}
			wantLog(t, log, model)
		}
	})
}

func TestRaftLogTakesMoreThanOneTransaction(t *testing.T) {
	s := openStore(t, t.TempDir())
	log := raftOf(t, s)
	all := slices.Concat(entries(1, 30_000, 1, 1), entries(30_001, 30_200, 1, 30<<10), entries(30_201, 30_202, 1, 1<<20))
	check(t, log.StoreLogs(all))
	wantLog(t, log, all)
	check(t, log.DeleteRange(1, 29_999))
	wantLog(t, raftOf(t, reopen(t, s)), all[29_999:])
}

func TestStoreLogsRefusesBadIndexes(t *testing.T) {
	log := raftOf(t, openStore(t, t.TempDir()))
	for _, logs := range [][]*raft.Log{{{Index: 0}}, {{Index: 1}, {Index: 3}}, {{Index: 2}, {Index: 1}}} {
		if log.StoreLogs(logs) == nil {
			t.Errorf("accepted a batch that starts at %d", logs[0].Index)
		}
	}
	check(t, log.StoreLogs(nil))
	wantLog(t, log, nil)
}

func TestRaftChangesAreFlushedOnReturn(t *testing.T) {
	s := openStore(t, t.TempDir())
	log := raftOf(t, s)
	for _, step := range []struct {
		name string
		run  func() error
	}{
		{"StoreLog", func() error { return log.StoreLog(&raft.Log{Index: 1}) }},
		{"DeleteRange", func() error { return log.DeleteRange(1, 1) }},
		{"SetUint64", func() error { return log.SetUint64([]byte("term"), 1) }},
	} {
		before := s.syncs.written.Load()
		if check(t, step.run()); s.syncs.flushed <= before {
			t.Errorf("%s returned before a flush", step.name)
		}
	}
}

func TestRecoveryFinishesAnInterruptedDeletion(t *testing.T) {
	s, all := openStore(t, t.TempDir()), entries(1, 5, 1, 1)
	check(t, raftOf(t, s).StoreLogs(all))
	check(t, s.commit(Op{Key: extentKey, Value: extent{first: 2, last: 3}.encode()}))
	wantLog(t, raftOf(t, reopen(t, s)), all[1:3])
}

func TestRecoveryDropsOnlyATornLastBatch(t *testing.T) {
	// Badger writes the large values of one batch in any order, so each batch has only one.
	all := entries(1, 5, 1, 1)
	all[1], all[3] = entries(2, 2, 1, LargeValueSize)[0], entries(4, 4, 1, LargeValueSize)[0]
	damaged := func(entry *raft.Log) *RaftLog {
		dir := t.TempDir()
		s := openStore(t, dir)
		log := raftOf(t, s)
		check(t, errors.Join(log.StoreLogs(all[:2]), log.StoreLogs(all[2:]), s.Close()))
		damage(t, dir, entry.Data)
		return raftOf(t, openStore(t, dir))
	}
	wantLog(t, damaged(all[3]), all[:3])

	// Badger cuts its newest value log at the first damage, so entry 4 goes too.
	log := damaged(all[1])
	wantEntry(t, log, all[0])
	if err := log.GetLog(2, new(raft.Log)); !errors.Is(err, ErrCorrupt) {
		t.Errorf("an entry of an earlier batch: %v", err)
	}
}

func TestStableStore(t *testing.T) {
	s := openStore(t, t.TempDir())
	log, term, vote := raftOf(t, s), []byte("term"), []byte("vote")
	want := func(wantTerm uint64, wantVote string) {
		t.Helper()
		gotTerm, termErr := log.GetUint64(term)
		gotVote, voteErr := log.Get(vote)
		if err := errors.Join(termErr, voteErr); err != nil || gotTerm != wantTerm || string(gotVote) != wantVote {
			t.Errorf("term %d, vote %q, %v; want %d, %q", gotTerm, gotVote, err, wantTerm, wantVote)
		}
	}
	want(0, "")
	check(t, errors.Join(log.SetUint64(term, math.MaxUint64), log.Set(vote, []byte("n2")), s.Write(set("vote", "unrelated"))))
	log = raftOf(t, reopen(t, s))
	want(math.MaxUint64, "n2")
	if _, err := log.GetUint64(vote); !errors.Is(err, ErrCorrupt) {
		t.Errorf("two bytes as a number: %v", err)
	}
}

func FuzzDecodeEntry(f *testing.F) {
	for _, seed := range [][]byte{encodeEntry(&raft.Log{}), encodeEntry(entries(1, 1, 300, 5)[0]), {0x80, 0, 0, 0, 0}, {0, 0x80, 2, 0, 0}, {0, 0, 0, 1}} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		log, err := decodeEntry(1, b)
		if err == nil && !bytes.Equal(encodeEntry(&log), b) || err != nil && !errors.Is(err, ErrCorrupt) {
			t.Fatalf("%x decodes to %+v, %v", b, log, err)
		}
	})
}

func FuzzDecodeExtent(f *testing.F) {
	for _, e := range []extent{{}, {2, 9, 5}, {9, 2, 0}, {0, 2, 0}} {
		f.Add(e.encode())
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		e, err := decodeExtent(b)
		if err == nil && (!bytes.Equal(e.encode(), b) || e.first > e.last || (e.first == 0) != (e.last == 0)) || err != nil && !errors.Is(err, ErrCorrupt) {
			t.Fatalf("%x decodes to %+v, %v", b, e, err)
		}
	})
}
