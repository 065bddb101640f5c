package client

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/quorate/quorate/crypto/seal"
	"github.com/quorate/quorate/protocols/bulk"
	"github.com/quorate/quorate/protocols/caller"
	"github.com/quorate/quorate/protocols/fault"
)

// Reader is the content of one version, with Read, Seek and ReadAt; the last is safe for
// concurrent use. It fetches what is read, a little ahead, and returns no byte that it has
// not verified. If it cannot go on, the error matches [ErrCorrupt] or [ErrNoQuorum].
type Reader struct {
	*io.SectionReader
	// Version is the one that is read. Later writes do not disturb the reader.
	Version Version
	close   func()
}

// Close ends the fetching. It never fails.
func (r *Reader) Close() error {
	r.close()
	return nil
}

// WriteTo copies the rest to w, in longer runs than [io.Copy] would.
func (r *Reader) WriteTo(w io.Writer) (int64, error) {
	return io.CopyBuffer(struct{ io.Writer }{w}, r.SectionReader, make([]byte, min(r.Size()+1, bulk.ChunkContent)))
}

// GetReader is [Client.Get] in constant memory, for all of an object or for ranges. It holds
// no lock once it returns. The reader works until ctx ends, and must be closed.
func (c *Client) GetReader(ctx context.Context, name string, options ...ReadOption) (*Reader, error) {
	o, err := c.Get(ctx, name, append(slices.Clip(options), Unread())...)
	if err != nil {
		return nil, err
	}
	return c.Read(ctx, o), nil
}

// GetReader is [Client.GetReader] under the hold. The reader outlives the hold.
func (h *Hold) GetReader(ctx context.Context, options ...ReadOption) (*Reader, error) {
	o, err := h.Get(ctx, append(slices.Clip(options), Unread())...)
	if err != nil {
		return nil, err
	}
	return h.client.Read(ctx, o), nil
}

// Unread makes a Get leave the content of a large object for [Client.Read].
func Unread() ReadOption {
	return func(s *caller.Selector) error {
		s.Unread = true
		return nil
	}
}

// Read is the second half of [Client.GetReader], for a caller that bounds or places the
// first half apart: a Get with [Unread].
func (c *Client) Read(ctx context.Context, o Object) *Reader {
	if o.Large == nil {
		return &Reader{io.NewSectionReader(bytes.NewReader(o.Data), 0, int64(len(o.Data))), o.Version, func() {}}
	}
	ctx, stop := within(ctx, c.closing)
	ref := bulk.Ref{BulkRef: o.Large.Ref}
	source := c.bulks().Open(ctx, ref)
	content := &decrypting{large: o.Large, version: o.Version, source: source}
	return &Reader{io.NewSectionReader(content, 0, int64(ref.Size)), o.Version, func() { stop(); _ = source.Close() }}
}

// decrypting is the plaintext of a large version. It fetches nothing before the first read.
type decrypting struct {
	large   *caller.Large
	version Version
	source  io.ReaderAt

	mu        sync.Mutex
	plaintext io.ReaderAt
}

// unfetched marks a failure to get ciphertext, apart from one to decrypt it.
type unfetched struct{ error }

type readerAt func([]byte, int64) (int, error)

func (f readerAt) ReadAt(p []byte, offset int64) (int, error) { return f(p, offset) }

func (d *decrypting) open() (_ io.ReaderAt, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.plaintext != nil {
		return d.plaintext, nil
	}
	source := func(p []byte, offset int64) (int, error) {
		n, err := d.source.ReadAt(p, offset)
		if err != nil {
			err = unfetched{err}
		}
		return n, err
	}
	ref := bulk.Ref{BulkRef: d.large.Ref}
	plaintext, size, err := seal.OpenAt(d.large.Head, readerAt(source), ref.Length(), d.large.Key)
	if err == nil && size != int64(ref.Size) {
		err = errors.New("it has another size than its record")
	}
	if err == nil {
		d.plaintext = plaintext
	}
	return plaintext, err
}

func (d *decrypting) ReadAt(p []byte, offset int64) (n int, err error) {
	plaintext, err := d.open()
	if err == nil {
		if n, err = plaintext.ReadAt(p, offset); n == len(p) {
			return n, nil
		}
	}
	if cause, ok := errors.AsType[unfetched](err); ok {
		return n, cause.error
	}
	return n, fault.New(ErrCorrupt, "version %d of %q does not decrypt, so its author wrote it wrongly: %v", d.version.Number, d.version.Name, err)
}

// Load returns an object from a Get with [Unread] as it would be without, with all of its data.
func (c *Client) Load(ctx context.Context, o Object) (Object, error) {
	if o.Large == nil {
		return o, nil
	}
	if o.Size > MaxInMemory {
		return Object{}, fault.New(ErrInvalid, "%q has %d bytes, over the limit of 1 GiB for reading into memory; stream it with `quorate get` or GetReader", o.Name, o.Size)
	}
	r := c.Read(ctx, o)
	defer func() { _ = r.Close() }()
	data := make([]byte, o.Size)
	if _, err := io.ReadFull(r, data); err != nil {
		return Object{}, err
	}
	return Object{Version: o.Version, Data: data}, nil
}
