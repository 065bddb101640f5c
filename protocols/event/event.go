// Package event is the logic of events: what extensions may see of one, how a
// publisher packs and signs them, and how a subscriber makes one sequence out of
// what the nodes list.
package event

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// MaxBody is the largest body, in bytes.
	MaxBody = 512 << 10
	// maxAttributes bounds the keys and values of one event's attributes together, in bytes.
	maxAttributes = 4 << 10
	// MaxSize bounds an event with all that extensions have added.
	MaxSize = MaxBody + 64<<10
)

// New returns an event that has been through no extension. It keeps body.
func New(body []byte, attributes map[string]string) (*wire.Event, error) {
	if len(body) > MaxBody {
		return nil, fault.New(fault.ErrInvalid, "the event is over the limit of %d KiB: split it, or store it with `quorate put` and publish its name", MaxBody>>10)
	}
	e := &wire.Event{Body: body}
	if len(attributes) == 0 {
		return e, nil
	}
	size := 0
	for _, key := range slices.Sorted(maps.Keys(attributes)) {
		value := attributes[key]
		if key == "" || strings.Contains(key, "=") || !utf8.ValidString(key) || !utf8.ValidString(value) {
			return nil, fault.New(fault.ErrInvalid, "the attribute %.80q is not valid: it takes a key without = and a value, both in UTF-8", key)
		}
		size += len(key) + len(value)
		e.Attributes = append(e.Attributes, &wire.Attribute{Key: key, Value: value})
	}
	if size > maxAttributes {
		return nil, fault.New(fault.ErrInvalid, "the attributes have %d bytes, and the limit is %d: move some into the body", size, maxAttributes)
	}
	return e, nil
}

// Attributes returns a copy of an event's attributes, or nil if it has none.
func Attributes(e *wire.Event) map[string]string {
	if len(e.Attributes) == 0 {
		return nil
	}
	attributes := make(map[string]string, len(e.Attributes))
	for _, a := range e.Attributes {
		attributes[a.Key] = a.Value
	}
	return attributes
}

// Matches reports whether an event has all of those attributes.
func Matches(e *wire.Event, where map[string]string) bool {
	for key, value := range where {
		if !slices.ContainsFunc(e.Attributes, func(a *wire.Attribute) bool { return a.Key == key && a.Value == value }) {
			return false
		}
	}
	return true
}

// blockOf returns the value of one of an event's blocks.
func blockOf(e *wire.Event, name string) (value []byte, present bool) {
	if i := find(e.Blocks, name); i >= 0 {
		return e.Blocks[i].Value, true
	}
	return nil, false
}

func find(blocks []*wire.Block, name string) int {
	return slices.IndexFunc(blocks, func(b *wire.Block) bool { return b.Name == name })
}
