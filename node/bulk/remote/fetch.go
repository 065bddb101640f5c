package remote

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/bulk"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// minHedge is the least time after which one more node is asked for a part.
const minHedge = 200 * time.Millisecond

// ErrLost says that every node answered, but for those that are down and being removed, and
// that a part cannot be rebuilt from what they have.
var ErrLost = errors.New("no node has more of it")

// fetch returns the part that has a hash.
func (r *Reader) fetch(part bulk.Part, hash receipt.Hash) ([]byte, error) {
	if r.nodes.fetches.Acquire(r.ctx, 1) != nil {
		return nil, context.Cause(r.ctx)
	}
	defer r.nodes.fetches.Release(1)
	for {
		current := r.nodes.Roster()
		var first *Failures
		var silent quorum.Set
		codes := []bulk.Code{0} // which stands for the whole part
		if r.coded(part) {
			codes = bulk.Codes(current)
		}
		for _, code := range codes {
			content, failed := r.gather(current, part, hash, code)
			if content != nil {
				return content, nil
			}
			first, silent = cmp.Or(first, failed), silent|failed.Nodes&^failed.lacking
		}
		if !r.nodes.regrouped(r.ctx, current) {
			return nil, cmp.Or(context.Cause(r.ctx), r.nodes.denial(first, roster.Read, r.ref), r.unreadable(current, first, silent))
		}
	}
}

func (r *Reader) unreadable(current *roster.Roster, failed *Failures, silent quorum.Set) error {
	why, old := failed.explain(current), current.Quorums().Old
	if !old.HasQuorum(^silent) {
		return fault.New(fault.ErrNoQuorum, "no quorum: too few nodes can give the content of %q (%s); see `quorate status`", r.ref.Name, why)
	}
	if r.ref.Bucket != 0 {
		return fault.New(fault.ErrCorrupt, "the bucket does not have the content of %q that its author signed (%s); bring its objects back, or restore a backup", r.ref.Name, why)
	}
	var lost error
	if silent&old&^r.nodes.writtenOff(current) == 0 || old.HasQuorum(failed.lacking) {
		lost = ErrLost
	}
	text := "the nodes' fragments of " + strconv.Quote(r.ref.Name) + " do not make up what its author signed (" + cmp.Or(why, "they are damaged") + "); bring back any node that is down, or restore a backup"
	return fault.Because(fault.ErrCorrupt, text, lost)
}

// writtenOff returns the nodes that are being removed and cannot be reached. They count among
// the f faulty ones, so the others have enough of whatever was uploaded as it was signed.
func (ns *Nodes) writtenOff(current *roster.Roster) (nodes quorum.Set) {
	for n := range (current.Quorums().Old &^ current.Quorums().New).Nodes() {
		if !ns.Dialer.Connected(current.Members()[n]) {
			nodes |= quorum.Only(n)
		}
	}
	return nodes
}

// arrival is one node's piece, or why there is none.
type arrival struct {
	bulk.Piece
	err error
}

// gather asks as few nodes as it takes for a part, and more as those fail or dawdle.
func (r *Reader) gather(current *roster.Roster, part bulk.Part, hash receipt.Hash, code bulk.Code) (content []byte, failed *Failures) {
	ctx, cancel := context.WithCancel(r.ctx)
	var askers sync.WaitGroup
	defer askers.Wait()
	defer cancel()
	waiting := order(current.Quorums().All(), quorum.Set(r.shunned.Load()), part.Index+int(r.ref.Root[0]))
	arrivals := make(chan arrival, len(waiting))
	var pending quorum.Set
	ask := func(count int) {
		count = min(count, len(waiting))
		for _, n := range waiting[:count] {
			pending |= quorum.Only(n)
			askers.Go(func() { arrivals <- r.read(ctx, n, part, code) })
		}
		waiting = waiting[count:]
	}
	began, failed := time.Now(), new(Failures)
	hedge := time.NewTicker(max(minHedge, 4*time.Duration(r.nodes.pace.Load())))
	defer hedge.Stop()
	var pieces []bulk.Piece
	var wrong quorum.Set
	for ask(max(int(code), 1)); pending != 0 && content == nil; {
		var a arrival
		select {
		case <-hedge.C:
			r.shunned.Or(uint64(pending))
			ask(pending.Len())
			continue
		case a = <-arrivals:
		}
		if pending &^= quorum.Only(a.Node); a.err == nil && code == 0 && part.Hash(a.Data) != hash {
			a.err, wrong = errWrong, wrong|quorum.Only(a.Node)
		}
		switch {
		case a.err != nil:
			failed.note(a.Node, a.err)
			ask(1)
		case code == 0:
			content = a.Data
		default:
			r.shunned.And(^uint64(quorum.Only(a.Node)) | r.reported.Load())
			pieces = append(pieces, a.Piece)
			if content, wrong = r.nodes.coders[code]().Join(pieces, r.ref.PartSize(part), hash); content == nil && len(pieces) >= int(code) {
				ask(len(waiting))
			}
		}
	}
	if content != nil {
		r.nodes.pace.Store((3*r.nodes.pace.Load() + int64(time.Since(began))) / 4)
		r.shunned.Or(uint64(failed.Nodes | wrong))
		r.report(current, failed.lacking|wrong, wrong)
	}
	return content, failed
}

func (r *Reader) read(ctx context.Context, n quorum.Node, part bulk.Part, code bulk.Code) arrival {
	if r.nodes.Local != nil && n == r.nodes.Self {
		piece, err := r.nodes.Local(r.ref, part, code)
		return arrival{piece, err}
	}
	request := &wire.BulkRequest{Ref: r.ref.BulkRef, Kind: &wire.BulkRequest_Read{Read: &wire.BulkPart{Kind: part.Kind, Index: uint32(part.Index), Code: uint32(code)}}}
	c, answer, err := r.nodes.open(ctx, n, request, r.nodes.patienceFor(request))
	if err != nil {
		return arrival{bulk.Piece{Node: n}, err}
	}
	defer c.close()
	piece, size := bulk.Piece{Node: n, Chunk: part.Index, Cover: quorum.Set(answer.Cover)}, r.ref.PartSize(part)
	if code != 0 {
		size = bulk.Layout{Code: code, Cover: piece.Cover}.PieceSize(size)
	}
	piece.Data = make([]byte, size)
	c.Within(max(r.nodes.Patience, 4*Silence))
	_, err = io.ReadFull(c, piece.Data)
	return arrival{piece, err}
}

// report asks nodes to mend their fragments, once each, and warns of those that gave wrong bytes.
func (r *Reader) report(current *roster.Roster, nodes, wrong quorum.Set) {
	if nodes &^= quorum.Set(r.reported.Or(uint64(nodes))); nodes == 0 {
		return
	}
	if nodes&wrong != 0 && r.nodes.Warn != nil {
		r.nodes.Warn("node %s gave wrong bytes of %q, and was bypassed; tell the swarm's admin", strings.Join(current.NodeNames(nodes&wrong), ", "), r.ref.Name)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.ctx), time.Second)
	defer cancel()
	r.nodes.Poll(ctx, nodes, &wire.BulkRequest{Ref: r.ref.BulkRef, Kind: &wire.BulkRequest_Mend{}}, func(quorum.Node, *wire.BulkAnswer) bool { return false })
}
