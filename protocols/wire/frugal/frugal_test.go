package frugal

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/quorate/quorate/protocols/wire"
)

func TestEmptyFieldsAreRefusedBeforeTheyAreAllocated(t *testing.T) {
	const many = wire.MaxFrame / 4
	for _, m := range []interface {
		Message
		wire.Encodable
	}{
		&wire.ClientFrame{Extras: make([]*wire.Extra, many)},
		&wire.NodeFrame{Answers: []*wire.Answer{{Extra: &wire.Extra{Queue: make([]*wire.Queued, many)}}}},
		&wire.Verdict{Evidence: &wire.Verdict_Run{Run: &wire.Run{Batches: make([]*wire.Batch, many)}}},
	} {
		encoded := wire.Encode(m)
		for _, decode := range []func(Message, []byte) error{Decode, DecodeInPlace} {
			proto.Reset(m)
			if err := decode(m, encoded); err == nil || !strings.Contains(err.Error(), "limit of 16 times") || m.SizeVT() != 0 {
				t.Errorf("%T: %d bytes were decoded, with the error %v", m, m.SizeVT(), err)
			}
		}
	}
}

func TestTheDensestHonestMessagesPass(t *testing.T) {
	var attributes []*wire.Attribute
	for key := range rune(128) {
		attributes = append(attributes, &wire.Attribute{Key: string(key)})
	}
	for _, m := range []interface {
		Message
		wire.Encodable
	}{
		&wire.ClientFrame{Extras: slices.Repeat([]*wire.Extra{{}}, 256), Envelope: &wire.Envelope{Leaves: slices.Repeat([]*wire.Leaf{{Hash: make([]byte, 32)}}, 256)}},
		&wire.Payload{Events: slices.Repeat([]*wire.Event{{Attributes: attributes}}, 1024)},
		&wire.Tally{Pairs: slices.Repeat([]*wire.Comparisons{{Other: 1, Agreed: 1}}, 64*63/2)},
		&wire.Heads{Heads: slices.Repeat([]*wire.NamedHead{{Name: "a", Head: &wire.Mark{Fence: 1}, Committed: &wire.Mark{Fence: 1}}}, 1024)},
		&wire.Holds{Durable: slices.Repeat([]*wire.Reply{{Session: make([]byte, 16), Id: 1, Name: "a", Action: 1, User: "a", Kind: &wire.Reply_Grant{Grant: &wire.Grant{Serial: 1, Durable: true}}}}, 1<<16)},
	} {
		encoded := wire.Encode(m)
		proto.Reset(m)
		if err := Decode(m, encoded); err != nil || !bytes.Equal(wire.Encode(m), encoded) {
			t.Errorf("%T did not come through: %v", m, err)
		}
	}
}

func TestNoSmallMessageExceedsTheAllowance(t *testing.T) {
	protoregistry.GlobalTypes.RangeMessages(func(m protoreflect.MessageType) bool {
		if _, ours := m.Zero().Interface().(Message); ours && shapeOf(m.Descriptor()).size*small/2 > allowance {
			t.Errorf("%s is too large to go unweighed", m.Descriptor().Name())
		}
		return true
	})
}
