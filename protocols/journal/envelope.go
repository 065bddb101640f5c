package journal

import (
	"encoding/binary"
	"errors"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// MaxLeaves and MaxEnvelope bound one envelope, in messages and in bytes.
	MaxLeaves   = 256
	MaxEnvelope = 256 << 10
	// MaxBulky is how many of those messages may each ask for a megabyte or so.
	MaxBulky = 4

	maxMessage = 8 << 10

	envelopePurpose receipt.Purpose = "envelope"
	helloPurpose    receipt.Purpose = "connection"
	sessionPurpose  receipt.Purpose = "session"
)

// Session stands for one client process: a user's key and the throwaway key of
// its connections.
type Session [16]byte

// SessionOf derives the session of a user on a connection key.
func SessionOf(user, connection receipt.PublicKey) Session {
	hash := receipt.Digest(sessionPurpose, user[:], connection[:])
	return Session(hash[:])
}

// Sender signs for one session.
type Sender struct {
	notary     receipt.Notary
	key        receipt.Key
	connection receipt.PublicKey
	seq        uint64
}

// NewSender returns the signer for a user whose process connects with that key.
func NewSender(notary receipt.Notary, user receipt.Key, connection receipt.PublicKey) *Sender {
	return &Sender{notary: notary, key: user, connection: connection}
}

// Hello returns the user's certificate for the connection key. Unlike
// [Sender.Wrap], it is safe for concurrent use.
func (s *Sender) Hello(epoch uint64) *wire.Hello {
	user := s.key.Public()
	return &wire.Hello{Swarm: s.notary.Swarm[:], User: user[:], Epoch: epoch, Signature: s.notary.Sign(s.key, helloPurpose, s.connection[:])}
}

// CheckHello returns the user that certified the connection key.
func CheckHello(notary receipt.Notary, hello *wire.Hello, connection receipt.PublicKey) (receipt.PublicKey, error) {
	if !equal(notary.Swarm, hello.GetSwarm()) {
		return receipt.PublicKey{}, errors.New("the client asks for another swarm")
	}
	user, ok := receipt.ParsePublicKey(hello.User)
	if !ok || !notary.Verify(user, helloPurpose, connection[:], hello.Signature) {
		return receipt.PublicKey{}, errors.New("the connection's key is not certified by the user")
	}
	return user, nil
}

// Outgoing is a message on its way to some nodes.
type Outgoing struct {
	To      quorum.Set
	Message *wire.Message
	Extra   *wire.Extra
	// Own holds, for nodes that need one, an extra to use in place of Extra.
	Own map[quorum.Node]*wire.Extra
	// Unhurried says that nobody is known to wait for it, so it may wait a moment for company.
	Unhurried bool
}

// extraFor returns what goes beside the message to one node.
func (o Outgoing) extraFor(n quorum.Node) *wire.Extra {
	if extra, ok := o.Own[n]; ok {
		return extra
	}
	return o.Extra
}

// Wrap signs the messages once, and yields a frame for each node that any of
// them is for. A node gets only the hashes of the others.
func (s *Sender) Wrap(batch []Outgoing, yield func(quorum.Node, *wire.ClientFrame)) {
	hashes := make([]receipt.Hash, len(batch))
	shown := make([]wire.Leaf, len(batch))
	var to quorum.Set
	for i, o := range batch {
		shown[i].Message = wire.Encode(o.Message)
		hashes[i] = receipt.Leaf(shown[i].Message)
		to |= o.To
	}
	s.seq++
	user := s.key.Public()
	signature := s.notary.Sign(s.key, envelopePurpose, envelopeBody(s.connection, s.seq, hashes))
	for n := range to.Nodes() {
		frame := &wire.ClientFrame{Envelope: &wire.Envelope{
			User: user[:], Connection: s.connection[:], Seq: s.seq, Signature: signature, Leaves: make([]*wire.Leaf, len(batch)),
		}}
		for i, o := range batch {
			if !o.To.Has(n) {
				frame.Envelope.Leaves[i] = &wire.Leaf{Hash: hashes[i][:]}
				continue
			}
			frame.Envelope.Leaves[i] = &shown[i]
			if extra := o.extraFor(n); extra != nil {
				if frame.Extras == nil {
					frame.Extras = make([]*wire.Extra, len(batch))
				}
				frame.Extras[i] = extra
			}
		}
		yield(n, frame)
	}
}

func envelopeBody(connection receipt.PublicKey, seq uint64, leaves []receipt.Hash) []byte {
	root := receipt.NewTree(leaves).Root()
	return binary.BigEndian.AppendUint64(append(connection[:], root[:]...), seq)
}

// Incoming is a message whose signature was checked, with its extra, if any.
type Incoming struct {
	Message *wire.Message
	Extra   *wire.Extra
}

// Receiver checks the envelopes that arrive on one connection.
type Receiver struct {
	notary           receipt.Notary
	user, connection receipt.PublicKey
	seq              uint64
}

// NewReceiver returns the checker for a connection whose key the transport has
// authenticated and the user has certified.
func NewReceiver(notary receipt.Notary, user, connection receipt.PublicKey) *Receiver {
	return &Receiver{notary: notary, user: user, connection: connection}
}

// Unwrap returns the messages of a frame's envelope. It refuses an envelope made
// for another connection, or seen before: a node that replays a user's request
// to the others must not be handed that user's shares.
func (r *Receiver) Unwrap(frame *wire.ClientFrame) ([]Incoming, error) {
	e := frame.Envelope
	switch {
	case len(frame.Extras) != 0 && len(frame.Extras) != len(e.GetLeaves()):
		return nil, errors.New("the extras do not match the envelope")
	case string(e.GetUser()) != string(r.user[:]) || string(e.Connection) != string(r.connection[:]):
		return nil, errors.New("the envelope was made for another connection")
	case e.Seq <= r.seq:
		return nil, errors.New("the envelope is a replay")
	}
	_, _, messages, err := CheckEnvelope(r.notary, e)
	if err != nil {
		return nil, err
	}
	incoming := make([]Incoming, 0, len(messages))
	for i, m := range messages {
		if m != nil && len(frame.Extras) != 0 {
			incoming = append(incoming, Incoming{m, frame.Extras[i]})
		} else if m != nil {
			incoming = append(incoming, Incoming{Message: m})
		}
	}
	r.seq = e.Seq
	return incoming, nil
}

// CheckEnvelope verifies an envelope, and returns who signed it and its messages. A
// message is nil where the envelope has only its hash.
func CheckEnvelope(notary receipt.Notary, e *wire.Envelope) (user receipt.PublicKey, session Session, messages []*wire.Message, err error) {
	user, userOK := receipt.ParsePublicKey(e.GetUser())
	connection, connectionOK := receipt.ParsePublicKey(e.GetConnection())
	if !userOK || !connectionOK || len(e.Leaves) == 0 || len(e.Leaves) > MaxLeaves || e.SizeVT() > MaxEnvelope {
		return user, session, nil, errors.New("the envelope is malformed, empty or over the limit")
	}
	hashes, messages, bulky := make([]receipt.Hash, len(e.Leaves)), make([]*wire.Message, len(e.Leaves)), 0
	for i, leaf := range e.Leaves {
		if len(leaf.GetHash()) == len(receipt.Hash{}) && len(leaf.Message) == 0 {
			hashes[i] = receipt.Hash(leaf.Hash)
			continue
		}
		hashes[i], messages[i] = receipt.Leaf(leaf.GetMessage()), new(wire.Message)
		if len(leaf.GetHash()) != 0 || len(leaf.GetMessage()) > maxMessage || messages[i].UnmarshalVT(leaf.GetMessage()) != nil {
			return user, session, nil, errors.New("a message is malformed")
		}
		if bulky += messages[i].Bulk(); bulky > MaxBulky {
			return user, session, nil, errors.New("the envelope asks for too much at once")
		}
	}
	if !notary.Verify(user, envelopePurpose, envelopeBody(connection, e.Seq, hashes), e.Signature) {
		return user, session, nil, errors.New("the envelope is not signed by its user")
	}
	return user, SessionOf(user, connection), messages, nil
}
