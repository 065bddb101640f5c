package swarm

import (
	"context"
	"time"

	"github.com/libp2p/go-libp2p/core/protocol"

	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// Ask sends one request on a stream of its own, and returns the last outcome. Those
// before it go to more, which can end the exchange by returning false. The node
// has that much patience for each step.
func (d *Dialer) Ask(ctx context.Context, m roster.Member, p protocol.ID, request wire.Encodable, patience time.Duration, more func(*wire.Outcome) bool) (*wire.Outcome, error) {
	return d.AskInParts(ctx, m, p, []wire.Encodable{request}, patience, more)
}

// AskInParts is [Dialer.Ask] for a request of several messages.
func (d *Dialer) AskInParts(ctx context.Context, m roster.Member, p protocol.ID, request []wire.Encodable, patience time.Duration, more func(*wire.Outcome) bool) (*wire.Outcome, error) {
	sending, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	stream, err := d.Open(sending, m, p)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	stop := stream.Bind(sending)
	for i := 0; i < len(request) && err == nil; i++ {
		err = stream.Send(request[i])
	}
	if stop(); err != nil {
		return nil, err
	}
	defer stream.Bind(ctx)()
	for {
		outcome := new(wire.Outcome)
		stream.Within(patience)
		if err := stream.Receive(outcome, wire.MaxFrame); err != nil {
			return nil, err
		}
		if !outcome.More || more == nil || !more(outcome) {
			return outcome, nil
		}
	}
}
