package owner

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/wire"
)

func TestFollowerTakesNoNewerEntryAndSaysSoOnce(t *testing.T) {
	s, err := store.Open(t.TempDir(), slog.New(slog.DiscardHandler))
	check(t, err)
	defer func() { check(t, s.Close()) }()
	entries, err := s.Raft()
	check(t, err)
	var logged bytes.Buffer
	raftLog := &sink{log: slog.New(slog.NewTextHandler(&logged, nil))}
	newer := wire.Encode(&wire.Entry{Format: format + 1})
	for _, data := range [][]byte{newer, append(newer, 0xff)} {
		err := waryLog{RaftLog: entries}.StoreLog(&raft.Log{Index: 1, Data: data})
		if last, _ := entries.LastIndex(); !errors.Is(err, fault.ErrNewer) || last != 0 {
			t.Errorf("the log ends at %d, after %v", last, err)
		}
		raftLog.Accept("", hclog.Error, "failed to append to logs", "error", err)
	}
	if strings.Count(logged.String(), "upgrade quorate") != 1 {
		t.Errorf("the node logs:\n%s", &logged)
	}
}
