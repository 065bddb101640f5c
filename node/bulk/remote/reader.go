package remote

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/quorate/quorate/protocols/bulk"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// maxAhead is how many chunks are fetched before they are asked for, at most.
	maxAhead = 8
	// maxKept is how many parts a reader holds.
	maxKept = 2*maxAhead + 4
)

// Reader is a bulk as an [io.ReaderAt] that is safe for concurrent use. It returns
// nothing of a chunk until all of that is verified against the root.
type Reader struct {
	nodes   *Nodes
	ref     bulk.Ref
	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup // added to under mu, until ctx ends

	shunned, reported atomic.Uint64 // the nodes that are asked last, and that were told to mend

	mu          sync.Mutex
	kept        []*fetching // the one used last comes last
	last, ahead int         // the chunk read last, and how many follow it unasked
}

// fetching is a part that is on its way, or has arrived.
type fetching struct {
	part    bulk.Part
	done    chan struct{} // closed once the rest is set
	content []byte
	err     error
}

// Open returns the reader of a bulk, which works until ctx ends. It must be closed.
func (ns *Nodes) Open(ctx context.Context, ref bulk.Ref) *Reader {
	r := &Reader{nodes: ns, ref: ref, last: -2}
	r.ctx, r.stop = context.WithCancel(ctx)
	return r
}

// Close returns once all fetching has stopped.
func (r *Reader) Close() error {
	r.mu.Lock()
	r.stop()
	r.mu.Unlock()
	r.workers.Wait()
	return nil
}

// ReadAt implements [io.ReaderAt].
func (r *Reader) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, errors.New("read at a negative offset")
	}
	for n < len(p) {
		if offset >= r.ref.Length() {
			return n, io.EOF
		}
		index := int(offset / bulk.ChunkSize)
		wanted := r.start(bulk.Chunk(index))
		r.readAhead(index)
		chunk, err := r.await(wanted)
		if err != nil {
			return n, err
		}
		more := copy(p[n:], chunk[offset%bulk.ChunkSize:])
		n, offset = n+more, offset+int64(more)
	}
	return n, nil
}

// readAhead fetches the more in advance the longer the chunks are read in order.
func (r *Reader) readAhead(index int) {
	r.mu.Lock()
	switch index {
	case r.last:
		r.mu.Unlock()
		return
	case r.last + 1:
		r.ahead = min(2*r.ahead+2, maxAhead)
	default:
		r.ahead = 0
	}
	r.last = index
	end := min(index+r.ahead, r.ref.Chunks()-1)
	r.mu.Unlock()
	for next := index + 1; next <= end; next++ {
		r.start(bulk.Chunk(next))
	}
}

func (r *Reader) start(part bulk.Part) *fetching {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.IndexFunc(r.kept, func(f *fetching) bool { return f.part == part }); i >= 0 {
		f := r.kept[i]
		r.kept = append(slices.Delete(r.kept, i, i+1), f)
		return f
	}
	f := &fetching{part: part, done: make(chan struct{})}
	if f.err = context.Cause(r.ctx); f.err != nil {
		close(f.done)
		return f
	}
	r.kept = append(slices.Delete(r.kept, 0, max(len(r.kept)+1-maxKept, 0)), f)
	r.workers.Go(func() {
		defer close(f.done)
		parent := r.ref.Root
		if part != bulk.Top {
			if parent, f.err = r.await(r.start(part.Parent())); f.err != nil {
				return
			}
		}
		f.content, f.err = r.fetch(part, part.HashIn(parent))
	})
	return f
}

// await forgets a failure, so that the next read tries again.
func (r *Reader) await(f *fetching) ([]byte, error) {
	if <-f.done; f.err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.kept = slices.DeleteFunc(r.kept, func(other *fetching) bool { return other == f })
	}
	return f.content, f.err
}

// coded reports whether each node has only a piece of a part.
func (r *Reader) coded(part bulk.Part) bool {
	return part.Kind == wire.BulkPart_CHUNK && r.ref.Bucket == 0
}
