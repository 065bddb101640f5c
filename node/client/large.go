package client

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/quorate/quorate/node/bulk/remote"
	"github.com/quorate/quorate/protocols/bulk"
	"github.com/quorate/quorate/protocols/caller"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/wire"
)

// PutFrom is [Client.Put] for all that r yields, in constant memory. It takes the lock only
// once r has ended and the nodes have the content. If r fails, nothing is written.
func (c *Client) PutFrom(ctx context.Context, name string, r io.Reader, options ...WriteOption) (uint64, error) {
	content, err := c.Upload(ctx, name, r)
	if err != nil {
		return 0, err
	}
	return c.Put(ctx, name, nil, append(slices.Clip(options), Uploaded(content))...)
}

// PutFrom is [Client.PutFrom] under the hold, which must be exclusive.
func (h *Hold) PutFrom(ctx context.Context, r io.Reader, options ...WriteOption) (uint64, error) {
	content, err := h.upload(ctx, r)
	if err != nil {
		return 0, err
	}
	return h.Put(ctx, nil, append(slices.Clip(options), Uploaded(content))...)
}

func (h *Hold) upload(ctx context.Context, r io.Reader) (Content, error) {
	ctx, stop := within(ctx, h.ctx)
	defer stop()
	content, err := h.client.Upload(ctx, h.name, r)
	if err != nil && h.ctx.Err() != nil {
		err = context.Cause(h.ctx)
	}
	return content, err
}

// within returns a context that also ends with another, for that one's cause.
func within(ctx, other context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	unhook := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func() {
		unhook()
		cancel(nil)
	}
}

// Content is what [Client.Upload] has made ready for one write, by the same user and to the
// same name. It can go to another process as JSON.
type Content struct {
	// Data is a small object, which travels with its record.
	Data []byte `json:"data,omitempty"`
	// Large describes one that the nodes already have.
	Large *caller.Large `json:"large,omitempty"`
}

// Uploaded makes a Put store that content, in the place of its data.
func Uploaded(content Content) WriteOption {
	return func(c *caller.Change) { c.Data, c.Large = content.Data, content.Large }
}

// Upload is the first half of [Client.PutFrom], for a caller that bounds or places the second
// half apart: a Put with [Uploaded]. The nodes keep the content for a day without that.
func (c *Client) Upload(ctx context.Context, name string, r io.Reader) (Content, error) {
	name, err := names.Clean(name)
	if err != nil {
		return Content{}, err
	}
	start, err := io.ReadAll(io.LimitReader(r, MaxSmall+1))
	if err != nil || len(start) <= MaxSmall {
		return Content{Data: start}, err
	}
	ctx, stop := within(ctx, c.closing)
	defer stop()
	if err := c.refresh(ctx); err != nil {
		return Content{}, err
	}
	current, author := c.roster.Load(), c.caller.Key.Public()
	sealed, payload, err := history.SealStream(current, name, io.MultiReader(bytes.NewReader(start), r))
	if err != nil {
		return Content{}, err
	}
	_, capsule := sealed.Digests()
	ref, err := c.bulks().Upload(ctx, bulk.Ref{BulkRef: &wire.BulkRef{Name: name, Author: author[:], Capsule: capsule, Bucket: uint64(current.Bucket().Epoch)}}, payload)
	if err != nil {
		c.bulks().Discard(ctx, ref)
		return Content{}, err
	}
	return Content{Large: &caller.Large{Head: sealed.Body, Ref: ref.BulkRef}}, nil
}

func (c *Client) newBulks() *remote.Nodes {
	return remote.New(remote.Config{
		Dialer: c.dialer, Roster: c.roster.Load, Hello: c.sender.Hello(0), Patience: c.options.patience(), Refresh: c.refresh, Warn: c.options.warn,
	})
}

// propose carries out a write. It uploads data that is large, gets the nodes' receipts
// whenever the write lacks good ones, and discards content that was never proposed.
func (c *Client) propose(ctx context.Context, change caller.Change, upload func(io.Reader) (Content, error), write func(caller.Change) (uint64, error)) (version uint64, err error) {
	if len(change.Data) > MaxSmall {
		content, err := upload(bytes.NewReader(change.Data))
		if err != nil {
			return 0, err
		}
		Uploaded(content)(&change)
	}
	if change.Large == nil {
		return write(change)
	}
	ref := bulk.Ref{BulkRef: change.Large.Ref}
	if err := ref.Check(true); err != nil {
		return 0, fault.New(ErrInvalid, "%w", err)
	}
	const attempts = 4
	err = caller.ErrUnvouched
	for i := 0; i < attempts && errors.Is(err, caller.ErrUnvouched); i++ {
		if change.Large.Receipts, err = c.bulks().Receipts(ctx, ref); err == nil {
			version, err = write(change)
		}
	}
	if !change.Large.Proposed {
		c.bulks().Discard(ctx, ref)
	}
	return version, err
}

// Payload returns the ciphertext of a large version that follows its body in the age file,
// verified against the record. It takes no key, and an admin needs no ticket for it.
func (c *Client) Payload(ctx context.Context, record history.Record) (io.ReadCloser, error) {
	ref, err := largeRef(record)
	if err != nil {
		return nil, err
	}
	ctx, stop := within(ctx, c.closing)
	source := c.bulks().Open(ctx, ref)
	return &Reader{SectionReader: io.NewSectionReader(source, 0, ref.Length()), close: func() { stop(); _ = source.Close() }}, nil
}

func largeRef(record history.Record) (bulk.Ref, error) {
	if record.GetBulk() == nil {
		return bulk.Ref{}, fault.New(ErrInvalid, "version %d of %q is not large, so its body is all of it", record.GetVersion(), record.GetName())
	}
	return bulk.RefOf(record.Hist), nil
}
