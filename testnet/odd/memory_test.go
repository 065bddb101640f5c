package odd

import (
	"runtime"
	"testing"

	"github.com/libp2p/go-libp2p/core/protocol"

	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/wire"
)

// It counts all that the process allocates, and so runs alone.
func TestEmptyFieldsTakeANodeLittleMemory(t *testing.T) {
	const many, most = wire.MaxFrame/2 - 1<<10, 128 << 20
	s := newNetwork(t)
	parties := s.parties(s.impostor(new(wire.Position)))
	member, user, batches := parties[0], parties[1], make([]*wire.Batch, many)
	for _, c := range []struct {
		from     party
		protocol protocol.ID
		messages []message
	}{
		{user, swarm.AccessProtocol, []message{&wire.ClientFrame{Hello: user.sender(user.key).Hello(0)}, &wire.ClientFrame{Extras: make([]*wire.Extra, many), Envelope: new(wire.Envelope)}}},
		{member, swarm.OwnerProtocol, []message{&wire.OwnerRequest{Kind: &wire.OwnerRequest_Shipment{Shipment: &wire.Shipment{Batches: batches}}}}},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		stream, err := c.from.dialer.Open(t.Context(), s.roster.Members()[1], c.protocol)
		check(t, err)
		for _, m := range c.messages {
			check(t, stream.Send(m))
		}
		for stream.Within(hung); err == nil; {
			_, err = stream.Next(wire.MaxFrame)
		}
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > most {
			t.Errorf("one message of %s took %d MiB", c.protocol, (after.TotalAlloc-before.TotalAlloc)>>20)
		}
	}
}
