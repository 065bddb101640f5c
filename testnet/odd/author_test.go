package odd

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/protocols/event"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/verdict"
	"github.com/quorate/quorate/protocols/wire"
)

// tape makes an author's choices, a byte for each. Past its end they are all the first.
type tape []byte

func seeded(seed uint64) tape {
	t := make(tape, 2048)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(t)
	return t
}

func (t *tape) below(n int) (choice int) {
	if len(*t) > 0 {
		choice, *t = int((*t)[0])%n, (*t)[1:]
	}
	return choice
}

func (t *tape) mostly() bool { return t.below(8) < 7 }

func oneOf[T any](a *author, choices ...T) T { return choices[a.below(len(choices))] }

// author writes well-formed messages with odd fields, and signs what a key of its own can. It is
// never an admin and never signs a location, so nothing that it names is dialled.
type author struct {
	tape
	roster *roster.Roster
	// key signs as a user or a node, and user signs the messages that a journal quotes.
	key, user, connection receipt.Key
}

type message interface {
	proto.Message
	wire.Encodable
}

func (a *author) number() uint64 {
	if a.below(2) == 0 {
		return uint64(a.below(5))
	}
	return oneOf[uint64](a, 63, 64, 1000, 1<<20, 1<<31, math.MaxUint32, 1<<40, uint64(clock.Now().Wall), 1<<62+1, math.MaxInt64, 1<<63, math.MaxUint64)
}

func (a *author) text() string {
	if a.mostly() {
		return oneOf(a, small, topic, function, "free", "read")
	}
	return oneOf(a, "", "*", "a/", "../a", "\x00", "\xff", "\x1fa\x1fb", "\x1b[2J", "alice", strings.Repeat("a", 1024), strings.Repeat("a", 1025), string(a.bytes()))
}

func (a *author) bytes() []byte {
	if key := a.key.Public(); a.below(4) == 0 {
		return key[:]
	}
	size := oneOf(a, 32, 16, 32, 16, 0, 1, 8, 31, 33, 64, 3000)
	return bytes.Repeat([]byte{byte(a.below(256))}, size)
}

// filled sets most fields of a message, and one of each oneof.
func filled[M message](a *author, m M) M {
	r := m.ProtoReflect()
	for i := range r.Descriptor().Fields().Len() {
		f := r.Descriptor().Fields().Get(i)
		if o := f.ContainingOneof(); o != nil && o.Fields().Get(0) == f {
			f = o.Fields().Get(a.below(o.Fields().Len()))
		} else if o != nil {
			continue
		}
		switch {
		case len(a.tape) == 0 || !a.mostly():
		case f.IsList():
			for list, count := r.Mutable(f).List(), a.below(3); list.Len() < count; {
				list.Append(a.value(f, list.NewElement()))
			}
		default:
			r.Set(f, a.value(f, r.NewField(f)))
		}
	}
	if a.below(64) == 63 {
		pad(m, oneOf(a, 1, 20<<10))
	}
	return m
}

// pad adds a field that no release knows.
func pad(m message, size int) {
	m.ProtoReflect().SetUnknown(protowire.AppendBytes(protowire.AppendTag(nil, 1000, protowire.BytesType), make([]byte, size)))
}

func (a *author) value(f protoreflect.FieldDescriptor, zero protoreflect.Value) protoreflect.Value {
	switch v := zero.Interface().(type) {
	case protoreflect.Message:
		return protoreflect.ValueOf(a.field(f.Name(), v.Interface().(message)).ProtoReflect())
	case protoreflect.EnumNumber:
		return protoreflect.ValueOf(protoreflect.EnumNumber(a.below(f.Enum().Values().Len()+7) - 1))
	case bool:
		return protoreflect.ValueOf(a.below(2) == 1)
	case string:
		return protoreflect.ValueOf(a.text())
	case []byte:
		return protoreflect.ValueOf(a.bytes())
	case uint32:
		return protoreflect.ValueOf(uint32(a.number()))
	case int64:
		return protoreflect.ValueOf(int64(a.number()))
	}
	// A node waits for an epoch that it does not have.
	if f.Name() == "epoch" && a.mostly() {
		return protoreflect.ValueOf(uint64(a.roster.Epoch()))
	}
	return protoreflect.ValueOf(a.number())
}

// field mostly makes a message good enough to pass the first checks.
func (a *author) field(name protoreflect.Name, m message) message {
	if !a.mostly() {
		return filled(a, m)
	}
	switch m := m.(type) {
	case *wire.Hello:
		return a.sender(a.key).Hello(uint64(a.roster.Epoch()))
	case *wire.Envelope:
		return a.envelope(a.user).Envelope
	case *wire.SignedChange:
		return a.roster.Sign(a.key, filled(a, new(wire.Change)), int64(a.number()))
	case *wire.Shipment:
		return &wire.Shipment{Batches: a.journal()}
	case *wire.Run:
		return &wire.Run{Batches: a.journal()}
	case *wire.Receipt:
		return journal.ReceiptOf(a.seal(a.writer(), a.reply()).Batch, 0)
	case *wire.Parcel:
		return a.parcel().Wire()
	case *wire.Signed:
		return a.signed(name)
	case *wire.Request:
		filled(a, m).LeaseMs, m.Held, m.Durable = 1000, false, false
		return m
	case *wire.BulkRef:
		key := a.key.Public()
		filled(a, m).Author, m.Capsule, m.Root, m.Bucket = key[:], key[:], key[:], 0
		return m
	}
	return filled(a, m)
}

func (a *author) sign(purpose receipt.Purpose, m message) *wire.Signed {
	body := wire.Encode(m)
	return &wire.Signed{Body: body, Signature: a.roster.Notary().Sign(a.key, purpose, body)}
}

func (a *author) signed(field protoreflect.Name) *wire.Signed {
	key, digest := a.key.Public(), a.roster.Function(function).Digest()
	switch field {
	case "head", "heads", "one", "other":
		return a.seal(a.writer(), a.reply()).Batch.Head
	case "record", "records":
		return history.Sign(a.roster.Notary(), a.key, filled(a, new(wire.Hist))).Signed
	case "waybill":
		return a.parcel().Signed
	case "work":
		work := filled(a, new(wire.Work))
		work.Function, work.Node = digest[:], liar
		return a.sign("function work", work)
	case "run":
		report := filled(a, new(wire.RunReport))
		report.User, report.Tally = key[:], filled(a, new(wire.Tally))
		report.Tally.Name, report.Tally.Function, report.Tally.Latest = function, digest[:], []uint64{a.number()}
		return a.sign("run report", report)
	}
	return filled(a, new(wire.Signed))
}

func (a *author) parcel() *event.Parcel {
	waybill, payload := filled(a, new(wire.Waybill)), filled(a, new(wire.Payload))
	if a.mostly() {
		waybill.Topic, waybill.Stream, waybill.Time, waybill.After, waybill.To = topic, make([]byte, event.StreamSize), clock.Now().Wall, 0, nil
		if capsule, err := a.roster.Key().Encapsulate(rand.NewChaCha8([32]byte{}), history.Label(a.roster, wire.Label_TOPIC, topic, nil), make([]byte, 16)); err == nil {
			payload.Capsule = capsule.Bytes()
		}
	}
	return event.Pack(a.roster.Notary(), a.key, waybill, payload)
}

func (a *author) sender(key receipt.Key) *journal.Sender {
	return journal.NewSender(a.roster.Notary(), key, a.connection.Public())
}

func (a *author) envelope(key receipt.Key) (frame *wire.ClientFrame) {
	var batch []journal.Outgoing
	for range 1 + a.below(8) {
		o := journal.Outgoing{To: 1, Message: filled(a, new(wire.Message))}
		if a.mostly() {
			o.Message.Action = oneOf(a, wire.Action_LOCK, wire.Action_READ, wire.Action_WRITE, wire.Action_SETTLE, wire.Action_LIST, wire.Action_PURGE)
		}
		if a.below(4) == 3 {
			o.Extra = filled(a, new(wire.Extra))
		}
		batch = append(batch, o)
	}
	a.sender(key).Wrap(batch, func(_ quorum.Node, f *wire.ClientFrame) { frame = f })
	return frame
}

func (a *author) writer() *journal.Writer {
	return journal.NewWriter(a.roster.Notary(), a.key, liar, uint64(a.below(256)<<8|a.below(256)))
}

func (a *author) seal(w *journal.Writer, records ...*wire.Record) journal.Sealed {
	var encoded [][]byte
	for _, r := range records {
		encoded = append(encoded, wire.Encode(r))
	}
	return w.Seal(encoded, a.number(), int64(a.number()), oneOf(a, a.roster.Epoch(), roster.Epoch(a.number())), a.below(16) == 15)
}

func (a *author) reply() *wire.Record {
	return &wire.Record{Kind: &wire.Record_Reply{Reply: filled(a, new(wire.Reply))}}
}

// journal begins as the rules ask, so that an auditor replays what follows.
func (a *author) journal() (batches []*wire.Batch) {
	w, state := a.writer(), &wire.State{}
	if !a.mostly() {
		filled(a, state)
	}
	state.Rules = lock.Rules
	records := []*wire.Record{{Kind: &wire.Record_Started{Started: &wire.Started{State: state}}}}
	for range 1 + a.below(3) {
		records = slices.Concat(records, []*wire.Record{filled(a, new(wire.Record)), a.reply()})
		batches, records = append(batches, a.seal(w, records...).Batch), nil
	}
	return batches
}

func (a *author) verdictFile() []byte { return verdict.File(a.roster, filled(a, new(wire.Verdict))) }
