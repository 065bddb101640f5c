package client

import (
	"context"
	"io"
	"iter"
	"time"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/protocols/bulk"
	"github.com/quorate/quorate/protocols/caller"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/names"
)

// Sizes of objects, in bytes.
const (
	// MaxSize is the largest object.
	MaxSize = bulk.MaxSize
	// MaxSmall is the largest that every node stores whole. A larger one is streamed.
	MaxSmall = history.MaxSize
	// MaxInMemory is the largest that a Get returns. See [Client.GetReader] for others.
	MaxInMemory = 1 << 30
)

// CheckSize says whether data is too large for an object.
func CheckSize(data []byte) error { return CheckLength(int64(len(data))) }

// CheckLength says whether that many bytes are too many for an object.
func CheckLength(length int64) error { return bulk.CheckSize(length) }

// CleanName returns the one accepted spelling of a name, or says what is wrong
// with it. Every method cleans the names that it is given.
func CleanName(name string) (string, error) { return names.Clean(name) }

// Version describes one version of an object.
type Version struct {
	Name string `json:"name"`
	// Number counts from 1, and on through deletions.
	Number uint64 `json:"version"`
	// Fence is that of the hold under which it was written.
	Fence   uint64 `json:"fence"`
	Size    uint64 `json:"size"`
	Deleted bool   `json:"deleted"`
	// Purged says that the content is gone. Only [Client.History] shows such a version.
	Purged bool   `json:"purged,omitempty"`
	User   string `json:"user"`
	// Time is by the author's clock.
	Time time.Time `json:"time"`
}

// Object is a version and its content.
type Object struct {
	Version
	Data []byte
	// Large is set in the place of Data only after [Unread]. It has the version's key.
	Large *caller.Large `json:",omitempty"`
}

func (c *Client) version(r history.Record) Version {
	return Version{
		Name: r.Name, Number: r.Version, Fence: r.Fence, Size: r.Size, Deleted: r.Deleted(), Purged: r.Purged,
		User: c.roster.Load().NameOf(r.AuthorKey()), Time: clock.Date(r.Time),
	}
}

func (c *Client) object(ctx context.Context, which caller.Selector, read caller.Object, err error) (Object, error) {
	if err != nil {
		return Object{}, err
	}
	o := Object{c.version(read.Record), read.Data, read.Large}
	if which.Unread {
		return o, nil
	}
	return c.Load(ctx, o)
}

// ReadOption changes what a Get returns.
type ReadOption func(*caller.Selector) error

// AtVersion reads that version, and not the latest. It waits for no holder.
func AtVersion(number uint64) ReadOption {
	return func(s *caller.Selector) error {
		if s.Version = number; number == 0 {
			return fault.New(ErrInvalid, "versions count from 1")
		}
		return nil
	}
}

// NoLock reads the last committed version without waiting for a holder. Such a
// read is not linearizable.
func NoLock() ReadOption {
	return func(s *caller.Selector) error {
		s.NoLock = true
		return nil
	}
}

func selector(options []ReadOption) (s caller.Selector, err error) {
	for _, option := range options {
		if err := option(&s); err != nil {
			return s, err
		}
	}
	return s, nil
}

// WriteOption sets a condition for a Put or a Remove.
type WriteOption func(*caller.Change)

// IfVersion fails with [ErrConflict] unless the object is at that version. Zero
// means that it must not exist.
func IfVersion(number uint64) WriteOption {
	return func(c *caller.Change) { c.IfVersion = &number }
}

func change(c caller.Change, options []WriteOption) caller.Change {
	for _, option := range options {
		option(&c)
	}
	return c
}

// run carries out an operation on a name, which sends that many bytes of data.
func (c *Client) run[T any](ctx context.Context, name string, bytes int, operation func(p *port, name string) (T, error)) (result T, err error) {
	if name, err = names.Clean(name); err != nil {
		return result, err
	}
	p, err := c.admit(ctx, bytes)
	if err != nil {
		return result, err
	}
	defer p.close()
	return operation(p, name)
}

// Get returns an object's latest version. It takes a read lock, so it waits for an
// exclusive holder, even one of this client: under a hold, use [Hold.Get]. If the nodes
// show a version older than one that this client or its home has seen, it fails with
// [ErrCorrupt], and so does a write.
func (c *Client) Get(ctx context.Context, name string, options ...ReadOption) (Object, error) {
	which, err := selector(options)
	if err != nil {
		return Object{}, err
	}
	o, err := c.run(ctx, name, 0, func(p *port, name string) (caller.Object, error) { return c.on(name).Read(p, name, which) })
	return c.object(ctx, which, o, err)
}

// Put stores data as the object's next version, and returns its number. By then it
// is synced on a quorum. After [ErrNoQuorum], [ErrLockLost] or the end of ctx, the
// write may still take effect, once.
func (c *Client) Put(ctx context.Context, name string, data []byte, options ...WriteOption) (uint64, error) {
	return c.write(ctx, name, change(caller.Change{Data: data}, options))
}

// Remove stores a deletion as the object's next version, and returns its number.
// Earlier versions stay readable.
func (c *Client) Remove(ctx context.Context, name string, options ...WriteOption) (uint64, error) {
	return c.write(ctx, name, change(caller.Change{Delete: true}, options))
}

func (c *Client) write(ctx context.Context, name string, change caller.Change) (uint64, error) {
	return c.propose(ctx, change, func(r io.Reader) (Content, error) { return c.Upload(ctx, name, r) }, func(change caller.Change) (uint64, error) {
		return c.run(ctx, name, len(change.Data), func(p *port, name string) (uint64, error) { return c.on(name).Write(p, name, change) })
	})
}

// History returns every version of an object, oldest first.
func (c *Client) History(ctx context.Context, name string) ([]Version, error) {
	records, err := c.run(ctx, name, 0, func(p *port, name string) ([]history.Record, error) { return c.on(name).History(p, name) })
	var versions []Version
	for _, r := range records {
		versions = append(versions, c.version(r))
	}
	return versions, err
}

// List yields, in byte order, the latest version of each object whose name starts
// with prefix and that the user may read. It takes no locks, so it is no snapshot.
// An error is the last thing that it yields.
func (c *Client) List(ctx context.Context, prefix string) iter.Seq2[Version, error] {
	return c.ListAfter(ctx, prefix, "")
}

// ListAfter is [Client.List] for the names that sort after one, such as the last of a page.
func (c *Client) ListAfter(ctx context.Context, prefix, after string) iter.Seq2[Version, error] {
	return c.listed(ctx, prefix, c.version, func(p caller.Port, prefix string, visit func(history.Record) bool) error {
		after, err := names.CleanPrefix(after)
		if err != nil {
			return err
		}
		if err := c.refresh(ctx); err != nil {
			return err
		}
		return c.caller.ListAfter(p, prefix, after, visit)
	})
}

// listed yields what an operation on a prefix visits, and then its error.
func (c *Client) listed[In, Out any](ctx context.Context, prefix string, convert func(In) Out, list func(caller.Port, string, func(In) bool) error) iter.Seq2[Out, error] {
	return func(yield func(Out, error) bool) {
		prefix, err := names.CleanPrefix(prefix)
		var p *port
		if err == nil {
			p, err = c.newPort(ctx)
		}
		if err == nil {
			defer p.close()
			err = list(p, prefix, func(item In) bool { return yield(convert(item), nil) })
		}
		if err != nil {
			yield(*new(Out), err)
		}
	}
}
