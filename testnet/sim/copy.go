package sim

import (
	"time"

	"github.com/quorate/quorate/protocols/handover"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// The waits of node/handover.
const patience, grace, retryEvery = 10 * time.Second, 100 * time.Millisecond, 200 * time.Millisecond

// copying is a node that catches up, as its copier's sources, store and pace.
type copying struct {
	n *node
	t *task
}

func (c copying) copier(r *roster.Roster) *handover.Copier {
	old, wiped := r.Quorums().Old, quorum.Set(0)
	if c.n.problem() != "" {
		wiped = old & quorum.Only(c.n.id)
	}
	return &handover.Copier{Roster: r, Checker: c.n.checker, From: old &^ wiped, Wiped: wiped, Sources: c, Store: c, Wall: func() int64 { return c.n.now().Wall }}
}

func (c copying) catchUp(r *roster.Roster) error {
	n, synced := c.n, false
	if _, err := c.copier(r).CatchUp(c); err != nil {
		n.progress = &wire.CatchingUp{Problem: err.Error()}
		return err
	}
	n.flush(func() {
		synced = true
		c.t.wake()
	})
	if err := c.t.await(func() bool { return synced }); err != nil {
		return err
	}
	n.w.log("%s has caught up", n.name)
	n.w.counts["caught up"]++
	n.blank, n.caughtUp, n.progress = false, r.Term(), nil
	return nil
}

func (c copying) Each(count int, job func(int) error) (err error) {
	for i := 0; i < count && err == nil; i++ {
		err = job(i)
	}
	return err
}

func (c copying) Show(p *wire.CatchingUp) {
	if handover.Stuck(p) && handover.Describe(p) != handover.Describe(c.n.progress) {
		c.n.w.log("%s is held up: %s", c.n.name, handover.Describe(p))
	}
	c.n.progress = p
}

func (c copying) Pause() error { return c.t.sleep(retryEvery) }

func (c copying) Ask(to quorum.Set, request *wire.CopyRequest, hear func(quorum.Node, []byte) handover.Progress) error {
	limit := patience
	if request.GetHolds() {
		limit += lock.MaxLease
	}
	return ask(c.t, to, limit, func(n *node, answer func(*[]byte)) { n.serveCopy(request, answer) },
		func(from quorum.Node, answer *[]byte) handover.Progress { return hear(from, *answer) })
}

func (c copying) Object(name string) *wire.Object { return c.n.disk.Object(name) }

func (c copying) Purge(name string, floor *wire.Purge) error {
	c.n.input(func() {
		for !c.n.cores[0].Purge(c.n.now(), name, floor) {
			c.n.w.counts["page purged"]++
		}
	})
	return nil
}

func (c copying) Kept(name string, version *wire.Mark) *wire.Signed {
	return c.n.disk.Copy(name, version).GetRecord()
}

func (c copying) Keep(name string, record history.Record, body []byte) (err error) {
	c.n.w.counts["version copied"]++
	c.n.input(func() { err = c.n.cores[0].Keep(c.n.now(), name, record, body) })
	return err
}

func (c copying) Adopt(name string, chosen handover.Chosen) {
	c.n.input(func() { c.n.cores[0].Adopt(c.n.now(), name, chosen) })
}

func (c copying) Inherit(in *wire.Inherited) (done bool) {
	if c.n.input(func() { done = c.n.cores[0].Inherit(c.n.now(), in) }); in.Over {
		c.n.w.counts["ended hold dropped"]++
	} else if done && in.Durable != nil {
		c.n.w.log("%s inherits the hold of %s on %s", c.n.name, in.Durable.User, in.Durable.Name)
		c.n.w.counts["durable hold inherited"]++
	}
	return done
}

// serveCopy answers as a source, with what it has synced, once it has the asker's epoch.
func (n *node) serveCopy(request *wire.CopyRequest, answer func(*[]byte)) {
	const poll = 50 * time.Millisecond
	send := func(m wire.Encodable) {
		encoded := wire.Encode(m)
		n.flush(func() { answer(&encoded) })
	}
	epoch := roster.Epoch(request.Epoch)
	switch core := n.cores[0]; {
	case n.liar != nil && n.w.chance(n.liar.often):
		if m := n.liar.falseCopy(request); m != nil {
			send(m)
		}
	case n.roster.Epoch() < epoch:
		n.later(poll, func() { n.serveCopy(request, answer) })
	case n.problem() != "" || n.roster.QuorumsAt(epoch) != n.roster.Quorums():
		answer(nil)
	case request.GetHolds():
		leases := core.Leases()
		if len(leases) > 0 {
			n.w.counts["source waited for leases"]++
		}
		var look func()
		look = func() {
			if holds := core.Holds(n.now(), leases); holds != nil {
				send(holds)
			} else {
				n.later(poll, look)
			}
		}
		look()
	default:
		send(n.stored(request))
	}
}

// stored returns the true answer to any question but that for the holds.
func (n *node) stored(request *wire.CopyRequest) wire.Encodable {
	if hold := request.GetEnded(); hold != nil {
		return &wire.Ending{Over: n.cores[0].Over(hold)}
	}
	if v := request.GetVersions(); v != nil {
		return n.cores[0].Versions(v.Name, v.From)
	}
	if name := request.GetHead(); name != "" {
		o := n.disk.Object(name)
		return &wire.NamedHead{Name: name, Head: o.GetHead(), Committed: o.GetCommitted(), Purge: o.GetPurge(), Evidence: history.EvidenceOf(o)}
	}
	page := new(wire.Heads)
	n.disk.Objects("", string(request.GetHeadsAfter()), func(name string, o *wire.Object) bool {
		page.Heads = append(page.Heads, &wire.NamedHead{Name: name, Head: o.Head, Committed: o.Committed, Purge: o.Purge})
		return true
	})
	return page
}
