package access

import (
	"cmp"

	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/wire"
)

// host is a core as its lock table sees it.
type host Core

func (h *host) Admit(p *lock.Party) bool {
	if p.Inherited {
		return true
	}
	c := (*Core)(h)
	err := c.require(p, RightsFor(p.Action), p.Name)
	if err != nil {
		c.journal(&wire.Record{Kind: &wire.Record_Note{Note: &wire.Note{Kind: wire.Note_DROPPED, Request: p.Wire()}}})
		c.refuse(p, err)
	}
	return err == nil
}

func (h *host) Grant(p *lock.Party, g *wire.Grant, content bool) {
	c := (*Core)(h)
	o := c.Disk.Object(p.Name)
	g.Head = o.GetHead()
	reply := p.Reply()
	reply.Kind = &wire.Reply_Grant{Grant: g}
	var extra *wire.Extra
	own := p.ID == c.brief.id
	if o != nil {
		if extra = (&wire.Extra{Evidence: history.EvidenceOf(o)}); own {
			extra.Evidence.Committed = history.Certify(o.Committed, nil)
		}
	}
	if stored := o.GetCopy(); content && stored.GetBodySize() > 0 && o.Head.GetVersion() >= o.Purge.GetBefore() {
		c.shareStored(reply, extra, stored, false)
		if stored.BodySize <= inlineBody && (!own || !c.brief.body) {
			extra.Body = c.Disk.Body(stored)
		}
	}
	if stored := c.stored(p.Key); stored > 0 && g.Group == "" {
		extra = cmp.Or(extra, new(wire.Extra))
		extra.Stored = stored
	}
	c.cover(g.LeaseMs)
	c.out.Durable = c.out.Durable || g.Durable
	c.answer(reply, extra)
}

func (h *host) Wait(p *lock.Party, w *wire.Wait) {
	reply := p.Reply()
	reply.Kind = &wire.Reply_Wait{Wait: w}
	(*Core)(h).answer(reply, nil)
}

func (h *host) Cancel(p *lock.Party, cancel *wire.Cancel) {
	reply := p.Reply()
	reply.Kind = &wire.Reply_Cancel{Cancel: cancel}
	(*Core)(h).answer(reply, nil)
}

func (h *host) Ended(p *lock.Party, g *wire.Grant) {
	h.out.Durable = h.out.Durable || g.Durable
	(*Core)(h).journal(&wire.Record{Kind: &wire.Record_Ended{Ended: &wire.Ended{Session: p.Session[:], Id: p.Request}}})
}
