package access

import (
	"errors"

	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/vclock"
	"github.com/quorate/quorate/protocols/wire"
)

var errPurged = errors.New("the capsule is that of a purged version")

// purge takes both steps of a purge. First a quorum agrees to it, on the record. Only with
// that certificate does a node erase, so that one node can prove the purge to any other.
func (c *Core) purge(p *lock.Party, before uint64, extra *wire.Extra) error {
	agreed := &wire.Purge{Before: before}
	if certified := extra.GetPurge(); certified == nil {
		if err := c.checkFloor(p.Name, before, extra); err != nil {
			return err
		}
	} else {
		certified = &wire.Purge{Before: before, Certificate: certified.Certificate}
		if err := history.CheckPurge(c.Checker, p.Name, certified); err != nil {
			return err
		}
		agreed.Swept = c.sweep(p.Name, c.Disk.Object(p.Name), certified).Purge.Swept
	}
	reply := p.Reply()
	reply.Kind, c.out.Durable = &wire.Reply_Purged{Purged: agreed}, true
	c.answer(reply, nil)
	return nil
}

// checkFloor also learns the head that allows the floor, so that a quorum refuses any rival of it.
func (c *Core) checkFloor(name string, before uint64, extra *wire.Extra) error {
	mark, err := history.Committed(c.Checker, name, extra.GetCertificate())
	if err != nil {
		return err
	}
	chosen, err := history.ParseAt(name, mark, extra.Evidence.GetRecord())
	if err != nil {
		return err
	}
	c.learn(name, c.Disk.Object(name), mark, extra.Certificate)
	return history.CheckFloor(before, chosen)
}

// Purge takes a floor that package handover has checked, and erases a page of the versions
// below it. It reports whether that was the last.
func (c *Core) Purge(now vclock.Instant, name string, floor *wire.Purge) (done bool) {
	c.Flush(now)
	p := c.sweep(name, c.Disk.Object(name), floor).GetPurge()
	return p.GetSwept() == p.GetBefore()
}

// sweep raises the object's floor, and erases a page of the versions below it. The
// others are out of reach meanwhile.
func (c *Core) sweep(name string, o *wire.Object, floor *wire.Purge) *wire.Object {
	was := o.GetPurge()
	if floor.Before < was.GetBefore() || floor.Before == was.GetBefore() && len(floor.Certificate) == 0 {
		floor = was
	}
	if floor.GetBefore() == was.GetSwept() {
		return o
	}
	next, head := &wire.Purge{Before: floor.Before, Certificate: floor.Certificate, Swept: floor.Before}, o.GetCopy()
	var doomed []*wire.Copy
	var last uint64
	c.Disk.Copies(name, was.GetSwept(), func(version uint64, stored *wire.Copy) bool {
		if version >= next.Before || version > last && len(doomed) >= Page {
			next.Swept = min(version, next.Before)
			return false
		}
		doomed, last = append(doomed, stored), version
		return true
	})
	for _, stored := range doomed {
		record, err := history.Parse(name, stored.Record)
		if err != nil || stored.BodySize == 0 {
			continue
		}
		if erased := c.erase(record, stored); record.Mark().SameVersion(o.GetHead()) {
			head = erased
		}
	}
	o = history.Purged(o, next, head)
	c.Disk.SetObject(name, o)
	return o
}

// erase leaves only the record of a version, of which the node may have a copy.
func (c *Core) erase(record history.Record, stored *wire.Copy) *wire.Copy {
	c.shares.Remove(string(record.Capsule))
	c.out.Size += record.Signed.SizeVT()
	return c.Disk.Erase(record, stored)
}

// retain purges what a newly committed version has pushed out of the roster's retention.
func (c *Core) retain(name string, o *wire.Object) *wire.Object {
	if before := c.Roster.Expired(name, o.Committed.Version); before > o.Purge.GetBefore() {
		return c.sweep(name, o, &wire.Purge{Before: before})
	}
	return o
}

// isErased reports whether the capsule with that digest is known to be a purged version's.
func (c *Core) isErased(name string, capsule []byte) bool {
	return c.Disk.Object(name).GetPurge() != nil && c.Disk.Erased(name, capsule)
}

// checkBrought says why a user's copy of an object's capsule gets no share, if it gets none.
func (c *Core) checkBrought(name string, capsule []byte) error {
	if c.isErased(name, capsule) {
		return errPurged
	}
	if !history.KnowsPurged(c.Disk.Object(name)) {
		return errors.New("the node has yet to learn which capsules were purged")
	}
	return nil
}
