package owner

import (
	"testing"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/node/internal/wake"
)

func TestNoviceFollowsOnlyTheLatestLeaderToTheEndOfItsLog(t *testing.T) {
	for what, c := range map[string]struct {
		known, term     uint64
		entries         int
		taken, finished bool
	}{
		"before it knows the term": {0, 5, 1, false, false},
		"a deposed leader":         {5, 4, 1, false, false},
		"a full request":           {5, 5, maxAppend, true, false},
		"no entry at all":          {5, 5, 0, true, false},
		"the end of the log":       {5, 6, 1, true, true},
	} {
		o, taken := &Owner{closing: t.Context(), novice: novice{whole: wake.New()}}, false
		o.novice.term.Store(c.known)
		request := &raft.AppendEntriesRequest{Term: c.term, Entries: make([]*raft.Log, c.entries)}
		o.passAsNovice(raft.RPC{Command: request, RespChan: make(chan raft.RPCResponse, 1)}, func(rpc raft.RPC) {
			taken = true
			rpc.Respond(&raft.AppendEntriesResponse{Success: true}, nil)
		})
		if finished := len(o.novice.whole) > 0; taken != c.taken || finished != c.finished {
			t.Errorf("%s: taken %t, finished %t", what, taken, finished)
		}
	}
}
