package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/backup"
	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/compute"
	nodes "github.com/quorate/quorate/node/handover"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/handover"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/listing"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// backupAhead is how many names are fetched while an earlier one is written.
const backupAhead = 8

// BackupOptions change what a backup holds.
type BackupOptions struct {
	// WithoutLog leaves out the audit log, for when the owners can no longer prove it.
	WithoutLog bool
}

// Backup writes the roster, the ciphertext of every retained version, the modules and the audit
// log to a new file, which appears only once it has been synced and read back. It holds every
// write that was acknowledged before the call. It takes an admin, but no ticket and no lock.
func (c *Client) Backup(ctx context.Context, path string, options BackupOptions) (info BackupInfo, err error) {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return info, fault.New(ErrInvalid, "%s is in the way, and a backup never replaces a file: choose another name", path)
	}
	ctx, stop := within(ctx, c.closing)
	defer stop()
	began := clock.Now().Wall
	r, err := c.asAdmin(ctx, "make a backup")
	if err != nil {
		return info, err
	}
	err = home.CreateFileWith(path, func(f *os.File) error {
		w, err := backup.NewWriter(f, r)
		if err == nil {
			err = c.backUpObjects(ctx, r, w)
		}
		if err == nil && !options.WithoutLog {
			err = c.backUpLog(ctx, w, filepath.Dir(path))
		}
		// The roster must be as late as the capsules.
		if err == nil {
			err = c.refresh(ctx)
		}
		if r = c.roster.Load(); err == nil {
			err = c.backUpModules(ctx, r, w)
		}
		if err == nil {
			err = w.Seal(r, c.caller.Key, began)
		}
		if err == nil {
			info, err = verifyBackup(ctx, f)
		}
		return err
	})
	if err != nil {
		return BackupInfo{}, fmt.Errorf("no backup was made: %w", err)
	}
	return info, nil
}

func (c *Client) backUpObjects(ctx context.Context, r *roster.Roster, w *backup.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	var fetchers sync.WaitGroup
	defer fetchers.Wait()
	defer cancel()
	store := &backupStore{ctx: ctx}
	copier := &handover.Copier{
		Roster: r, Checker: c.caller.Checker, From: r.Quorums().Old, Store: store, Wall: func() int64 { return clock.Now().Wall },
		Sources: nodes.BackupSources(ctx, c.dialer, r, c.sender.Hello(uint64(r.Epoch()))),
	}
	unanswered := func(err error) error {
		if err != nil {
			return fault.Because(ErrNoQuorum, printable(err.Error())+"; see `quorate status`, and run it again", ctx.Err())
		}
		return nil
	}
	var count int
	for after := ""; after != listing.End; {
		objects, next, err := copier.List(after)
		if after = next; err != nil {
			return unanswered(err)
		}
		var queue []*fetched
		for len(objects)+len(queue) > 0 {
			for ; len(objects) > 0 && len(queue) < backupAhead; objects = objects[1:] {
				f := &fetched{Object: objects[0], versions: make(chan backup.Version)}
				queue = append(queue, f)
				fetchers.Go(func() { f.err = unanswered(store.fetch(copier, f)); close(f.versions) })
			}
			if err := c.backUpObject(ctx, w, queue[0]); err != nil {
				return err
			}
			queue, count = queue[1:], count+1
			c.options.progress("%d objects so far", count)
		}
	}
	return nil
}

func (c *Client) backUpObject(ctx context.Context, w *backup.Writer, f *fetched) error {
	for v := range f.versions {
		if v.Mark().SameVersion(f.Head()) {
			if err := w.Object(f.Name, f.Head()); err != nil {
				return err
			}
		}
		if err := c.backUpVersion(ctx, w, v); err != nil {
			return err
		}
	}
	return f.err
}

func (c *Client) backUpVersion(ctx context.Context, w *backup.Writer, v backup.Version) error {
	if v.Bulk == nil || v.Gone() {
		return w.Version(v)
	}
	payload, err := c.Payload(ctx, v.Record)
	if err != nil {
		return err
	}
	v.Payload = payload
	if err := errors.Join(w.Version(v), payload.Close()); err != nil {
		return fmt.Errorf("version %d of %q: %w; run it again if that was just purged, and purge it if it is lost", v.Version, v.Name, err)
	}
	return nil
}

// fetched is one name on its way into a backup.
type fetched struct {
	*handover.Object
	versions chan backup.Version // closed by the fetcher, once err is set
	err      error
	floor    uint64 // the versions before it are purged
}

// backupStore is a [handover.Store] that has nothing, and passes each version on.
type backupStore struct {
	ctx      context.Context
	fetching sync.Map // of *fetched, by name
}

func (s *backupStore) fetch(copier *handover.Copier, f *fetched) error {
	// A write that is under way gets this many looks in which to end.
	const looks = 4
	s.fetching.Store(f.Name, f)
	defer s.fetching.Delete(f.Name)
	for look := 1; ; look++ {
		if done, err := copier.Copy(f.Object); done || err != nil {
			return err
		}
		if look > 2*looks {
			return fmt.Errorf("the nodes disagree on the latest version of %q", f.Name)
		} else if look >= looks {
			if f.Assume(); unreached(f.Head()) {
				return fmt.Errorf("a node shows a version of %q with a fence from the future", f.Name)
			}
		}
		if err := pause(s.ctx, retryEvery); err != nil {
			return err
		}
	}
}

func (s *backupStore) of(name string) *fetched {
	f, _ := s.fetching.Load(name)
	return f.(*fetched)
}

func (s *backupStore) Keep(name string, record history.Record, body []byte) error {
	f := s.of(name)
	if record.Version < f.floor {
		body = nil
	} else if _, err := record.Match(body); err != nil {
		return err
	}
	select {
	case f.versions <- backup.Version{Record: record, Body: body}:
		return nil
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
}

func (s *backupStore) Purge(name string, floor *wire.Purge) error {
	f := s.of(name)
	f.floor = max(f.floor, floor.GetBefore())
	return nil
}

func (*backupStore) Object(string) *wire.Object           { return nil }
func (*backupStore) Kept(string, *wire.Mark) *wire.Signed { return nil }
func (*backupStore) Adopt(string, handover.Chosen)        {}
func (*backupStore) Inherit(*wire.Inherited) bool         { return true }

// backUpLog goes through a file in dir, since an owner's entries are known to be sound only
// after the last, and another may have to be asked.
func (c *Client) backUpLog(ctx context.Context, w *backup.Writer, dir string) error {
	spool, err := os.CreateTemp(dir, ".audit")
	if err != nil {
		return err
	}
	defer func() { _ = spool.Close() }()
	if err := os.Remove(spool.Name()); err != nil {
		return err
	}
	latest, err := c.checkpoint(ctx)
	if err == nil {
		err = c.anyOwner(latest, func(n quorum.Node) error {
			header, err := c.cut(ctx, n, latest, time.UnixMicro(math.MaxInt64))
			if err == nil && header.End != latest.N || errors.Is(err, ErrNotFound) && header.First < latest.N {
				return fault.New(ErrCorrupt, "it offers only a part of its entries")
			}
			if err = cmp.Or(err, spool.Truncate(0)); err == nil {
				err = c.writeArchive(ctx, n, header, io.NewOffsetWriter(spool, 0))
			}
			if err == nil {
				_, err = VerifyArchive(whole(spool))
			}
			return err
		})
	}
	if errors.Is(err, ErrNotFound) {
		return nil // all of it is in archives
	} else if err != nil {
		return fmt.Errorf("%w; to save the rest without the audit log, pass --without-log", err)
	}
	return w.Log(whole(spool))
}

func (c *Client) backUpModules(ctx context.Context, r *roster.Roster, w *backup.Writer) error {
	written := map[receipt.Hash]bool{}
	for _, f := range r.Functions() {
		for n := range (f.Providers & r.Quorums().All()).Nodes() {
			if !f.WASI || written[f.Program] {
				break
			}
			module, err := compute.Download(ctx, c.dialer, r.Members()[n], c.sender.Hello(uint64(r.Epoch())), f.Program, c.options.patience())
			if written[f.Program] = err == nil; err == nil {
				if err := w.Module(f.Program, bytes.NewReader(module)); err != nil {
					return err
				}
			}
		}
		if f.WASI && !written[f.Program] {
			c.options.warn("no provider gives the module of the function %q, so the backup lacks it; keep your own copy", f.Name)
		}
	}
	return ctx.Err()
}
