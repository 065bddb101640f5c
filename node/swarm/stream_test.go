package swarm

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"testing"

	"github.com/quorate/quorate/protocols/wire"
)

func reader(data []byte) *bufio.Reader { return bufio.NewReader(bytes.NewReader(data)) }

func FuzzReadFrame(f *testing.F) {
	const limit = 200
	ping := Frame(&wire.ClientFrame{Ping: 7})
	for _, seed := range [][]byte{
		nil, {0}, ping, append(ping, ping...), ping[:1], ping[:2], {0x80}, bytes.Repeat([]byte{0xff}, 11), binary.AppendUvarint(nil, math.MaxUint64),
		append(binary.AppendUvarint(nil, limit), make([]byte, limit)...), append(binary.AppendUvarint(nil, limit+1), make([]byte, limit+1)...),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, rest []byte) {
		for r := reader(rest); ; {
			body, err := ReadFrame(r, limit)
			size, n := binary.Uvarint(rest)
			if whole := n > 0 && size <= limit && int(size) <= len(rest)-n; whole != (err == nil) {
				t.Fatalf("reading %x: %v", rest, err)
			}
			if errors.Is(err, io.EOF) != (len(rest) == 0) {
				t.Fatalf("reading %x: %v; only the gap between frames is a clean end", rest, err)
			}
			if err != nil {
				return
			}
			if !bytes.Equal(body, rest[n:][:size]) {
				t.Fatalf("reading %x gave %x", rest, body)
			}
			rest = rest[n:][size:]
		}
	})
}

func FuzzFrameRoundTrip(f *testing.F) {
	for _, size := range []int{0, 1, 125, 126, 1 << 14} { // around the lengths at which a varint grows
		f.Add(make([]byte, size))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m := &wire.Extra{Body: data}
		r := reader(Frame(m))
		if body, err := ReadFrame(r, m.SizeVT()); err != nil || !bytes.Equal(body, wire.Encode(m)) || r.Buffered() != 0 {
			t.Fatalf("%x came back as %x, %v", data, body, err)
		}
	})
}
