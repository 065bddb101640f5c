package access

import (
	"errors"

	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/wire"
)

// end serves the release of a durable hold, a forced unlock, and the repair of a node
// that missed either. No lease would ever free such a node, so the others remember.
func (c *Core) end(p *lock.Party, e *wire.End, extra *wire.Extra) error {
	id, ok := lock.ParseID(e.Request)
	if !ok && (e.Request != nil || p.Action != wire.Action_UNLOCK) {
		return errors.New("the request's id is malformed")
	}
	reply := served(p)
	over := ok && c.Disk.Over(p.Name, id)
	if ok && !over && (p.Action == wire.Action_UNLOCK || releases(p, e) || c.vouched(p.Name, id, extra.GetReceipts())) {
		c.Disk.SetOver(p.Name, id)
		over, c.out.Durable = true, true
	}
	if over {
		c.note(wire.Note_FORCED)
		c.table.Force(id, p.Name)
		reply.Kind = &wire.Reply_Over{Over: id.Wire()}
	}
	c.answer(reply, nil)
	return nil
}

// releases reports whether a party lets go of its own request, which takes no ticket.
func releases(p *lock.Party, e *wire.End) bool {
	return e.GetRelease() && string(e.Request.GetSession()) == string(p.Session[:])
}

// vouched reports whether the receipts show that an honest node knows a request to be over.
func (c *Core) vouched(name string, id lock.ID, receipts []*wire.Receipt) bool {
	nodes, err := c.Checker.Witnesses(receipts, name, func(s journal.Statement) bool {
		over, ok := lock.ParseID(s.Reply.GetOver())
		return ok && over == id
	})
	return err == nil && c.Roster.Quorums().HasHonest(nodes)
}

// survey serves one page of the open requests on names that the user has to do with.
func (c *Core) survey(p *lock.Party, l *wire.List) {
	extra, user := &wire.Extra{}, c.Roster.User(p.Key)
	c.table.Survey(p.Name, max(string(l.After), names.PastMarkers), func(q *wire.Queued) bool {
		if user.Admin || user.May(anyUse, q.Name, c.now.Wall) {
			extra.Queue = append(extra.Queue, q)
		}
		return len(extra.Queue) < Page
	})
	c.answer(served(p), extra)
}
