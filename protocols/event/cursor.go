package event

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/wire"
)

const cursorPurpose receipt.Purpose = "event cursor"

// Cursor is how far a subscriber has come. It names no node, so it outlives them all,
// and it holds only the streams that were active since its floor.
type Cursor struct {
	// Floor is the time before which every parcel is done with.
	Floor int64
	// Since is the time before which a loss is no gap, because the subscriber asked only
	// for what is still retained.
	Since int64

	topic   receipt.Hash
	streams map[Stream]progress
}

type progress struct {
	next uint64
	time int64
}

// NewCursor returns one that is before all events of a topic.
func NewCursor(swarm receipt.Hash, topic string) *Cursor {
	return &Cursor{topic: receipt.Digest(cursorPurpose, swarm[:], []byte(topic)), streams: map[Stream]progress{}}
}

// Load replaces the cursor with the output of [Cursor.Bytes] for the same topic.
func (c *Cursor) Load(encoded []byte) error {
	var w wire.Cursor
	if w.UnmarshalVT(encoded) != nil || w.Format != format || !bytes.Equal(w.Topic, c.topic[:]) ||
		slices.ContainsFunc(w.Streams, func(p *wire.StreamMark) bool { return len(p.Stream) != len(Stream{}) }) {
		return cmp.Or(CheckCursorFormat(encoded), fault.New(fault.ErrCorrupt, "the cursor is damaged, or belongs to another topic; subscribe from the start or from now to replace it"))
	}
	c.Floor, c.Since, c.streams = max(w.Floor, 0), w.Since, map[Stream]progress{}
	for _, p := range w.Streams {
		c.streams[Stream(p.Stream)] = progress{p.Next, p.Time}
	}
	return nil
}

// CheckCursorFormat refuses the cursor of a later release, and checks nothing else.
func CheckCursorFormat(encoded []byte) error {
	var w wire.Cursor
	_ = w.UnmarshalVTUnsafe(encoded) // the format comes first, whatever follows it
	return fault.CheckFormat("the cursor", w.Format, format)
}

// Bytes returns the cursor's encoding.
func (c *Cursor) Bytes() []byte {
	w := &wire.Cursor{Format: format, Topic: c.topic[:], Floor: c.Floor, Since: c.Since}
	for stream, p := range c.streams {
		w.Streams = append(w.Streams, &wire.StreamMark{Stream: stream[:], Next: p.next, Time: p.time})
	}
	slices.SortFunc(w.Streams, func(a, b *wire.StreamMark) int { return bytes.Compare(a.Stream, b.Stream) })
	return wire.Encode(w)
}

// clone returns a copy.
func (c *Cursor) clone() *Cursor {
	clone := *c
	clone.streams = maps.Clone(c.streams)
	return &clone
}

// next returns the number that is due in a parcel's stream, or zero if the parcel is done with.
func (c *Cursor) next(p *Parcel, stream Stream) uint64 {
	known, ok := c.streams[stream]
	switch {
	case p.Time < c.Floor || known.next > p.Last():
		return 0
	case ok:
		return known.next
	case p.After < c.Floor:
		return p.First // the stream was idle for long enough to be dropped
	}
	return 1
}

// Pass notes that a stream's events up to seq, which is in a parcel of that time, are done with.
func (c *Cursor) Pass(stream Stream, seq uint64, time int64) {
	known := c.streams[stream]
	c.streams[stream] = progress{max(known.next, seq+1), max(known.time, time)}
}

// Raise moves the floor up, and drops the streams that lie below it.
func (c *Cursor) Raise(floor int64) {
	// Dropping takes a look at every stream, so it waits for the next whole second.
	const second = 1e6
	if floor/second > c.Floor/second {
		maps.DeleteFunc(c.streams, func(_ Stream, p progress) bool { return p.time < floor })
	}
	c.Floor = max(c.Floor, floor)
}
