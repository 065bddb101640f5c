package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
)

// watchFlushes returns a function that syncs, and names the files that this flushed.
func watchFlushes(t *testing.T, s *Store) func() []string {
	var flushed []string
	s.files.flushFile = func(file *os.File) error {
		if file == s.dir {
			flushed = append(flushed, ".")
		} else {
			flushed = append(flushed, filepath.Base(file.Name()))
		}
		return flushFile(file)
	}
	return func() []string {
		flushed = nil
		check(t, s.Sync())
		return flushed
	}
}

func TestSyncFlushesWhatWasWritten(t *testing.T) {
	s := openStore(t, t.TempDir())
	sync := watchFlushes(t, s)
	for _, step := range []struct {
		what string
		ops  []Op
		want []string
	}{
		{"a small value", []Op{set("k", "v")}, []string{"00001.mem"}},
		{"nothing", nil, nil},
		{"a large value", []Op{set("k", strings.Repeat("v", LargeValueSize))}, []string{"000001.vlog", "00001.mem"}},
		{"a deletion", []Op{{Key: []byte("k"), Delete: true}}, []string{"00001.mem"}},
	} {
		check(t, s.Write(step.ops...))
		if got := sync(); !slices.Equal(got, step.want) {
			t.Errorf("after %s, Sync flushes %q, want %q", step.what, got, step.want)
		}
	}
}

func TestSyncFollowsBadgerToNewLogs(t *testing.T) {
	for want, size := range map[string]int{"00002.mem": LargeValueSize - 1, "000002.vlog": 2 * LargeValueSize} {
		s := openStore(t, t.TempDir())
		sync, value := watchFlushes(t, s), strings.Repeat("v", size)
		for i := range 600 {
			check(t, s.Write(set(fmt.Sprint(i), value)))
		}
		if got := sync(); !slices.Contains(got, want) || got[len(got)-1] != "." {
			t.Errorf("Sync flushes %q, want %s and then the directory", got, want)
		}
	}
}

func TestSyncsShareAFlushThatBeganAfterTheirWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		flushes, finish := 0, make(chan error)
		g := newSyncGroup(func() error { flushes++; return <-finish })
		returned := make(chan error, 4)
		var callers sync.WaitGroup
		for range cap(returned) {
			g.wrote()
			callers.Go(func() { returned <- g.sync() })
			synctest.Wait()
		}
		for _, want := range []int{1, 4} {
			finish <- nil
			if synctest.Wait(); len(returned) != want {
				t.Errorf("%d syncs have returned, want %d", len(returned), want)
			}
		}
		if callers.Wait(); flushes != 2 {
			t.Errorf("%d flushes, want 2", flushes)
		}
	})
}

func TestFailedSyncFailsForGood(t *testing.T) {
	failure := errors.New("input/output error")
	next := failure
	g := newSyncGroup(func() (err error) { err, next = next, nil; return err })
	for i := range 2 {
		g.wrote()
		if err := g.sync(); !errors.Is(err, failure) {
			t.Errorf("sync %d: %v", i+1, err)
		}
	}
	if err := g.syncAfter(func() { t.Error("work ran after the failure") }); !errors.Is(err, failure) {
		t.Errorf("syncAfter: %v", err)
	}
}

func TestCollectWithoutGarbageKeepsEverything(t *testing.T) {
	s := openStore(t, t.TempDir())
	check(t, s.Write(set("k", roundValue(2))))
	if rewrote, err := s.collect(); rewrote || err != nil {
		t.Errorf("collect = %v, %v", rewrote, err)
	}
	wantValue(t, s, "k", roundValue(2))
}
