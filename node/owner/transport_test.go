package owner

import (
	"io"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/roster"
)

// endless is a connection that always has more to read.
type endless struct{ net.Conn }

func (endless) Read(p []byte) (int, error)  { return len(p), nil }
func (endless) Write(p []byte) (int, error) { return len(p), nil }

func TestStreamEndsWithTheMembershipOrPastTheLimit(t *testing.T) {
	admitted := true
	conn := &accepted{Conn: endless{}, admitted: func() bool { return admitted }}
	for range 2 {
		_, err := io.CopyN(io.Discard, conn, maxRequest)
		check(t, err)
		_, err = conn.Write([]byte("an answer"))
		check(t, err)
	}
	if _, err := io.CopyN(io.Discard, &accepted{Conn: endless{}, admitted: conn.admitted}, maxRequest+1); err == nil {
		t.Error("a request over the limit was read")
	}
	admitted = false
	if n, _ := conn.Read(make([]byte, 1)); n != 0 {
		t.Error("a retired owner is still heard")
	}
}

func TestSlowLineIsWaitedForAndADeadOneIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size, perSecond = 4 << 20, 64 << 10
		near, far := net.Pipe()
		go func() {
			for range size / perSecond {
				time.Sleep(time.Second)
				_, _ = io.CopyN(io.Discard, far, perSecond)
			}
		}()
		check(t, near.SetDeadline(time.Now().Add(requestTimeout))) // as Raft does
		_, err := dialed{near}.Write(make([]byte, size))
		check(t, err)
		if _, err := (dialed{near}).Write([]byte{0}); err == nil {
			t.Error("a write that nobody reads succeeded")
		}
	})
}

func TestEntriesThatWouldPanicRaftAreRefused(t *testing.T) {
	check(t, checkRequest(&raft.AppendEntriesRequest{PrevLogEntry: 4, Entries: []*raft.Log{{Index: 5}, {Index: 6}}}))
	for _, entries := range [][]*raft.Log{{nil}, {{Index: 5}}, {{Index: 1}, {Index: 3}}} {
		if checkRequest(&raft.AppendEntriesRequest{Entries: entries}) == nil {
			t.Errorf("%v passed", entries)
		}
	}
}

func TestAppendThatFailsLeavesTheLogAsRaftRemembersIt(t *testing.T) {
	s, err := store.Open(t.TempDir(), slog.New(slog.DiscardHandler))
	check(t, err)
	defer func() { check(t, s.Close()) }()
	entries, err := s.Raft()
	check(t, err)
	log := waryLog{entries, func() *roster.Roster { return signed }, func() int64 { return 2 }}
	check(t, log.StoreLogs([]*raft.Log{{Index: 1}, {Index: 2}, {Index: 3}}))
	for _, c := range []struct {
		entry *raft.Log
		last  uint64
	}{{&raft.Log{Index: 2, Term: 1, Type: 99}, 3}, {&raft.Log{Index: 2, Term: 1}, 2}} {
		check(t, log.DeleteRange(2, 3))
		stored := log.StoreLog(c.entry)
		if last, err := log.LastIndex(); last != c.last || err != nil {
			t.Errorf("after an append that gave %v, the log ends at %d: %v", stored, last, err)
		}
	}
}
