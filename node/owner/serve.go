package owner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/audit"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	requestTimeout = 10 * time.Second
	maxUserRequest = 16 << 10
	// catchUp is how long a query waits for the journals that it names.
	catchUp = 3 * time.Second
	// stillHere is how often a long query tells its client so.
	stillHere = time.Second
	// linesAtATime of the largest lines fit in a frame.
	linesAtATime = 500
)

// Serve answers one request, on a connection that has that key.
func (o *Owner) Serve(stream *swarm.Stream, connection receipt.PublicKey) {
	r := o.Keeper.Roster()
	node, isMember := r.Member(connection)
	limit := maxUserRequest
	if isMember {
		limit = wire.MaxFrame
	}
	var request wire.OwnerRequest
	stream.Within(requestTimeout)
	body, err := stream.Next(limit)
	if err != nil || request.UnmarshalVTUnsafe(body) != nil {
		return
	}
	outcome := &wire.Outcome{}
	switch kind := request.Kind.(type) {
	case *wire.OwnerRequest_Shipment:
		if err = fault.ErrDenied; isMember {
			err = o.take(uint32(node), kind.Shipment)
		}
	case *wire.OwnerRequest_Change:
		err = o.order(kind.Change)
	case *wire.OwnerRequest_Query:
		var user receipt.PublicKey
		if user, err = journal.CheckHello(r.Notary(), request.Hello, connection); err == nil {
			err = o.search(stream, user, kind.Query, outcome)
		}
	default:
		err = errors.New("this node does not know the request: upgrade it")
	}
	switch {
	case err == nil:
	case errors.Is(err, fault.ErrDenied):
		outcome.Code = wire.Outcome_DENIED
	case errors.Is(err, roster.ErrUnlinked):
		outcome.Code = wire.Outcome_STALE
	case errors.Is(err, errNotLeader):
		outcome.Code = wire.Outcome_NOT_LEADER
	default:
		outcome.Code = wire.Outcome_REFUSED
	}
	if err != nil {
		outcome.Detail = err.Error()
	}
	_ = stream.Send(outcome) // the sender asks again
}

var errNotLeader = errors.New("it does not lead the owners")

// propose returns once the entry is committed. After an error it may yet be, and
// proposing it again does no harm.
func (o *Owner) propose(entry *wire.Entry) error {
	entry.Format = format
	future := o.raft.Apply(wire.Encode(entry), requestTimeout)
	if future.Error() != nil {
		return errNotLeader
	}
	err, _ := future.Response().(error)
	return err
}

// take puts a node's own batches in the log.
func (o *Owner) take(from uint32, shipment *wire.Shipment) error {
	if !o.Leads() {
		return errNotLeader
	}
	heads, err := journal.CheckShipment(o.Keeper.Roster(), shipment)
	if err != nil {
		return err
	}
	last := heads[len(heads)-1]
	if last.Node != from {
		return errors.New("the shipment is another node's")
	}
	return o.propose(&wire.Entry{Position: journal.PositionOf(last), Shipment: wire.Encode(shipment)})
}

// order puts a roster change in the log. Its signature is all the authority it needs.
func (o *Owner) order(change *wire.SignedChange) error {
	if !o.Leads() {
		return errNotLeader
	}
	// What no admin signed must not take up room in the log.
	next, err := o.Keeper.Roster().Extend(change)
	if err != nil {
		return err
	}
	// The nodes can have changes that the log lacks, if a corrupt owner claimed to
	// have ordered them. Those go first, or no later one would ever fit.
	for _, change := range next.Since(o.state.current().Epoch()) {
		if err := o.propose(&wire.Entry{Change: change}); err != nil {
			return err
		}
	}
	_, err = o.state.current().Extend(change) // fails if another change has taken its place
	return err
}

// search streams the lines that answer a query, and leaves the rest in last.
func (o *Owner) search(stream *swarm.Stream, user receipt.PublicKey, query *wire.Query, last *wire.Outcome) error {
	r := o.Keeper.Roster()
	if uint64(r.Epoch()) < query.Epoch {
		return roster.ErrUnlinked
	}
	search, err := audit.NewSearch(r, r.User(user), query, clock.Now().Wall)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(o.closing, catchUp)
	end, behind := o.state.await(ctx, query.Await)
	cancel()
	for n := range behind.Nodes() {
		last.Behind = append(last.Behind, uint32(n))
	}
	told := time.Time{}
	for index := uint64(1); index <= end; index++ {
		if time.Since(told) > stillHere {
			if err := stream.Send(&wire.Outcome{More: true}); err != nil {
				return err
			}
			told = time.Now()
		}
		if err := o.read(index, r, search); err != nil {
			return fmt.Errorf("entry %d of its audit log is damaged: %w", index, err)
		}
	}
	for lines := range slices.Chunk(search.Lines(), linesAtATime) {
		if err := stream.SendPatiently(&wire.Outcome{Lines: lines, More: true}); err != nil {
			return err
		}
	}
	return nil
}

func (o *Owner) read(index uint64, r *roster.Roster, search *audit.Search) error {
	var log raft.Log
	if err := o.entries.GetLog(index, &log); err != nil || log.Type != raft.LogCommand {
		return err
	}
	entry, err := decodeEntry(log.Data)
	if err != nil || entry.Shipment == nil {
		return err
	}
	var shipment wire.Shipment
	if err := shipment.UnmarshalVTUnsafe(entry.Shipment); err != nil {
		return err
	}
	heads, err := journal.CheckShipment(r, &shipment)
	for i, head := range heads {
		search.Read(head, shipment.Batches[i])
	}
	return err
}
