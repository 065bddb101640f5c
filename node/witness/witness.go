// Package witness cosigns the audit log's checkpoints. Every node is a witness, and
// none ever signs two trees of which neither extends the other.
package witness

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/transparency"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	requestTimeout = 10 * time.Second
	maxRequest     = 4 << 10
)

// lastKey holds the root and then the size of the last tree that was signed.
var lastKey = []byte("Wl")

// Witness is one node's memory of the log. It is safe for concurrent use.
type Witness struct {
	Self   quorum.Node
	Key    receipt.Key
	Keeper *keeper.Keeper
	Store  *store.Store
	Log    *slog.Logger

	mu     sync.Mutex // held from reading the last tree until the next is durable
	warned bool
}

// Serve answers one request from an owner.
func (w *Witness) Serve(stream *swarm.Stream, connection receipt.PublicKey) {
	r := w.Keeper.Roster()
	var request wire.WitnessRequest
	stream.Within(requestTimeout)
	if n, ok := r.Member(connection); !ok || !r.Owners().Has(n) || stream.Receive(&request, maxRequest) != nil {
		return
	}
	outcome := new(wire.Outcome)
	if answer, err := w.Cosign(&request); err != nil {
		outcome.Code, outcome.Detail = wire.Outcome_REFUSED, err.Error()
	} else {
		outcome.Body = wire.Encode(answer)
	}
	_ = stream.Send(outcome) // the owner asks again
}

// Cosign signs a checkpoint if it extends the last one, and only once a power cut
// would not make the witness forget it.
func (w *Witness) Cosign(request *wire.WitnessRequest) (*wire.WitnessAnswer, error) {
	r := w.Keeper.Roster()
	c, err := transparency.OpenProposal(r, request.Checkpoint)
	if err != nil {
		return nil, err
	}
	if !c.Seconded(r) {
		return nil, errors.New("too few owners have signed the checkpoint")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	last, err := w.last()
	if err != nil {
		return nil, fmt.Errorf("read the last checkpoint that it signed: %w", err)
	}
	if request.From != last.N || c.N < last.N {
		return &wire.WitnessAnswer{Size: last.N}, nil
	}
	if !transparency.Path(request.Path).Extends(c.Tree, last) {
		if !w.warned {
			w.warned = true
			w.Log.Error("an owner's audit log contradicts a checkpoint that this node signed; run `quorate audit verify`", "owner", r.NodeNames(c.Owners), "size", last.N)
		}
		return &wire.WitnessAnswer{Size: last.N, Forked: true}, nil
	}
	if c.Tree != last {
		err = w.Store.Write(store.Op{Key: lastKey, Value: binary.BigEndian.AppendUint64(c.Hash[:], uint64(c.N))})
	}
	if err = errors.Join(err, w.Store.Sync()); err != nil {
		return nil, fmt.Errorf("store the checkpoint: %w", err)
	}
	return &wire.WitnessAnswer{Size: c.N, Checkpoint: c.Cosign(r, w.Self, w.Key, clock.Now().Wall)}, nil
}

func (w *Witness) last() (tlog.Tree, error) {
	value, err := w.Store.Get(lastKey)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return tlog.Tree{}, nil
	case err != nil:
		return tlog.Tree{}, err
	case len(value) != tlog.HashSize+8:
		return tlog.Tree{}, store.ErrCorrupt
	}
	return tlog.Tree{Hash: tlog.Hash(value), N: int64(binary.BigEndian.Uint64(value[tlog.HashSize:]))}, nil
}
