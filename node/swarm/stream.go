package swarm

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/libp2p/go-libp2p/core/network"

	"github.com/quorate/quorate/protocols/wire"
	"github.com/quorate/quorate/protocols/wire/frugal"
)

// writeTimeout is how long a peer may leave a write unread.
const writeTimeout = 30 * time.Second

// Stream carries messages, each after its length as a varint. One goroutine may
// read while another writes.
type Stream struct {
	raw    network.Stream
	reader *bufio.Reader
	writer io.Writer
}

func newStream(raw network.Stream, rw io.ReadWriter) *Stream {
	return &Stream{raw, bufio.NewReaderSize(rw, 16<<10), rw}
}

// Frame returns a message as it goes on a stream.
func Frame(m wire.Encodable) []byte {
	size := m.SizeVT()
	frame := binary.AppendUvarint(make([]byte, 0, binary.MaxVarintLen32+size), uint64(size))
	body := frame[len(frame) : len(frame)+size]
	if _, err := m.MarshalToSizedBufferVT(body); err != nil {
		panic(err) // none of our messages can fail to encode
	}
	return frame[:len(frame)+size]
}

// ReadFrame returns the next message's bytes, unless there are more than limit.
func ReadFrame(r *bufio.Reader, limit int) ([]byte, error) {
	size, err := binary.ReadUvarint(r)
	if err != nil {
		return nil, err
	}
	if size > uint64(limit) {
		return nil, fmt.Errorf("a message has %d bytes, and the limit is %d", size, limit)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); errors.Is(err, io.EOF) {
		return nil, io.ErrUnexpectedEOF
	} else if err != nil {
		return nil, err
	}
	return body, nil
}

// Next returns the next message's bytes, for the caller to keep.
func (s *Stream) Next(limit int) ([]byte, error) { return ReadFrame(s.reader, limit) }

// Receive decodes the next message.
func (s *Stream) Receive(m frugal.Message, limit int) error {
	body, err := s.Next(limit)
	if err != nil {
		return err
	}
	return frugal.Decode(m, body)
}

// Send writes one message.
func (s *Stream) Send(m wire.Encodable) error { return s.write(Frame(m), writeTimeout) }

// SendPatiently is [Stream.Send] to a person, who may be reading through a pager.
func (s *Stream) SendPatiently(m wire.Encodable) error { return s.write(Frame(m), time.Hour) }

func (s *Stream) write(frames []byte, timeout time.Duration) error {
	if err := s.raw.SetWriteDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	_, err := s.writer.Write(frames)
	return err
}

// Within makes reads fail after that long from now or, with zero, never.
func (s *Stream) Within(d time.Duration) {
	var deadline time.Time
	if d != 0 {
		deadline = time.Now().Add(d)
	}
	_ = s.raw.SetReadDeadline(deadline) // on a broken stream, the next read fails anyway
}

// Bind resets the stream when ctx ends, until stop is called.
func (s *Stream) Bind(ctx context.Context) (stop func() bool) { return context.AfterFunc(ctx, s.Reset) }

// Close ends the stream after what was written.
func (s *Stream) Close() { _ = s.raw.Close() }

// Reset ends the stream at once, and with it any read or write.
func (s *Stream) Reset() { _ = s.raw.Reset() }
