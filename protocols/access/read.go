package access

import (
	"bytes"
	"errors"

	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/wire"
)

func (c *Core) peek(p *lock.Party) {
	o := c.Disk.Object(p.Name)
	reply := p.Reply()
	reply.Kind = &wire.Reply_Peeked{Peeked: o.GetHead().Bare()}
	c.answer(reply, &wire.Extra{Evidence: history.EvidenceOf(o), Purge: o.GetPurge()})
}

func served(p *lock.Party) *wire.Reply {
	reply := p.Reply()
	reply.Kind = &wire.Reply_Served{Served: &wire.Served{}}
	return reply
}

// fetch serves what the node has of one version, which may be nothing.
func (c *Core) fetch(p *lock.Party, f *wire.Fetch, in *wire.Extra) error {
	reply, extra := served(p), &wire.Extra{}
	stored := c.Disk.Copy(p.Name, &wire.Mark{Version: f.Version, Hash: f.Hash})
	if purge := c.Disk.Object(p.Name).GetPurge(); f.Version > 0 && f.Version < purge.GetBefore() {
		extra.Purge = purge
	}
	switch {
	case extra.Purge != nil:
		if stored != nil {
			extra.Records = []*wire.Signed{stored.Record}
		}
	case stored != nil:
		extra.Records = []*wire.Signed{stored.Record}
		if f.Body && (!f.Share || stored.BodySize <= inlineBody) {
			extra.Body = c.Disk.Body(stored)
		}
		if f.Share && stored.BodySize > 0 {
			c.shareStored(reply, extra, stored, f.Proof)
		}
	case f.Share && len(f.Capsule) > 0:
		capsule, err := threshold.ParseCapsule(in.GetCapsule())
		if err != nil || !bytes.Equal(history.CapsuleDigest(in.Capsule), f.Capsule) {
			return errors.New("the capsule is not the one that the request names")
		}
		label, err := history.CheckLabel(c.Roster, p.Name, capsule)
		switch {
		case err != nil:
			return err
		case history.OpenedBy(label.Kind) != p.Action:
			return errors.New("the capsule was made for something else")
		case len(label.To) > 0 && !bytes.Equal(label.To, p.Key[:]):
			return errors.New("the capsule was made for another user")
		case label.Kind == wire.Label_OBJECT:
			if err := c.checkBrought(p.Name, f.Capsule); err != nil {
				return err
			}
		}
		c.share(reply, extra, &wire.Share{Capsule: f.Capsule}, f.Proof, func() []byte { return in.Capsule })
	}
	c.answer(reply, extra)
	return nil
}

// shareStored adds the share of a stored version, whose capsule was checked when
// it was stored.
func (c *Core) shareStored(reply *wire.Reply, extra *wire.Extra, stored *wire.Copy, prove bool) {
	var h wire.Hist
	if h.UnmarshalVTUnsafe(stored.Record.GetBody()) == nil && h.Name == reply.Name && !c.isErased(h.Name, h.Capsule) {
		c.share(reply, extra, &wire.Share{Version: h.Version, Capsule: h.Capsule}, prove, func() []byte { return c.Disk.Capsule(stored) })
	}
}

// share adds this node's share of a checked capsule, and its record, to a reply.
// It adds neither if the disk has damaged the capsule, or the node has no key share.
func (c *Core) share(reply *wire.Reply, extra *wire.Extra, record *wire.Share, prove bool, load func() []byte) {
	if c.Share == nil {
		return
	}
	record.Sharing = uint64(c.Roster.Sharing().Epoch)
	value, known := c.shares.Get(string(record.Capsule))
	if !known || prove {
		encoded := load()
		capsule, err := threshold.ParseCapsule(encoded)
		if err != nil || !bytes.Equal(history.CapsuleDigest(encoded), record.Capsule) {
			return
		}
		if value, err = c.Share.Share(capsule); err != nil {
			return
		}
		c.shares.Add(string(record.Capsule), value)
		if prove {
			if extra.Proof, err = c.Share.Prove(c.Rand, capsule, value); err != nil {
				return
			}
		}
	}
	reply.Share, extra.Share = record, value
}

// walk serves the records of a range of versions, abandoned ones among them. The
// client tells which are which by following the hashes down from the head.
func (c *Core) walk(p *lock.Party, w *wire.Walk) {
	extra := &wire.Extra{}
	c.Disk.Copies(p.Name, w.First, func(version uint64, stored *wire.Copy) bool {
		if version <= w.Last {
			extra.Records = append(extra.Records, stored.Record)
		}
		return version <= w.Last && len(extra.Records) < Page
	})
	c.answer(served(p), extra)
}

// list serves one page of heads. A page that is not full is the last.
func (c *Core) list(p *lock.Party, l *wire.List) {
	extra := &wire.Extra{}
	c.Disk.Objects(p.Name, max(string(l.After), names.PastMarkers), func(name string, o *wire.Object) bool {
		extra.Listing = append(extra.Listing, &wire.Listed{Name: name, Head: o.Head, Record: o.GetCopy().GetRecord(), Committed: o.Committed.SameVersion(o.Head)})
		return len(extra.Listing) < Page
	})
	c.answer(served(p), extra)
}
