package access

import (
	"errors"

	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/handover"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/vclock"
	"github.com/quorate/quorate/protocols/wire"
)

// The methods here are a node's side of catching up. What they are given, package
// handover has checked against a quorum.

// SetShare replaces the node's share of the swarm key, which may be nil. It goes with
// the [Core.SetRoster] that has the sharing.
func (c *Core) SetShare(share *threshold.KeyShare) {
	c.Share = share
	c.shares.Purge()
}

// Keep stores a version of a chosen chain, unless the node has it.
func (c *Core) Keep(now vclock.Instant, name string, record history.Record, body []byte) error {
	_, err := c.addCopy(name, version{mark: record.Mark(), record: record, body: body})
	if err == nil {
		c.Flush(now)
	}
	return err
}

// Adopt moves a name's head up to a chosen one, which it must have kept with all before it.
func (c *Core) Adopt(now vclock.Instant, name string, chosen handover.Chosen) {
	c.Tick(now)
	o, stored := c.Disk.Object(name), c.Disk.Copy(name, chosen.Head)
	v, err := parseVersion(name, chosen.Head, stored.GetRecord(), nil)
	if err == nil && c.awaitContent(name, o, v) != nil {
		return // the next repair takes it
	}
	if chosen.Committed != nil {
		o = c.learn(name, o, chosen.Committed, chosen.Certificate)
	}
	if chosen.Head.GetVersion() > o.GetWhole() {
		o = history.Completed(o, chosen.Head.Version)
		c.Disk.SetObject(name, o)
		c.journalCause()
	}
	if err == nil && history.Admissible(o, v.mark, v.before) == nil {
		c.Disk.SetObject(name, history.Adopt(o, v.mark, stored, nil))
		c.out.Durable = true
		c.journal(&wire.Record{Kind: &wire.Record_Committed{Committed: &wire.Committed{Name: name, Mark: v.mark, Adopted: true}}})
	}
}

// awaitContent keeps a new member from voting for a large version whose fragments could leave
// with the old ones. It keeps the record, by which the node fetches its own.
func (c *Core) awaitContent(name string, o *wire.Object, v version) error {
	t := c.Roster.Term()
	if c.Expects == nil || !t.Quorums.Joint() || !t.Quorums.New.Has(c.Self) || !v.record.Predates(t) || v.mark.Version <= o.GetCommitted().GetVersion() {
		return nil
	}
	if _, err := c.addCopy(name, v); err != nil || c.Expects(v.record) {
		return err
	}
	return errors.New("the node is fetching the content of a half-done write, for the change of members; try again")
}

// Reinstate makes a version, which the node must have kept with all before it, the chosen head,
// even in place of a higher one. Only a restore may, while the node answers nobody.
func (c *Core) Reinstate(now vclock.Instant, name string, head *wire.Mark, purgedBefore uint64) error {
	c.Flush(now)
	was, o := c.Disk.Object(name), &wire.Object{Whole: head.Version}
	// A floor past the next version would purge writes that are yet to come.
	if before := min(purgedBefore, head.Version+1); before > 1 {
		if o.Purge = was.GetPurge(); o.Purge.GetBefore() != before {
			o.Purge = &wire.Purge{Before: before, Swept: before}
		}
	}
	if head.Version > 0 {
		if o.Copy = c.Disk.Copy(name, head); o.Copy == nil {
			return errors.New("the node was not given the head's version")
		}
		// The old certificate is void here, but is evidence should the restore be run again.
		if o.Head, o.Committed, o.Certificate = head, head, was.GetCertificate(); !head.Same(was.GetCommitted()) {
			o.Certificate = history.Certify(head, nil)
		}
		c.journal(&wire.Record{Kind: &wire.Record_Committed{Committed: &wire.Committed{Name: name, Mark: head, Adopted: true}}})
	}
	if was != nil || head.Version > 0 {
		c.Disk.SetObject(name, o)
	}
	return nil
}

// Inherit takes over a floor for the fences, a durable hold or the end of one, and reports
// whether that is done. A hold may have to wait for a rival to yield.
func (c *Core) Inherit(now vclock.Instant, in *wire.Inherited) (done bool) {
	hold := in.GetDurable()
	id := idOf(hold)
	switch {
	case hold == nil:
	case c.Over(hold), !in.Over && c.table.Durable(id):
		return true
	case in.Over:
		c.Disk.SetOver(hold.Name, id)
		c.Flush(now)
		return true
	}
	c.input(now, &wire.Record{Kind: &wire.Record_Inherited{Inherited: in}})
	c.journalCause()
	c.table.Inherit(in)
	c.out.Durable = true
	return hold == nil || c.table.Durable(id)
}

func idOf(hold *wire.Reply) lock.ID {
	id, _ := lock.ParseID(&wire.RequestID{Session: hold.GetSession(), Id: hold.GetId()})
	return id
}

// Over reports whether the node knows that a durable hold was released or forced.
func (c *Core) Over(hold *wire.Reply) bool { return c.Disk.Over(hold.GetName(), idOf(hold)) }

// Flush has the next output written and synced, even if nothing else is in it.
func (c *Core) Flush(now vclock.Instant) {
	c.Tick(now)
	c.journalCause()
	c.out.Durable = true
}

// Leases are the grants that were live at some moment, with when they would have ended.
type Leases map[uint64]int64

// Leases returns those of now.
func (c *Core) Leases() Leases {
	leases := Leases{}
	for _, reply := range c.table.Checkpoint().Grants {
		if g := reply.GetGrant(); !g.Durable {
			leases[g.Serial] = g.ExpiresMs
		}
	}
	return leases
}

// Holds returns what another node must inherit, or nil while any of the leases, or one that
// the node may have forgotten, still runs.
func (c *Core) Holds(now vclock.Instant, leases Leases) *wire.Holds {
	if c.table.Quiet() {
		return nil
	}
	holds := &wire.Holds{Clock: c.table.Clock()}
	for _, reply := range c.table.Checkpoint().Grants {
		if g := reply.GetGrant(); g.Durable {
			holds.Durable = append(holds.Durable, reply)
		} else if now.Mono.Milliseconds() < leases[g.Serial] {
			return nil
		}
	}
	return holds
}

// Versions returns a name's chain from a version downwards, as far as the node has it and
// a frame takes it.
func (c *Core) Versions(name string, next *wire.Mark) *wire.VersionCopies {
	const most = 16 // a node that lacks one version most often has those before it
	copies := new(wire.VersionCopies)
	for size := 0; next.GetVersion() > 0 && size < budget && len(copies.Copies) < most; {
		stored := c.Disk.Copy(name, next)
		record, err := history.ParseAt(name, next, stored.GetRecord())
		if err != nil {
			break
		}
		version := &wire.VersionCopy{Record: stored.Record}
		if record.Version >= c.Disk.Object(name).GetPurge().GetBefore() {
			version.Body = c.Disk.Body(stored)
		}
		copies.Copies = append(copies.Copies, version)
		next, size = record.Before(), size+int(stored.BodySize)
	}
	return copies
}
