package access

import (
	"errors"

	"github.com/quorate/quorate/protocols/bulk"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// use checks that a party may act under its hold's grant with that fence.
func (c *Core) use(p *lock.Party, hold, serial, fence uint64) (lock.ID, error) {
	id := lock.ID{Session: p.Session, Request: hold}
	fresh, err := c.table.Use(id, p.Name, serial, fence)
	if err != nil {
		return id, err
	}
	c.note(wire.Note_USED)
	// A fence that is not fresh may be an old one, which only a writer is trusted not to abuse.
	if !fresh && c.require(p, roster.Write, p.Name) != nil {
		return id, errors.New("the node restarted or joined the hold late, and then lets only a writer settle")
	}
	return id, nil
}

// endorse is the first step of settling. A quorum's endorsements show that no
// head above the version can have been chosen.
func (c *Core) endorse(p *lock.Party, e *wire.Endorse, extra *wire.Extra) error {
	e.Mark = e.Mark.Bare()
	id, err := c.use(p, e.Hold, extra.GetGrant(), e.Mark.GetFence())
	if err != nil {
		return err
	}
	var reports []history.Report
	var top *wire.Mark
	err = c.Checker.Quorum(extra.GetReceipts(), p.Name, func(s journal.Statement) bool {
		g := id.Granted(s.Reply, e.Mark.Fence)
		if reports = append(reports, history.Report{Statement: s}); g.GetHead().Compare(top) > 0 {
			top = g.Head
		}
		return g != nil
	})
	if err != nil {
		return err
	}
	// The grants may be ones that the client yielded before another's write. Only a
	// writer is taken at its word that this node's later head was abandoned.
	o := c.Disk.Object(p.Name)
	if own := o.GetHead(); own.Compare(top) > 0 && !own.Same(e.Mark) && c.require(p, roster.Write, p.Name) != nil {
		return errors.New("the node holds a later head than the grants show")
	}
	judge := history.Judge{Roster: c.Roster, Quorums: c.Roster.Quorums(), Checker: c.Checker, Name: p.Name, Wall: c.now.Wall, Known: o.GetCommitted()}
	if err := judge.CheckSettle(e.Mark, reports, extra.Evidence); err != nil {
		return err
	}
	// An endorsement would back the head for good, even once its author is revoked.
	if err := history.Consistent(o.GetCommitted(), e.Mark, nil); err != nil {
		return err
	}
	if err := c.table.Endorse(id, e.Mark); err != nil {
		return err
	}
	reply := p.Reply()
	reply.Kind = &wire.Reply_Endorsed{Endorsed: e.Mark}
	c.answer(reply, nil)
	return nil
}

// store makes a version the head: a new one, or an endorsed one under a new fence.
func (c *Core) store(p *lock.Party, s *wire.Store, extra *wire.Extra) error {
	s.Mark = s.Mark.Bare()
	if _, err := c.use(p, s.Hold, extra.GetGrant(), s.Mark.GetFence()); err != nil {
		return err
	}
	o := c.Disk.Object(p.Name)
	if !o.GetHead().Same(s.Mark) {
		v, err := parseVersion(p.Name, s.Mark, s.Record, extra.Body)
		if err != nil {
			return err
		}
		// A head below the floor would be taken without its body, which nobody could then check.
		if v.record.Hist != nil && !v.record.Deleted() && v.mark.Version < o.GetPurge().GetBefore() {
			return errPurged
		}
		var endorsement []byte
		if p.Action == wire.Action_SETTLE {
			endorsement = extra.Endorsement
			if mark, err := history.Endorsed(c.Checker, p.Name, endorsement); err != nil || !mark.Same(s.Mark) {
				return errors.New("no quorum endorsed that version under this fence")
			}
			if err := c.awaitContent(p.Name, o, v); err != nil {
				return err
			}
		} else if o, err = c.checkNew(p, o, v, extra); err != nil {
			return err
		} else if err := c.checkQuota(p.Name, v); err != nil {
			return err
		}
		if err := c.adopt(p.Name, o, v, endorsement); err != nil {
			return err
		}
	}
	reply := p.Reply()
	reply.Kind = &wire.Reply_Stored{Stored: s.Mark}
	c.answer(reply, nil)
	return nil
}

// version is a mark with the record and body that came with it. Version zero has
// neither.
type version struct {
	mark, before *wire.Mark
	record       history.Record
	body         []byte
}

func parseVersion(name string, mark *wire.Mark, signed *wire.Signed, body []byte) (version, error) {
	if mark.SameVersion(nil) {
		return version{mark: mark}, nil
	}
	record, err := history.ParseAt(name, mark, signed)
	if err != nil {
		return version{}, err
	}
	return version{mark, record.Before(), record, body}, nil
}

// checkNew checks a version that its author proposes for the first time. It
// returns the object with the certificate of the version before.
func (c *Core) checkNew(p *lock.Party, o *wire.Object, v version, extra *wire.Extra) (*wire.Object, error) {
	r, certificate := v.record, extra.Certificate
	switch {
	case r.Hist == nil || r.Fence != v.mark.Fence || r.Epoch > uint64(c.Roster.Epoch()):
		return nil, errors.New("the record was not made under this hold")
	case r.Deleted() != (p.Action == wire.Action_DELETE):
		return nil, errAction
	case r.AuthorKey() != p.Key || !r.Authentic(c.Roster.Notary()):
		return nil, errors.New("the record is not signed by this user")
	case r.Bulk != nil && !bulk.RefOf(r.Hist).Vouched(c.Roster, extra.BulkReceipts, c.now.Wall):
		return nil, errors.New("no quorum of the present members has vouched for the content")
	case !r.Deleted() && c.isErased(p.Name, r.Capsule):
		return nil, errPurged
	case v.before.SameVersion(o.GetCommitted()):
		return o, nil
	}
	mark, err := history.Committed(c.Checker, p.Name, certificate)
	if err != nil || !mark.SameVersion(v.before) {
		return nil, errors.New("the version that the record extends is not certified")
	}
	return c.learn(p.Name, o, mark, certificate), nil
}

func (c *Core) learn(name string, o *wire.Object, mark *wire.Mark, certificate []byte) *wire.Object {
	o, news := history.Learn(o, mark, certificate)
	if news {
		c.Disk.SetObject(name, o)
		c.journal(&wire.Record{Kind: &wire.Record_Committed{Committed: &wire.Committed{Name: name, Mark: mark}}})
		o = c.retain(name, o)
	}
	return o
}

func (c *Core) adopt(name string, o *wire.Object, v version, endorsement []byte) error {
	if err := history.Admissible(o, v.mark, v.before); err != nil {
		return err
	}
	var stored *wire.Copy
	switch {
	case v.mark.SameVersion(o.GetHead()):
		stored = o.GetCopy()
	case v.record.Hist != nil:
		var err error
		if stored, err = c.addCopy(name, v); err != nil {
			return err
		}
	}
	c.Disk.SetObject(name, history.Adopt(o, v.mark, stored, endorsement))
	c.out.Durable = true
	return nil
}

// addCopy returns the one copy of a version. A second would leave the first where no purge finds it.
func (c *Core) addCopy(name string, v version) (*wire.Copy, error) {
	if stored := c.Disk.Copy(name, v.mark); stored != nil {
		return stored, nil
	}
	if !v.record.Deleted() && v.mark.Version < c.Disk.Object(name).GetPurge().GetBefore() {
		return c.erase(v.record, nil), nil
	}
	sealed, err := v.record.Match(v.body)
	if err != nil {
		return nil, err
	}
	var capsule []byte
	if sealed.Capsule != nil {
		if err := history.CheckCapsule(c.Roster, name, sealed.Capsule); err != nil {
			return nil, err
		}
		capsule = sealed.Capsule.Bytes()
	}
	c.out.Size += len(v.body)
	return c.Disk.AddCopy(name, v.mark, v.record.Signed, capsule, v.body), nil
}

// commit takes a commit certificate, and with the version itself repairs a node
// that lags. Nobody waits for an answer.
func (c *Core) commit(p *lock.Party, extra *wire.Extra) error {
	mark, err := history.Committed(c.Checker, p.Name, extra.GetCertificate())
	if err != nil {
		return err
	}
	o := c.learn(p.Name, c.Disk.Object(p.Name), mark, extra.Certificate)
	if mark.Compare(o.GetHead()) <= 0 {
		return nil
	}
	signed := o.GetCopy().GetRecord()
	if len(extra.Records) > 0 {
		signed = extra.Records[0]
	}
	if v, err := parseVersion(p.Name, mark, signed, extra.Body); err == nil && c.adopt(p.Name, o, v, nil) == nil {
		c.journal(&wire.Record{Kind: &wire.Record_Committed{Committed: &wire.Committed{Name: p.Name, Mark: mark, Adopted: true}}})
	}
	return nil
}
