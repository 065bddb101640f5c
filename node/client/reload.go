package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/backup"
	"github.com/quorate/quorate/node/bulk/remote"
	"github.com/quorate/quorate/node/compute"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/protocols/bulk"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/listing"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// A batch of loads is sent once it has this many, or this many bytes.
const maxLoads, maxLoadBytes = 512, 1 << 20

// loader gives all nodes of a restore the same objects: the backup's, merged with the survivors'.
type loader struct {
	*restorer
	ctx     context.Context
	salvage *salvage
	bulks   *remote.Nodes
	closed  map[uint64]bool // the buckets that are passed over

	batch   []*wire.Load
	size    int
	count   int
	highest uint64 // of the heads' fences

	// The name whose versions are being given, with its head and the first that is not purged.
	name  string
	head  *wire.Mark
	floor uint64
}

// load returns the highest fence that it met.
func (s *restorer) load(ctx context.Context, file *os.File) (highest uint64, err error) {
	l := &loader{restorer: s, ctx: ctx, closed: map[uint64]bool{}, bulks: remote.New(remote.Config{
		Dialer: s.dialer, Roster: func() *roster.Roster { return s.next }, Hello: s.hello.Recovery, Patience: restorePatience, Warn: s.options.warn,
	})}
	if l.salvage, err = newSalvage(ctx, s); err != nil {
		return 0, err
	}
	read, err := backup.Read(until{ctx, whole(file)}, backup.Visitor{Object: l.object, Version: l.version, Module: l.module, Log: l.log})
	if err == nil && read.Digest != s.result.Backup.summary.Digest {
		err = fault.New(ErrCorrupt, "the backup has changed since it was verified")
	}
	if err == nil {
		err = l.advance(listing.End)
	}
	if err == nil {
		err = l.flush()
	}
	return l.highest, err
}

func (l *loader) object(name string, head *wire.Mark) error {
	if err := l.advance(name); err != nil {
		return err
	}
	return l.begin(name, head)
}

// advance ends the name at hand, and goes through those before the next that only survivors have.
func (l *loader) advance(next string) error {
	for {
		if l.name != "" {
			l.highest, l.count = max(l.highest, l.head.GetFence()), l.count+1
			l.options.progress("%d objects so far", l.count)
			if err := l.add(&wire.Load{Head: l.head}); err != nil {
				return err
			}
			l.name = ""
		}
		name, err := l.salvage.peek()
		if err != nil || name >= next {
			return err
		}
		if err := l.begin(name, nil); err != nil {
			return err
		}
	}
}

// begin chooses a name's head, and gives the versions that lead to it from the backup's.
func (l *loader) begin(name string, base *wire.Mark) (err error) {
	l.name = name
	if l.head, l.floor, err = l.salvage.choose(name, base); err != nil || l.head.SameVersion(base) {
		return err
	}
	l.result.Newer++
	_, err = l.salvage.walk(name, l.head, base, l.floor, func(v backup.Version) error {
		if v.Bulk == nil || v.Gone() || v.Bulk.Bucket != 0 {
			return l.version(v)
		}
		ref := bulk.RefOf(v.Hist)
		source := l.bulks.Open(l.ctx, ref)
		defer func() { _ = source.Close() }()
		v.Payload = io.NewSectionReader(source, 0, ref.Length())
		if err := l.version(v); !errors.Is(err, ErrCorrupt) {
			return err
		}
		// To drop it would bring back an older version unnoticed, and lose those after it.
		l.options.warn("version %d of %q is newer than the backup, and too few of its fragments survive: it cannot be read, and stops backups until it is purged", v.Version, name)
		v.Payload = nil
		return l.version(v)
	})
	return err
}

func (l *loader) version(v backup.Version) error {
	if v.Gone() {
		l.floor = max(l.floor, v.Version+1)
	}
	if v.Version < l.floor {
		v.Body = nil
	} else if v.Payload != nil {
		if err := l.upload(bulk.RefOf(v.Hist), v.Payload); err != nil {
			return err
		}
	}
	return l.add(&wire.Load{Version: &wire.VersionCopy{Record: v.Signed, Body: v.Body}})
}

// upload passes over a bucket that the nodes cannot write to. Empty ones have no key to it,
// and it most often still has the content.
func (l *loader) upload(ref bulk.Ref, payload io.Reader) error {
	if l.closed[ref.Bucket] {
		return nil
	}
	_, err := l.bulks.Upload(l.ctx, ref, payload)
	if ref.Bucket == 0 || !errors.Is(err, ErrNoQuorum) || l.ctx.Err() != nil {
		return err
	}
	l.closed[ref.Bucket] = true
	l.options.warn("the nodes cannot write to the bucket of %q, so what belongs there was not put back: give them its key with `quorate bucket key`, "+
		"and then, only if the bucket has lost content too, restore again", ref.Name)
	return nil
}

func (l *loader) add(load *wire.Load) error {
	load.Name, load.PurgedBefore = l.name, l.floor
	if l.batch, l.size = append(l.batch, load), l.size+load.SizeVT(); len(l.batch) < maxLoads && l.size < maxLoadBytes {
		return nil
	}
	return l.flush()
}

func (l *loader) flush() error {
	request := &wire.RestoreRequest{Kind: &wire.RestoreRequest_Loads{Loads: &wire.Loads{Loads: l.batch}}}
	l.batch, l.size = nil, 0
	return l.everyNode(func(_ quorum.Node, m roster.Member) error {
		_, err := l.ask(l.ctx, m, restorePatience, request)
		return err
	})
}

func (l *loader) module(hash receipt.Hash, module []byte) error {
	var providers quorum.Set
	for _, f := range l.next.Functions() {
		if f.WASI && f.Program == hash {
			providers |= f.Providers
		}
	}
	return l.everyNode(func(n quorum.Node, m roster.Member) error {
		if !providers.Has(n) {
			return nil
		}
		if err := compute.Upload(l.ctx, l.dialer, m, l.hello.Recovery, module, restorePatience); err != nil {
			return fmt.Errorf("node %s did not take a module: %s", m.Name, describe(err))
		}
		return nil
	})
}

func (l *loader) log(archive io.Reader) error {
	l.result.Archive = filepath.Join(l.home.Dir, fmt.Sprintf("audit-%.16s.archive", l.result.Backup.Digest))
	return home.WriteFileWith(l.result.Archive, func(f *os.File) error {
		_, err := io.Copy(f, archive)
		return err
	})
}
