package odd

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/protocol"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/wire"
)

// request is a way to begin a stream.
type request struct {
	protocol protocol.ID
	write    func(*author) []message
}

// plain sends one odd message of each of those types.
func plain(p protocol.ID, types ...message) request {
	return request{p, func(a *author) (messages []message) {
		for _, m := range types {
			messages = append(messages, filled(a, m.ProtoReflect().New().Interface().(message)))
		}
		return messages
	}}
}

func inquiry(p protocol.ID, question message) request {
	return request{p, func(a *author) []message {
		return []message{&wire.Inquiry{Hello: a.sender(a.key).Hello(0), Body: wire.Encode(plain(p, question).write(a)[0])}}
	}}
}

var requests = []request{
	{swarm.AccessProtocol, func(a *author) []message {
		return []message{&wire.ClientFrame{Hello: a.sender(a.key).Hello(0)}, a.envelope(a.key)}
	}},
	{swarm.AccessProtocol, func(a *author) []message {
		return []message{&wire.ClientFrame{Hello: a.sender(a.key).Hello(a.number())}, filled(a, new(wire.ClientFrame))}
	}},
	{swarm.OwnerProtocol, func(a *author) []message {
		return []message{&wire.OwnerRequest{Kind: &wire.OwnerRequest_Shipment{Shipment: &wire.Shipment{Batches: a.journal()}}}}
	}},
	{swarm.VerdictProtocol, func(a *author) []message {
		return []message{&wire.VerdictRequest{Hello: a.sender(a.key).Hello(0), File: a.verdictFile()}}
	}},
	{swarm.EventsProtocol, func(a *author) []message {
		begin := &wire.EventRequest{Hello: a.sender(a.key).Hello(0), Topic: topic, Kind: &wire.EventRequest_Publish{Publish: a.bytes()}}
		return []message{begin, filled(a, new(wire.Consignment))}
	}},
	plain(swarm.OwnerProtocol, new(wire.OwnerRequest)),
	plain(swarm.RaftProtocol, new(wire.Entry)),
	plain(swarm.FoundingProtocol, new(wire.Founding)),
	plain(swarm.QueryProtocol, new(wire.Inquiry)),
	inquiry(swarm.QueryProtocol, new(wire.Query)),
	inquiry(swarm.TimingProtocol, new(wire.TimingQuery)),
	inquiry(swarm.LogProtocol, new(wire.LogQuestion)),
	inquiry(swarm.AttestProtocol, new(wire.Tally)),
	plain(swarm.WitnessProtocol, new(wire.WitnessRequest)),
	plain(swarm.SecondProtocol, new(wire.WitnessRequest)),
	plain(swarm.CopyProtocol, new(wire.CopyRequest)),
	plain(swarm.RestoreProtocol, new(wire.RestoreHello), new(wire.RestoreRequest), new(wire.Chain)),
	plain(swarm.StepProtocol, new(wire.StepRequest)),
	plain(swarm.PassProtocol, new(wire.Pass)),
	plain(swarm.VerdictProtocol, new(wire.VerdictRequest)),
	plain(swarm.EventsProtocol, new(wire.EventRequest), new(wire.Consignment)),
	plain(swarm.ComputeProtocol, new(wire.Engagement), new(wire.Inputs)),
	plain(swarm.ModuleProtocol, new(wire.ModuleRequest), new(wire.FilePart)),
	plain(swarm.BulkProtocol, new(wire.BulkRequest), new(wire.FilePart)),
}

// party is a stranger, a user or a member.
type party struct {
	author
	dialer *swarm.Dialer
}

func (s *network) parties(member *impostor) []party {
	parties := []party{{member.author, member.Dialer}}
	for _, a := range []author{{key: s.key("mallory")}, {key: home.NewKey()}} {
		a.roster, a.user, a.connection = s.roster, a.key, home.NewKey()
		dialer, err := swarm.NewDialer(a.connection)
		check(s.t, err)
		s.t.Cleanup(func() { check(s.t, dialer.Close()) })
		parties = append(parties, party{a, dialer})
	}
	return parties
}

// send reports whether either of the honest owners answered. They go on with a request that they
// leave unanswered for a moment, so the wait decides only what the report says.
func (p party) send(ctx context.Context, r request, choices tape) (answered bool) {
	p.tape = choices
	messages := r.write(&p.author)
	for _, m := range p.roster.Members()[1:3] {
		stream, err := p.dialer.Open(ctx, m, r.protocol)
		if err != nil {
			continue
		}
		for _, m := range messages {
			_ = stream.Send(m) // the node may have hung up
		}
		for stream.Within(20 * time.Millisecond); err == nil; {
			_, err = stream.Next(wire.MaxFrame)
			answered = answered || err == nil
		}
		stream.Close()
	}
	return answered
}

func TestOddRequestsLeaveNodesServingAndAbleToRestart(t *testing.T) {
	t.Parallel()
	const rounds = 24
	s := newNetwork(t)
	member := s.impostor(nil)
	parties := s.parties(member)
	var senders sync.WaitGroup
	for i, r := range requests {
		senders.Go(func() {
			// Raft does not speak in frames.
			answered, start := r.protocol == swarm.RaftProtocol, time.Now()
			for round := 0; round < rounds || !answered; round++ {
				for _, p := range parties {
					answered = p.send(t.Context(), r, seeded(uint64(round<<8|i))) || answered
				}
				if member.gossip(t.Context(), seeded(uint64(round<<8|i))); !answered && time.Since(start) > hung {
					t.Errorf("%s never answered", r.protocol)
					return
				}
			}
		})
	}
	senders.Wait()
	member.close()
	s.running(t)
	s.serves(slices.Concat(work, questions)...)
	s.stop()
	for n := liar + 1; n < len(s.nodes); n++ {
		s.start(n, "")
	}
	s.serves(slices.Concat(work, questions)...)
	// The odd journals reached the log, and an auditor read them.
	for alice, start := s.client("alice"), time.Now(); ; time.Sleep(20 * time.Millisecond) {
		verdicts, err := alice.Verdicts(t.Context())
		check(t, err)
		if slices.ContainsFunc(verdicts, func(v client.Verdict) bool { return v.Node != nameOf(liar) }) || time.Since(start) > hung {
			t.Fatalf("the verdicts are %v, and should be of %s alone", verdicts, nameOf(liar))
		} else if len(verdicts) > 0 {
			break
		}
	}
}

// FuzzRequests sends one request to the nodes' handlers. A panic may come from the auditor or
// the index, and so a little after the input that caused it.
func FuzzRequests(f *testing.F) {
	s := newNetwork(f)
	member := s.impostor(nil)
	parties := s.parties(member)
	for i := range requests {
		for from := range parties {
			f.Add(uint8(i), uint8(from), []byte(seeded(uint64(i))))
		}
	}
	f.Add(uint8(len(requests)), uint8(0), []byte(seeded(0)))
	f.Fuzz(func(t *testing.T, kind, from uint8, choices []byte) {
		if i := int(kind) % (len(requests) + 1); i < len(requests) {
			parties[int(from)%len(parties)].send(t.Context(), requests[i], choices)
		} else {
			member.gossip(t.Context(), choices)
		}
		s.running(t)
	})
	member.close()
	s.serves(questions...)
}
