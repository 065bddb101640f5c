package owner

import (
	"errors"
	"fmt"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/attest"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
	"github.com/quorate/quorate/protocols/wire/frugal"
)

const (
	requestTimeout = 10 * time.Second
	maxUserRequest = 16 << 10
	// maxShipment leaves room in a frame for an entry's proof.
	maxShipment = wire.MaxFrame - 4<<10
)

// Serve answers one request, on a connection that has that key.
func (o *Owner) Serve(stream *swarm.Stream, connection receipt.PublicKey) {
	r := o.Keeper.Roster()
	node, isMember := r.Member(connection)
	isMember = isMember && (r.Quorums().All() | r.Leavers()).Has(node)
	limit := maxUserRequest + attest.MaxReport
	if isMember {
		limit = wire.MaxFrame
	}
	var request wire.OwnerRequest
	stream.Within(requestTimeout)
	body, err := stream.Next(limit)
	if err != nil || frugal.DecodeInPlace(&request, body) != nil {
		return
	}
	var answer wire.Encodable
	switch kind := request.Kind.(type) {
	case *wire.OwnerRequest_Shipment:
		if err = fault.ErrDenied; isMember {
			var index int64
			index, err = o.take(uint32(node), kind.Shipment)
			answer = &wire.LogIndexes{Indexes: []int64{index}}
		}
	case *wire.OwnerRequest_Prove:
		if err = fault.ErrDenied; isMember {
			answer, err = o.include(kind.Prove.GetIndexes())
		}
	case *wire.OwnerRequest_Change:
		err = o.order(kind.Change)
	case *wire.OwnerRequest_Run:
		err = o.record(kind.Run)
	default:
		err = errUnknownRequest
	}
	outcome := new(wire.Outcome)
	if err == nil && answer != nil {
		outcome.Body = wire.Encode(answer)
	}
	conclude(stream, outcome, err)
}

// conclude sends the last outcome of a request.
func conclude(stream *swarm.Stream, outcome *wire.Outcome, err error) {
	if err != nil {
		outcome.Code, outcome.Detail = codeOf(err), err.Error()
	}
	_ = stream.Send(outcome) // the sender asks again
}

func codeOf(err error) wire.Outcome_Code {
	switch {
	case err == nil:
		return wire.Outcome_OK
	case errors.Is(err, fault.ErrDenied):
		return wire.Outcome_DENIED
	case errors.Is(err, roster.ErrUnlinked):
		return wire.Outcome_STALE
	case errors.Is(err, errNotLeader):
		return wire.Outcome_NOT_LEADER
	}
	return wire.Outcome_REFUSED
}

var (
	errNotLeader      = errors.New("it does not lead the owners")
	errUnknownRequest = errors.New("this node does not know the request: upgrade it")
)

// propose returns once the entry is committed. After an error it may yet be, and
// proposing it again does no harm.
func (o *Owner) propose(entry *wire.Entry) (index int64, err error) {
	o.proposing.RLock()
	defer o.proposing.RUnlock()
	if o.closing.Err() != nil {
		return 0, errNotLeader
	}
	future := o.raft.Apply(encodeEntry(entry), requestTimeout)
	if future.Error() != nil {
		return 0, errNotLeader
	}
	err, _ = future.Response().(error)
	return int64(future.Index()), err
}

// shipmentEntry is also how the node that ships knows what its leaf must be.
func shipmentEntry(shipment *wire.Shipment, last *wire.Head) *wire.Entry {
	return &wire.Entry{Position: journal.PositionOf(last), Shipment: wire.Encode(shipment)}
}

// take puts a node's own batches in the log.
func (o *Owner) take(from uint32, shipment *wire.Shipment) (index int64, err error) {
	if !o.Leads() {
		return 0, errNotLeader
	}
	if size := shipment.SizeVT(); size > maxShipment {
		return 0, fmt.Errorf("the shipment has %d bytes, and the limit is %d", size, maxShipment)
	}
	heads, err := journal.CheckShipment(o.Keeper.Roster(), shipment)
	if err != nil {
		return 0, err
	}
	last := heads[len(heads)-1]
	if last.Node != from {
		return 0, errors.New("the shipment is another node's")
	}
	return o.propose(shipmentEntry(shipment, last))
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
		if _, err := o.propose(&wire.Entry{Change: change}); err != nil {
			return err
		}
	}
	_, err = o.state.current().Extend(change) // fails if another change has taken its place
	return err
}
