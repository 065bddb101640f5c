package owner

import (
	"log/slog"
	"math"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/roster"
)

func TestLogRefusesWhatWouldCrashRaftOrUndoACommit(t *testing.T) {
	s, err := store.Open(t.TempDir(), slog.New(slog.DiscardHandler))
	check(t, err)
	defer func() { check(t, s.Close()) }()
	entries, err := s.Raft()
	check(t, err)
	log := waryLog{entries, func() *roster.Roster { return signed }, func() int64 { return 3 }}
	voters := func(servers ...raft.Server) *raft.Log {
		return &raft.Log{Index: 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(raft.Configuration{Servers: servers})}
	}
	for what, entry := range map[string]*raft.Log{
		"garbled voters":    {Index: 1, Type: raft.LogConfiguration, Data: []byte{0xc1}},
		"an unknown type":   {Index: 1, Type: 99},
		"an outdated type":  {Index: 1, Type: raft.LogType(2)},
		"no voter":          voters(),
		"a voter too many":  voters(voter(signed, 0), voter(signed, 1), voter(signed, 2), voter(signed, 3)),
		"a voter given two": voters(voter(signed, 0), voter(signed, 0), voter(signed, 1), voter(signed, 2)),
	} {
		if log.StoreLog(entry) == nil {
			t.Errorf("the log took %s", what)
		}
	}
	check(t, log.StoreLogs([]*raft.Log{voters(voter(signed, 0), voter(signed, 1), voter(signed, 2)), {Index: 2}, {Index: 3}}))
	if log.DeleteRange(2, math.MaxUint64) == nil {
		t.Error("a committed entry was deleted")
	}
	check(t, log.DeleteRange(3, math.MaxUint64))
}
