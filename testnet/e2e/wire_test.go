package e2e

import (
	"os"
	"testing"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/seal"
	"github.com/quorate/quorate/node/home"
	transport "github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

func (s *swarm) roster() *roster.Roster {
	s.t.Helper()
	r, err := home.At(s.Home("admin")).Roster()
	check(s.t, err)
	return r
}

// key returns the identity of a user or a node.
func (s *swarm) key(name string) receipt.Key {
	s.t.Helper()
	key, err := home.At(s.Home(name)).Identity()
	check(s.t, err)
	return key
}

// conversation is a stream to one node, for saying what no client would.
type conversation struct {
	t      *testing.T
	node   quorum.Node
	stream *transport.Stream
	sender *journal.Sender
}

// dial opens a stream on a connection with that key, and sends the sender's hello.
func (s *swarm) dial(n quorum.Node, connection receipt.Key, sender *journal.Sender) *conversation {
	s.t.Helper()
	dialer, err := transport.NewDialer(connection)
	check(s.t, err)
	s.t.Cleanup(func() { check(s.t, dialer.Close()) })
	r := s.roster()
	stream, err := dialer.Open(s.t.Context(), r.Members()[n], transport.AccessProtocol)
	check(s.t, err)
	check(s.t, stream.Send(&wire.ClientFrame{Hello: sender.Hello(uint64(r.Epoch()))}))
	return &conversation{s.t, n, stream, sender}
}

// talk starts a proper session of a user with a node, at the admin's roster.
func (s *swarm) talk(user string, n quorum.Node) *conversation {
	s.t.Helper()
	connection, r := home.NewKey(), s.roster()
	c := s.dial(n, connection, journal.NewSender(r.Notary(), s.key(user), connection.Public()))
	check(s.t, c.stream.Send(&wire.ClientFrame{Changes: r.Since(0)}))
	return c
}

func (c *conversation) sign(m *wire.Message, extra *wire.Extra) (frame *wire.ClientFrame) {
	c.sender.Wrap([]journal.Outgoing{{To: quorum.Only(c.node), Message: m, Extra: extra}}, func(_ quorum.Node, f *wire.ClientFrame) { frame = f })
	return frame
}

// answer is a node's reply. It is zero if the node hung up instead.
type answer struct {
	*wire.Reply
	extra *wire.Extra
}

func (a answer) hasShare() bool { return a.GetShare() != nil || len(a.extra.GetShare()) > 0 }

func (c *conversation) send(frame *wire.ClientFrame) answer {
	c.t.Helper()
	_ = c.stream.Send(frame) // if the node has hung up, the read shows it
	for {
		var from wire.NodeFrame
		c.stream.Within(hung)
		if err := c.stream.Receive(&from, wire.MaxFrame); os.IsTimeout(err) {
			c.t.Fatal("the node neither answers nor hangs up")
		} else if err != nil {
			return answer{}
		}
		if len(from.Answers) > 0 {
			var record wire.Record
			check(c.t, record.UnmarshalVT(from.Answers[0].Record))
			return answer{record.GetReply(), from.Answers[0].Extra}
		}
	}
}

func (c *conversation) ask(m *wire.Message, extra *wire.Extra) answer {
	c.t.Helper()
	a := c.send(c.sign(m, extra))
	if a.Reply == nil {
		c.t.Fatalf("the node hung up on %v", m)
	}
	return a
}

func fetch(name string, f *wire.Fetch) *wire.Message {
	return &wire.Message{Id: 1, Name: name, Action: wire.Action_READ, Kind: &wire.Message_Fetch{Fetch: f}}
}

// head returns this node's own latest version of an object, if it has one.
func (c *conversation) head(name string) (mark *wire.Mark, body []byte) {
	c.t.Helper()
	mark = c.ask(&wire.Message{Id: 1, Name: name, Action: wire.Action_READ, Kind: &wire.Message_Peek{Peek: &wire.Peek{}}}, nil).GetPeeked()
	return mark, c.ask(fetch(name, &wire.Fetch{Version: mark.GetVersion(), Hash: mark.GetHash(), Body: true}), nil).extra.GetBody()
}

// stored returns the ciphertext of an object with one version, as a node keeps it.
func (s *swarm) stored(name string) history.Sealed {
	s.t.Helper()
	for n := range s.roster().Quorums().All().Nodes() {
		if _, body := s.talk("alice", n).head(name); body != nil {
			capsule, err := seal.Capsule(body)
			check(s.t, err)
			return history.Sealed{Body: body, Capsule: capsule}
		}
	}
	s.t.Fatalf("no node has %q", name)
	return history.Sealed{}
}
