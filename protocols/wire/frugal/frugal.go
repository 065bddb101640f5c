// Package frugal decodes a peer's message only if it fits in memory. Two bytes make an
// empty field of any message type, so 4 MiB on the wire could otherwise take 700 MiB.
package frugal

import (
	"fmt"
	"reflect"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/quorate/quorate/protocols/wire"
)

const (
	// The messages within one may take allowance bytes of memory, and growth more for each of its own.
	allowance, growth = 1 << 20, 16
	// No message of up to small bytes can take more than the allowance.
	small = 4 << 10
)

// Message is any of the messages in package wire.
type Message interface {
	wire.Decodable
	protoreflect.ProtoMessage
}

// Decode fills m with copies of the bytes.
func Decode(m Message, encoded []byte) error {
	if err := check(m, encoded); err != nil {
		return err
	}
	return m.UnmarshalVT(encoded)
}

// DecodeInPlace has m refer to the bytes, which must not change afterwards.
func DecodeInPlace(m Message, encoded []byte) error {
	if err := check(m, encoded); err != nil {
		return err
	}
	return m.UnmarshalVTUnsafe(encoded)
}

func check(m Message, encoded []byte) error {
	if len(encoded) <= small {
		return nil
	}
	left := allowance + growth*len(encoded)
	if err := shapeOf(m.ProtoReflect().Descriptor()).weigh(encoded, &left); err != nil || left >= 0 {
		return err
	}
	return fmt.Errorf("a message of %d bytes is over the limit of %d times that in memory", len(encoded), growth)
}

// shape is the memory that a message takes, and the shapes of its fields that are messages.
type shape struct {
	size   int
	fields map[protowire.Number]*shape
}

var shapes sync.Map // by descriptor

// shapeOf ends, because none of our messages contains its own type.
func shapeOf(d protoreflect.MessageDescriptor) *shape {
	if s, ok := shapes.Load(d); ok {
		return s.(*shape)
	}
	t, err := protoregistry.GlobalTypes.FindMessageByName(d.FullName())
	if err != nil {
		panic(err) // generated code registers them all
	}
	s := &shape{int(reflect.TypeOf(t.Zero().Interface()).Elem().Size()), map[protowire.Number]*shape{}}
	for i := range d.Fields().Len() {
		if f := d.Fields().Get(i); f.Message() != nil {
			s.fields[f.Number()] = shapeOf(f.Message())
		}
	}
	shapes.Store(d, s)
	return s
}

// weigh takes the memory of a message from what is left, and stops once that is negative.
func (s *shape) weigh(encoded []byte, left *int) error {
	for *left -= s.size; len(encoded) > 0 && *left >= 0; {
		number, kind, tag := protowire.ConsumeTag(encoded)
		if tag < 0 {
			return protowire.ParseError(tag)
		}
		size := protowire.ConsumeFieldValue(number, kind, encoded[tag:])
		if size < 0 {
			return protowire.ParseError(size)
		}
		if inner := s.fields[number]; inner != nil && kind == protowire.BytesType {
			value, _ := protowire.ConsumeBytes(encoded[tag:])
			if err := inner.weigh(value, left); err != nil {
				return err
			}
		}
		encoded = encoded[tag+size:]
	}
	return nil
}
