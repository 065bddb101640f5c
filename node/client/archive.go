package client

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/transparency"
	"github.com/quorate/quorate/protocols/wire"
)

// Archive moves the entries that the log took before that time into a new file, which
// [VerifyArchive] checks. The owners drop them only once the file is durable and has
// been read back and verified. It takes an admin, and fails with [ErrNotFound] if no
// such entry is left. If it takes more admins than one, the file is written and the error
// is a [*Proposal]: the owners drop the entries at the last approval.
func (c *Client) Archive(ctx context.Context, before time.Time, path string) (Evidence, error) {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return Evidence{}, fault.New(ErrInvalid, "%s is in the way, and may be the only copy of older entries: choose another name", path)
	}
	status, err := c.Status(ctx)
	if err != nil {
		return Evidence{}, err
	}
	if user := c.roster.Load().User(c.caller.Key.Public()); user == nil || !user.Admin {
		return Evidence{}, fault.New(ErrDenied, "denied: only an admin can archive the audit log; run this with the admin's home")
	}
	for _, n := range status.Nodes {
		if n.Owner && (!n.Up || n.Unaudited > 100) {
			c.options.warn("owner %s is away or behind, and will not be able to replay what is archived; see docs/transparency.md", n.Name)
		}
	}
	latest, err := c.checkpoint(ctx)
	if err != nil {
		return Evidence{}, err
	}
	var archived Evidence
	err = c.anyOwner(latest, func(n quorum.Node) error {
		header, err := c.cut(ctx, n, latest, before)
		if err != nil {
			return err
		}
		return home.CreateFileWith(path, func(f *os.File) (err error) {
			if err = c.writeArchive(ctx, n, header, f); err == nil {
				archived, err = VerifyArchive(io.NewSectionReader(f, 0, 1<<62))
			}
			return err
		})
	})
	if err != nil {
		return Evidence{}, err
	}
	end := archived.Last + 1
	if !c.roster.Load().MayArchive(end) {
		err = c.amend(ctx, &wire.Change{Kind: &wire.Change_Archive{Archive: end}}, nil)
	}
	if err == nil {
		err = c.orderArchive(ctx, end)
	}
	if _, proposed := errors.AsType[*Proposal](err); err != nil && !proposed {
		err = fmt.Errorf("%s is whole, but the owners may still have its entries: keep it, and archive again to another file: %w", path, err)
	}
	return archived, err
}

// orderArchive has the owners drop the entries before end.
func (c *Client) orderArchive(ctx context.Context, end int64) error {
	order := transparency.SignOrder(c.roster.Load(), c.caller.Key, end)
	return c.inquire(ctx, swarm.LogProtocol, names.Everything, &wire.LogQuestion{Kind: &wire.LogQuestion_Archive{Archive: order}}, func([]byte) (bool, error) { return true, nil })
}

// cut starts where an admin's last order ended, so that no owner can leave a gap.
func (c *Client) cut(ctx context.Context, n quorum.Node, latest transparency.Checkpoint, before time.Time) (*wire.ArchiveHeader, error) {
	r := c.roster.Load()
	header := &wire.ArchiveHeader{Genesis: r.Genesis(), Charter: r.Charter(), Checkpoint: latest.Note}
	question := &wire.LogQuestion{Kind: &wire.LogQuestion_Cut{Cut: &wire.LogCut{Before: before.UnixMicro(), Size: latest.N}}}
	err := c.askLog(ctx, n, question, func(a *wire.LogAnswer) (err error) {
		header.End, header.Edge, header.Path = a.End, a.Edge, a.Path
		header.First, err = transparency.OpenOrder(r, a.Archive)
		return err
	})
	if err == nil && header.End <= header.First {
		err = fault.New(ErrNotFound, "the audit log has no entry from before %s that is not archived; no file was written", before.UTC().Format(time.RFC3339))
	}
	return header, err
}

// writeArchive writes a line, and then the header and each entry after its length.
func (c *Client) writeArchive(ctx context.Context, n quorum.Node, header *wire.ArchiveHeader, to io.Writer) error {
	if _, err := transparency.OpenArchive(header); err != nil {
		return err
	}
	w, left := bufio.NewWriter(to), header.End-header.First
	if _, err := w.Write(append([]byte(transparency.ArchiveHeader+"\n"), swarm.Frame(header)...)); err != nil {
		return err
	}
	_, err := c.fetchEntries(ctx, n, header.First, header.End, func(entry []byte) error {
		if left--; left < 0 {
			return fault.New(ErrCorrupt, "it sent more entries than were asked for")
		}
		_, err := w.Write(append(binary.AppendUvarint(nil, uint64(len(entry))), entry...))
		return err
	})
	return errors.Join(err, w.Flush())
}

// VerifyArchive checks a file from [Client.Archive], with no network and in constant
// memory.
func VerifyArchive(from io.Reader) (Evidence, error) {
	r := bufio.NewReader(from)
	line, _ := r.ReadSlice('\n')
	if err := fault.CheckHeader("the archive", string(line), transparency.ArchiveHeader); err != nil {
		return Evidence{}, err
	}
	named := string(line) == transparency.ArchiveHeader+"\n"
	var header wire.ArchiveHeader
	if frame, err := swarm.ReadFrame(r, wire.MaxFrame); !named || err != nil || header.UnmarshalVT(frame) != nil {
		return Evidence{}, fault.New(ErrCorrupt, "it is not a whole archive from `quorate audit archive`")
	}
	archive, err := transparency.OpenArchive(&header)
	if err != nil {
		return Evidence{}, err
	}
	e := newEvidence("archive", archive.Roster, archive.Checkpoint, archive.First, archive.End-1)
	for {
		entry, err := swarm.ReadFrame(r, wire.MaxFrame)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return Evidence{}, fault.New(ErrCorrupt, "the archive was cut short or is damaged: %w", err)
		}
		if err := archive.Add(entry); err != nil {
			return Evidence{}, err
		}
		e.count(entry)
	}
	if err := archive.Close(); err != nil {
		return Evidence{}, err
	}
	return e, nil
}
