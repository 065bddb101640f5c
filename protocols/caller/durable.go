package caller

import (
	"errors"
	"time"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// makeDurable returns once a quorum has synced the hold without its lease. If that
// fails, it releases the hold.
func (h *Hold) makeDurable() (err error) {
	c, start := h.call, h.call.now()
	h.durable = true
	h.attempt.MakeDurable(start)
	for h.flush(start); err == nil && !h.attempt.Durable(); {
		if _, err = c.next(start + c.Patience); err != nil || c.now() >= start+c.Patience {
			owing, _ := h.silent(c.now())
			err = c.noQuorum(owing, err)
		} else {
			err = h.Err()
		}
	}
	if err != nil {
		h.leave()
		return errors.Join(err, h.endDurable())
	}
	return nil
}

func (h *Hold) endDurable() error {
	err := h.call.end(wire.Action_SETTLE, lock.ID{Session: h.call.Session, Request: h.ID()}.Wire())
	if err != nil {
		return fault.Because(err, "the durable lock on "+quote(h.call.name)+" may still be held, until `quorate unlock --force`: "+err.Error(), nil)
	}
	return nil
}

// end has a quorum remember that a request is over. With no request, it only puts
// the action on the record.
func (c *call) end(action wire.Action, request *wire.RequestID) error {
	m := c.message(action)
	m.Kind = &wire.Message_End{End: &wire.End{Request: request, Release: action == wire.Action_SETTLE}}
	var agreed quorum.Set
	return c.ask(question{message: m, count: quorum.MaxNodes, hear: func(e Event) progress {
		if request == nil || e.Reply.GetOver() != nil {
			agreed |= quorum.Only(e.Node)
		}
		return when(c.quorums.IsQuorum(agreed))
	}})
}

// probe is the question whether a durable grant, behind which one node makes the
// request wait, has ended at the others.
type probe struct {
	message  *wire.Message
	again    time.Duration // not before this
	over     quorum.Set
	receipts []*wire.Receipt
}

// probe frees the nodes that were away when a durable hold ended.
func (h *Hold) probe(e Event, now time.Duration) {
	const atMostEvery = 100 * time.Millisecond
	c := h.call
	if rival := e.Reply.GetWait().GetRival(); rival.GetDurable() {
		if h.probes == nil {
			h.probes = make([]probe, c.quorums.Seats())
		}
		if p := &h.probes[e.Node]; now >= p.again {
			m := &wire.Message{Id: p.message.GetId(), Op: c.op, Name: c.name, Action: wire.Action_SETTLE}
			if m.Id == 0 {
				m.Id = c.port.NewID()
			}
			m.Kind = &wire.Message_End{End: &wire.End{Request: &wire.RequestID{Session: rival.Session, Id: rival.Id}}}
			*p = probe{message: m, again: now + atMostEvery}
			c.port.Send(journal.Outgoing{To: c.quorums.All() &^ quorum.Only(e.Node), Message: m})
		}
	}
	over, ok := lock.ParseID(e.Reply.GetOver())
	for n := range h.probes {
		p := &h.probes[n]
		if asked, _ := lock.ParseID(p.message.GetEnd().GetRequest()); !ok || over != asked || e.Reply.Name != c.name || p.over.Has(e.Node) || c.quorums.HasHonest(p.over) {
			continue
		}
		if p.over, p.receipts = p.over|quorum.Only(e.Node), append(p.receipts, e.Receipt); c.quorums.HasHonest(p.over) {
			c.port.Send(journal.Outgoing{To: quorum.Only(quorum.Node(n)), Message: p.message, Extra: &wire.Extra{Receipts: p.receipts}})
		}
	}
}
