package odd

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	pubsub "github.com/libp2p/go-libp2p-pubsub"
	"github.com/libp2p/go-libp2p/core/protocol"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/wire"
)

// impostor has the key and the address of the node that is down, and answers oddly.
type impostor struct {
	*swarm.Host
	author        author
	heads, events *pubsub.Topic
	close         func()
	position      *wire.Position
	// script, if set, makes its choices, from a place that moves on with each answer.
	script  atomic.Pointer[tape]
	answers atomic.Uint64
}

// impostor makes one that, given a position, reports it and serves nothing but sessions.
func (s *network) impostor(position *wire.Position) *impostor {
	key := s.key(nameOf(liar))
	host, err := swarm.Listen(key, []string{s.roster.Members()[liar].Address})
	check(s.t, err)
	ctx, stop := context.WithCancel(context.Background())
	m := &impostor{Host: host, position: position, author: author{roster: s.roster, key: key, user: s.key("mallory"), connection: key}}
	m.close = sync.OnceFunc(func() {
		stop()
		check(s.t, host.Close())
	})
	s.t.Cleanup(m.close)
	router, err := pubsub.NewGossipSub(ctx, host.Libp2p, pubsub.WithFloodPublish(true))
	check(s.t, err)
	m.heads, err = router.Join(fmt.Sprintf("quorate/1/%x", s.roster.Swarm()))
	check(s.t, err)
	m.events, err = router.Join(m.heads.String() + "/events")
	check(s.t, err)

	if host.Serve(swarm.AccessProtocol, m.session); position != nil {
		return m
	}
	for p, answer := range map[protocol.ID]message{swarm.EventsProtocol: new(wire.EventFrame), swarm.BulkProtocol: new(wire.BulkAnswer), swarm.ComputeProtocol: new(wire.Results)} {
		m.answer(p, func(a *author) message {
			answer := plain(p, answer).write(a)[0]
			for _, name := range []string{"refusal", "failure"} {
				if f := answer.ProtoReflect().Descriptor().Fields().ByTextName(name); f != nil && a.mostly() {
					answer.ProtoReflect().Clear(f)
				}
			}
			return answer
		})
	}
	for p, body := range map[protocol.ID]message{
		swarm.OwnerProtocol: new(wire.LogInclusions), swarm.QueryProtocol: new(wire.Lines), swarm.TimingProtocol: new(wire.TimingPart),
		swarm.LogProtocol: new(wire.LogAnswer), swarm.AttestProtocol: new(wire.Tally), swarm.VerdictProtocol: new(wire.FilePart),
		swarm.WitnessProtocol: new(wire.WitnessAnswer), swarm.SecondProtocol: new(wire.WitnessAnswer), swarm.CopyProtocol: new(wire.Heads),
	} {
		m.answer(p, func(a *author) message {
			return &wire.Outcome{More: a.below(2) == 0, Behind: []uint32{uint32(a.number())}, Body: wire.Encode(plain(p, body).write(a)[0])}
		})
	}
	return m
}

func (m *impostor) next() *author {
	a, turn := m.author, m.answers.Add(1)
	if script := m.script.Load(); script == nil {
		a.tape = seeded(turn)
	} else {
		a.tape = (*script)[turn*61%uint64(len(*script)+1):]
	}
	return &a
}

func (m *impostor) answer(p protocol.ID, write func(*author) message) {
	m.Serve(p, func(stream *swarm.Stream, _ receipt.PublicKey) {
		first, _ := stream.Next(wire.MaxFrame)
		for range 3 {
			_ = stream.Send(write(m.next())) // the asker may have hung up
		}
		// A writer would wait a while for its upload to be read.
		if r := new(wire.BulkRequest); p == swarm.BulkProtocol && r.UnmarshalVT(first) == nil && r.GetUpload() != 0 {
			_, _ = io.Copy(io.Discard, stream)
		}
	})
}

// session gives each of a client's messages a signed reply that reaches whoever waits for it.
func (m *impostor) session(stream *swarm.Stream, _ receipt.PublicKey) {
	for {
		var frame wire.ClientFrame
		if stream.Receive(&frame, wire.MaxFrame) != nil {
			return
		}
		if frame.Hello != nil || frame.Ping != 0 {
			_ = stream.Send(&wire.NodeFrame{Status: m.pong(frame.Ping)}) // the next read fails too
		}
		_, session, messages, _ := journal.CheckEnvelope(m.author.roster.Notary(), frame.Envelope)
		for _, asked := range messages {
			if asked == nil {
				continue
			}
			a := m.next()
			record := a.reply()
			reply := record.GetReply()
			reply.Session, reply.Id, reply.Name = session[:], asked.Id, asked.Name
			if r := asked.GetRequest(); r != nil && a.below(2) == 0 {
				grant := filled(a, new(wire.Grant))
				if grant.Round, grant.Fence, grant.Group, reply.Kind = r.Round, r.Fence, "", (&wire.Reply_Grant{Grant: grant}); len(r.Groups) > 0 {
					grant.Group = r.Groups[0]
				}
			}
			sealed := a.seal(a.writer(), record)
			answer := sealed.Answer(0)
			if a.mostly() {
				answer.Extra = filled(a, new(wire.Extra))
			}
			_ = stream.Send(&wire.NodeFrame{Head: sealed.Batch.Head, Answers: []*wire.Answer{answer}})
		}
	}
}

func (m *impostor) pong(ping uint64) *wire.Status {
	if m.position != nil {
		return &wire.Status{Ping: ping, Position: m.position}
	}
	status := filled(m.next(), new(wire.Status))
	status.Ping, status.Problem, status.Restored, status.Position, status.Leader = ping, "", 0, nil, true
	return status
}

func (m *impostor) gossip(ctx context.Context, choices tape) {
	a := m.author
	a.tape = choices
	_ = m.heads.Publish(ctx, wire.Encode(filled(&a, new(wire.Gossip)))) // gossip promises nothing
	_ = m.events.Publish(ctx, wire.Encode(a.parcel().Wire()))
}
