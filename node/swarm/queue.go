package swarm

import (
	"bytes"
	"sync"
)

// maxQueued is how many bytes may wait for a peer before its stream is given up.
const maxQueued = 128 << 20

// Queue holds frames for one stream, so that a slow peer holds up nobody else.
// Whatever has piled up goes out in one write.
type Queue struct {
	mu      sync.Mutex
	changed sync.Cond
	frames  [][]byte
	size    int // of the frames, and of those being written
	ended   bool
	stream  *Stream
}

// NewQueue returns an empty queue. It may be filled before it has a stream.
func NewQueue() *Queue {
	q := &Queue{}
	q.changed.L = &q.mu
	return q
}

// Push adds the output of [Frame]. It never blocks: a queue that overflows ends,
// and resets its stream.
func (q *Queue) Push(frame []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.ended:
	case q.size+len(frame) <= maxQueued:
		q.frames, q.size = append(q.frames, frame), q.size+len(frame)
	default:
		q.frames, q.ended = nil, true
		if q.stream != nil {
			go q.stream.Reset() // it may wait for the connection, and ends with it
		}
	}
	q.changed.Broadcast()
}

// WaitBelow returns once fewer bytes than that are queued, or the queue has ended.
func (q *Queue) WaitBelow(size int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.size >= size && !q.ended {
		q.changed.Wait()
	}
}

// End lets [Queue.Drain] return once it has written what is queued.
func (q *Queue) End() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.ended = true
	q.changed.Broadcast()
}

// Drain writes frames to the stream until the queue ends, and then closes the
// stream for writing. If a write fails, it resets the stream.
func (q *Queue) Drain(s *Stream) {
	defer q.End()
	for written := 0; ; {
		frames := q.take(s, written)
		if len(frames) == 0 {
			_ = s.raw.CloseWrite() // if it fails, so does the reader
			return
		}
		joined := frames[0]
		if len(frames) > 1 {
			joined = bytes.Join(frames, nil)
		}
		if s.write(joined, writeTimeout) != nil {
			s.Reset()
			return
		}
		written = len(joined)
	}
}

func (q *Queue) take(s *Stream, written int) [][]byte {
	const enough = 256 << 10
	q.mu.Lock()
	defer q.mu.Unlock()
	q.stream, q.size = s, q.size-written
	q.changed.Broadcast()
	for len(q.frames) == 0 && !q.ended {
		q.changed.Wait()
	}
	count := 0
	for size := 0; count < len(q.frames) && size < enough; count++ {
		size += len(q.frames[count])
	}
	frames := q.frames[:count:count]
	if q.frames = q.frames[count:]; len(q.frames) == 0 {
		q.frames = nil
	}
	return frames
}
