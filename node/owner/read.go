package owner

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// catchUp is how long an inquiry waits for the journals that it names.
	catchUp = 3 * time.Second
	// stillHere is how often a long inquiry tells its client so.
	stillHere = time.Second
)

// Applied returns the index of the log's last entry, and a channel that is closed
// when there are more.
func (o *Owner) Applied() (index uint64, moved <-chan struct{}) {
	o.state.mu.Lock()
	defer o.state.mu.Unlock()
	return o.state.index, o.state.moved
}

// Scan visits the shipments in the log's entries from first to last, which must
// have been applied. One may repeat batches of an earlier one. Their signatures are
// for the caller to check, with [journal.CheckShipment].
func (o *Owner) Scan(first, last uint64, visit func(index uint64, s *wire.Shipment) error) error {
	for index := max(first, 1); index <= last; index++ {
		shipment, err := o.shipment(index)
		if err != nil {
			return fmt.Errorf("entry %d of its audit log is damaged: %w", index, err)
		}
		if shipment != nil {
			if err := visit(index, shipment); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *Owner) shipment(index uint64) (*wire.Shipment, error) {
	var log raft.Log
	if err := o.entries.GetLog(index, &log); err != nil || log.Type != raft.LogCommand {
		return nil, err
	}
	entry, err := decodeEntry(log.Data)
	if err != nil || entry.Shipment == nil {
		return nil, err
	}
	shipment := new(wire.Shipment)
	return shipment, shipment.UnmarshalVTUnsafe(entry.Shipment)
}

// Inquiry is a user's question about the log, while it is being answered.
type Inquiry struct {
	// Context ends when the owner closes.
	Context context.Context
	Roster  *roster.Roster
	User    *roster.User // nil for a stranger
	// Body is the question, and End the last entry that the answer must cover.
	Body []byte
	End  uint64

	stream *swarm.Stream
	told   time.Time
}

// Send streams one part of the answer. It waits for a client that reads slowly.
func (q *Inquiry) Send(part wire.Encodable) error {
	q.told = time.Now()
	return q.stream.SendPatiently(&wire.Outcome{Body: wire.Encode(part), More: true})
}

// Working tells the client, if that is due, that the answer is on its way. It fails
// once the client has gone.
func (q *Inquiry) Working() error {
	if time.Since(q.told) < stillHere {
		return nil
	}
	q.told = time.Now()
	return q.stream.SendPatiently(&wire.Outcome{More: true})
}

// Answering returns a stream handler that finds out who asks, lets the log catch up,
// and then has answer do the rest. That must check the user's rights.
func (o *Owner) Answering(answer func(*Inquiry) error) func(*swarm.Stream, receipt.PublicKey) {
	return func(stream *swarm.Stream, connection receipt.PublicKey) {
		var request wire.Inquiry
		stream.Within(requestTimeout)
		if stream.Receive(&request, maxUserRequest) != nil {
			return
		}
		r, last := o.Keeper.Roster(), &wire.Outcome{}
		user, err := journal.CheckHello(r.Notary(), request.Hello, connection)
		if err == nil && uint64(r.Epoch()) < request.Hello.Epoch {
			err = roster.ErrUnlinked
		}
		if err == nil {
			ctx, cancel := context.WithTimeout(o.closing, catchUp)
			end, behind := o.state.await(ctx, request.Await)
			cancel()
			for n := range behind.Nodes() {
				last.Behind = append(last.Behind, uint32(n))
			}
			err = answer(&Inquiry{Context: o.closing, Roster: r, User: r.User(user), Body: request.Body, End: end, stream: stream})
		}
		conclude(stream, last, err)
	}
}
