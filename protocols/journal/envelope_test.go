package journal

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

var (
	alice, bob      = rostertest.Key("alice"), rostertest.Key("bob")
	link, otherLink = rostertest.Key("link").Public(), rostertest.Key("other link").Public()
)

// frameOf wraps a message about each name, and returns the frame for node 0.
func frameOf(s *Sender, names ...string) (frame *wire.ClientFrame) {
	var batch []Outgoing
	for _, name := range names {
		batch = append(batch, Outgoing{To: quorum.Only(0), Message: &wire.Message{Name: name}})
	}
	s.Wrap(batch, func(_ quorum.Node, f *wire.ClientFrame) { frame = proto.CloneOf(f) })
	return frame
}

func TestHelloCertifiesOneConnection(t *testing.T) {
	hello := NewSender(notary, alice, link).Hello(3)
	if user, err := CheckHello(notary, hello, link); err != nil || user != alice.Public() || hello.Epoch != 3 {
		t.Fatalf("user = %x at epoch %d, %v", user, hello.Epoch, err)
	}
	if _, err := CheckHello(notary, hello, otherLink); err == nil {
		t.Error("accepted on another connection")
	}
	foreign, bobs := NewSender(otherSwarm.Roster.Notary(), alice, link).Hello(3), NewSender(notary, bob, link).Hello(3)
	for name, bad := range map[string]*wire.Hello{
		"none":                   nil,
		"for another swarm":      foreign,
		"moved from that swarm":  {Swarm: hello.Swarm, User: hello.User, Signature: foreign.Signature},
		"in another user's name": {Swarm: hello.Swarm, User: hello.User, Signature: bobs.Signature},
		"with a short key":       {Swarm: hello.Swarm, User: hello.User[1:], Signature: hello.Signature},
	} {
		if _, err := CheckHello(notary, bad, link); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestSessionDependsOnUserAndConnection(t *testing.T) {
	if s := SessionOf(alice.Public(), link); s == SessionOf(bob.Public(), link) || s == SessionOf(alice.Public(), otherLink) {
		t.Error("two processes share a session")
	}
}

func TestEachNodeGetsItsOwnMessagesAndExtras(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		batch := make([]Outgoing, rapid.IntRange(1, 9).Draw(t, "messages"))
		want := map[quorum.Node][]Incoming{}
		for i := range batch {
			o := Outgoing{To: quorum.Set(rapid.IntRange(0, 15).Draw(t, "to")), Message: &wire.Message{Id: uint64(i)}, Own: map[quorum.Node]*wire.Extra{}}
			if rapid.Bool().Draw(t, "shared extra") {
				o.Extra = &wire.Extra{Grant: 100}
			}
			for n := range o.To.Nodes() {
				in := Incoming{o.Message, o.Extra}
				if rapid.Bool().Draw(t, "own extra") {
					in.Extra = &wire.Extra{Grant: uint64(n + 1)}
					o.Own[n] = in.Extra
				}
				want[n] = append(want[n], in)
			}
			batch[i] = o
		}
		NewSender(notary, alice, link).Wrap(batch, func(n quorum.Node, sent *wire.ClientFrame) {
			var frame wire.ClientFrame
			if err := frame.UnmarshalVT(wire.Encode(sent)); err != nil {
				t.Fatal(err)
			}
			got, err := NewReceiver(notary, alice.Public(), link).Unwrap(&frame)
			same := func(a, b Incoming) bool {
				return proto.Equal(a.Message, b.Message) && a.Extra.GetGrant() == b.Extra.GetGrant()
			}
			if err != nil || len(got) == 0 || !slices.EqualFunc(got, want[n], same) {
				t.Fatalf("node %d gets %v, %v; want %v", n, got, err, want[n])
			}
			delete(want, n)
		})
		if len(want) != 0 {
			t.Fatalf("never sent: %v", want)
		}
	})
}

func TestReplayIsRefused(t *testing.T) {
	s, r := NewSender(notary, alice, link), NewReceiver(notary, alice.Public(), link)
	first, second, third := frameOf(s, "a"), frameOf(s, "b"), frameOf(s, "c")
	renumbered := proto.CloneOf(first)
	renumbered.Envelope.Seq = 100
	for _, step := range []struct {
		what  string
		frame *wire.ClientFrame
		ok    bool
	}{
		{"the first", first, true},
		{"the first again", first, false},
		{"the first under a new number", renumbered, false},
		{"the third, after a gap and a forgery", third, true},
		{"the second, late", second, false},
	} {
		if _, err := r.Unwrap(step.frame); (err == nil) != step.ok {
			t.Errorf("%s: %v", step.what, err)
		}
	}
}

// A node that passes a user's request on to its peers does so on its own connection.
func TestReaddressedEnvelopeIsRefused(t *testing.T) {
	for name, r := range map[string]*Receiver{
		"another connection": NewReceiver(notary, alice.Public(), otherLink),
		"another user":       NewReceiver(notary, bob.Public(), link),
		"another swarm":      NewReceiver(otherSwarm.Roster.Notary(), alice.Public(), link),
	} {
		frame := frameOf(NewSender(notary, alice, link), "db")
		if _, err := r.Unwrap(frame); err == nil {
			t.Errorf("%s: accepted as it was", name)
		}
		frame.Envelope.User, frame.Envelope.Connection = r.user[:], r.connection[:]
		if _, err := r.Unwrap(frame); err == nil {
			t.Errorf("%s: accepted with a new address", name)
		}
	}
}

func TestTamperedEnvelopeIsRefused(t *testing.T) {
	for name, tamper := range map[string]func(*wire.ClientFrame){
		"no envelope":         func(f *wire.ClientFrame) { f.Envelope = nil },
		"no signature":        func(f *wire.ClientFrame) { f.Envelope.Signature = nil },
		"a message changed":   func(f *wire.ClientFrame) { f.Envelope.Leaves[0].Message = wire.Encode(&wire.Message{Name: "c"}) },
		"a message left out":  func(f *wire.ClientFrame) { f.Envelope.Leaves = f.Envelope.Leaves[:1] },
		"messages swapped":    func(f *wire.ClientFrame) { slices.Reverse(f.Envelope.Leaves) },
		"a hash on a message": func(f *wire.ClientFrame) { f.Envelope.Leaves[0].Hash = make([]byte, 32) },
		"a short hash":        func(f *wire.ClientFrame) { f.Envelope.Leaves[0] = &wire.Leaf{Hash: []byte{1}} },
		"too few extras":      func(f *wire.ClientFrame) { f.Extras = []*wire.Extra{{}} },
	} {
		frame := frameOf(NewSender(notary, alice, link), "a", "b")
		tamper(frame)
		if _, err := NewReceiver(notary, alice.Public(), link).Unwrap(frame); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestEnvelopeLimits(t *testing.T) {
	for _, tc := range []struct {
		messages, size int
		ok             bool
	}{
		{MaxLeaves, 1, true}, {MaxLeaves + 1, 1, false}, {1, maxMessage - 3, true}, {1, maxMessage - 2, false},
		{MaxEnvelope / maxMessage, maxMessage - 20, true}, {MaxEnvelope / maxMessage, maxMessage - 3, false},
	} {
		frame := frameOf(NewSender(notary, alice, link), slices.Repeat([]string{strings.Repeat("x", tc.size)}, tc.messages)...)
		if _, err := NewReceiver(notary, alice.Public(), link).Unwrap(frame); (err == nil) != tc.ok {
			t.Errorf("%d messages of %d bytes: %v", tc.messages, tc.size, err)
		}
	}
}

func TestAnEnvelopeAsksForFewBodies(t *testing.T) {
	fetch := Outgoing{To: quorum.Only(0), Message: &wire.Message{Kind: &wire.Message_Fetch{Fetch: &wire.Fetch{Body: true}}}}
	for count, ok := range map[int]bool{MaxBulky: true, MaxBulky + 1: false} {
		NewSender(notary, alice, link).Wrap(slices.Repeat([]Outgoing{fetch}, count), func(_ quorum.Node, frame *wire.ClientFrame) {
			if _, err := NewReceiver(notary, alice.Public(), link).Unwrap(frame); (err == nil) != ok {
				t.Errorf("%d bodies: %v", count, err)
			}
		})
	}
}

func FuzzClientFrame(f *testing.F) {
	s := NewSender(notary, alice, link)
	seed := frameOf(s, "a", "b")
	seed.Hello = s.Hello(1)
	f.Add(wire.Encode(seed))
	f.Fuzz(func(t *testing.T, b []byte) {
		var frame wire.ClientFrame
		if frame.UnmarshalVT(b) != nil {
			return
		}
		if user, err := CheckHello(notary, frame.Hello, link); err == nil && user == bob.Public() {
			t.Fatal("accepted a hello that bob did not sign")
		}
		messages, _ := NewReceiver(notary, alice.Public(), link).Unwrap(&frame)
		for _, in := range messages {
			if !proto.Equal(in.Message, &wire.Message{Name: "a"}) && !proto.Equal(in.Message, &wire.Message{Name: "b"}) {
				t.Fatalf("accepted %v, which alice did not sign", in.Message)
			}
		}
	})
}
