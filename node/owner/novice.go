package owner

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/protocols/quorum"
)

// Raft's safety rests on each voter's memory. An owner that began without a log may have lost
// one, and with it entries and terms that a majority counted on. So it is a novice until a
// leader has sent it the whole log: it neither votes nor stands, and follows no deposed leader.

// noviceKey is 1 among Raft's own values for as long as the owner is a novice.
var noviceKey = []byte("Novice")

// never is the time for which a novice waits for a leader before it stands.
const never = 100 * 365 * 24 * time.Hour

var errNovice = errors.New("it began without a log, and has yet to catch up")

type novice struct {
	// term is above zero once it is known, and then at least any that the owner has forgotten.
	term    atomic.Uint64
	whole   wake.Bell     // a leader has sent all that it has
	over    chan struct{} // closed once the owner is no novice
	refusal sync.Once
}

// Novice reports whether the owner has yet to be sent the log. A nil owner has not.
func (o *Owner) Novice() bool {
	if o == nil {
		return false
	}
	select {
	case <-o.novice.over:
		return false
	default:
		return true
	}
}

// passAsNovice hands Raft only what a novice may act on.
func (o *Owner) passAsNovice(rpc raft.RPC, pass func(raft.RPC)) {
	term := o.novice.term.Load()
	switch request := rpc.Command.(type) {
	case *raft.AppendEntriesRequest:
		if term == 0 || request.Term < term {
			break
		}
		answered := make(chan raft.RPCResponse, 1)
		pass(raft.RPC{Command: request, RespChan: answered})
		select {
		case <-o.closing.Done():
		case answer := <-answered:
			// A leader fills each request until it reaches the end of its log.
			if response, _ := answer.Response.(*raft.AppendEntriesResponse); response != nil && response.Success &&
				len(request.Entries) < maxAppend && request.PrevLogEntry+uint64(len(request.Entries)) > 0 {
				o.novice.whole.Ring()
			}
			rpc.RespChan <- answer
		}
		return
	case *raft.RequestVoteRequest, *raft.RequestPreVoteRequest:
		// Of two owners, the other has every committed entry, and cannot lead without this one.
		if owners := o.Keeper.Roster().Owners(); owners.Len() == 2 && owners.Has(o.Self) && term != 0 {
			pass(rpc)
			return
		}
		o.novice.refusal.Do(func() {
			o.Log.Warn("this owner began without an audit log, and gives no vote until a leader has sent it that")
		})
	}
	rpc.Respond(nil, errNovice)
}

// catchUp returns once the owner is no novice, or closes.
func (o *Owner) catchUp() {
	const retryAfter = 50 * time.Millisecond
	for o.novice.term.Store(o.latestTerm()); o.novice.term.Load() == 0; o.novice.term.Store(o.latestTerm()) {
		if !wake.Sleep(o.closing, retryAfter) {
			return
		}
	}
	for {
		select {
		case <-o.closing.Done():
			return
		case <-o.novice.whole:
		}
		config := o.raft.ReloadableConfig()
		config.HeartbeatTimeout, config.ElectionTimeout = electionTimeout, electionTimeout
		err := o.entries.SetUint64(noviceKey, 0)
		if err == nil {
			err = o.raft.ReloadConfig(config)
		}
		if err == nil {
			close(o.novice.over)
			o.Log.Info("this owner has the whole audit log")
			return
		}
		o.Log.Error("this owner cannot note that it has caught up", "error", err)
	}
}

// latestTerm returns the highest term among enough of the other owners that one of them was in
// any majority, or zero if too few answer. A request for a vote in term zero changes nothing.
func (o *Owner) latestTerm() (latest uint64) {
	r := o.Keeper.Roster()
	others := r.Owners() &^ quorum.Only(o.Self)
	others &^= o.away(r, others)
	terms := make(chan uint64, others.Len())
	for n := range others.Nodes() {
		o.tender.Go(func() {
			var response raft.RequestPreVoteResponse
			request := &raft.RequestPreVoteRequest{ProtocolVersion: raft.ProtocolVersionMax}
			if o.transport.RequestPreVote(voter(r, n).ID, voter(r, n).Address, request, &response) != nil {
				response.Term = 0
			}
			terms <- response.Term
		})
	}
	missing := (r.Owners().Len() + 1) / 2
	for range others.Len() {
		if term := <-terms; term != 0 {
			if latest, missing = max(latest, term), missing-1; missing == 0 {
				return latest
			}
		}
	}
	return 0
}

// awaitWhole returns once the owner is no novice.
func (o *Owner) awaitWhole(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-o.novice.over:
		return nil
	}
}
