package bulk

import (
	"io"

	"github.com/quorate/quorate/crypto/seal"
	"github.com/quorate/quorate/protocols/wire"
)

// Lag is how many later parts may be handed on before the memory of one is used again.
const Lag = 12

// ring lends buffers in turn.
type ring struct {
	buffers [Lag + 1][]byte
	turn    int
}

func (r *ring) next(size int) []byte {
	r.turn = (r.turn + 1) % len(r.buffers)
	if cap(r.buffers[r.turn]) < size {
		r.buffers[r.turn] = make([]byte, size)
	}
	return r.buffers[r.turn][:size]
}

// Cut reads a payload to its end, and returns the size of its plaintext and its root.
// It hands on each part in the order in which a fragment has them: a page after the
// last of its chunks, and the top at the end.
func Cut(payload io.Reader, emit func(Part, []byte) error) (size uint64, root []byte, err error) {
	var chunks ring
	var page, top []byte
	var length int64
	for index, last := 0, false; !last; index++ {
		chunk := chunks.next(ChunkSize + maxPadding)
		n, err := fill(payload, chunk[:ChunkSize])
		if last = err == io.EOF; err != nil && !last { //nolint:errorlint // An error that wraps EOF is a failure.
			return 0, nil, err
		}
		if length += int64(n); length > seal.PayloadSize(MaxSize) {
			return 0, nil, CheckSize(MaxSize + 1)
		}
		if n > 0 {
			hash := Chunk(index).Hash(chunk[:n])
			page = append(page, hash[:]...)
			if err := emit(Chunk(index), chunk[:n]); err != nil {
				return 0, nil, err
			}
		}
		if len(page) == fanOut*hashSize || last && len(page) > 0 {
			part := Part{wire.BulkPart_PAGE, len(top) / hashSize}
			if err := emit(part, page); err != nil {
				return 0, nil, err
			}
			hash := part.Hash(page)
			top, page = append(top, hash[:]...), nil
		}
	}
	hash := Top.Hash(top)
	return uint64(seal.ContentSize(length)), hash[:], emit(Top, top)
}

// fill is [io.ReadFull], but does not take a reader that was cut short for one that has ended.
func fill(r io.Reader, buffer []byte) (n int, err error) {
	for n < len(buffer) && err == nil {
		var more int
		more, err = r.Read(buffer[n:])
		n += more
	}
	return n, err
}
