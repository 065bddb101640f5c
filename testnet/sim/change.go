package sim

import (
	"slices"
	"time"

	"github.com/quorate/quorate/protocols/quorum"
)

// changes is what a run does to its members.
type changes struct {
	changing bool  // it does anything
	admin    *task // nil unless it does
}

// drawChanges has the admin make a few changes, of which the first begins amid the faults.
func (w *world) drawChanges(length time.Duration) {
	w.admin = w.spawn(w.after, func(t *task) {
		for left := pick(w.rng, 1, 1, 2, 3); left > 0 || w.Roster.Changing() != 0; left-- {
			if t.sleep(w.upTo(length/2)) != nil {
				return
			}
			if w.Roster.Changing() != 0 && w.chance(0.5) {
				w.counts["change cancelled"]++
				w.cancel()
			} else {
				if w.Roster.Changing() != 0 {
					w.counts["change retargeted"]++
				}
				w.regroup(w.drawTarget())
				giveUp := never
				if left > 0 && w.chance(0.25) {
					giveUp = w.now + w.upTo(length/4)
				}
				w.handOver(t, giveUp)
			}
			w.after(w.upTo(pick(w.rng, 10*time.Millisecond, time.Second)), w.seeOff)
		}
	})
	if w.chance(0.3) {
		w.after(w.upTo(length), func() { w.drawWipe(length - w.now) })
	}
	for i := w.rng.IntN(3); i > 0 && !w.mild; i-- {
		w.after(w.upTo(length), func() {
			n := pick(w.rng, w.nodes...)
			w.log("%s is cut off from the other nodes", n.name)
			n.peers.closed = true
			w.after(w.upTo(length-w.now), n.peers.open)
		})
	}
}

// weak returns the nodes that cannot be counted on for a true key share.
func (w *world) weak() quorum.Set {
	nodes := w.faulty
	for _, n := range w.nodes {
		if n.wiped {
			nodes |= quorum.Only(n.id)
		}
	}
	return nodes
}

// drawWipe takes a disk, if a quorum of key shares is left without it.
func (w *world) drawWipe(most time.Duration) {
	q := w.Roster.Quorums()
	n := w.nodes[pick(w.rng, slices.Collect(q.All().Nodes())...)]
	if n.liar == nil && n.roster != nil && !q.Blocks(w.weak()|quorum.Only(n.id)) && (!w.mild || w.faulty.Has(n.id)) {
		n.wipe()
		w.after(w.upTo(most), n.start)
	}
}

// drawTarget returns the next members, and makes the machines that are new among them.
func (w *world) drawTarget() quorum.Set {
	const fewest, most = 3, 7
	kept, fresh := w.Roster.Quorums().New, 0
	drop := func(among quorum.Set) { kept &^= quorum.Only(pick(w.rng, slices.Collect(among.Nodes())...)) }
	kind := pick(w.rng, "add", "replace", "remove", "replace all", "replace all", "reshare")
	switch {
	case kind == "add" && kept.Len() < most:
		fresh = min(pick(w.rng, 1, 3), most-kept.Len())
	case kind == "remove" && kept.Len() > fewest:
		for range min(pick(w.rng, 1, 3), kept.Len()-fewest) {
			drop(kept)
		}
	case kind == "replace all":
		kept, fresh = 0, pick(w.rng, 3, 4, 4, 4, 5)
	case kind != "reshare":
		kind, fresh = "replace", 1
		drop(kept)
	}
	w.counts["change: "+kind]++
	if fresh == 0 && w.Roster.OwnersAmong(kept) == 0 {
		fresh++
	}
	f := quorum.First(kept.Len() + fresh).F()
	for ; (kept & w.weak()).Len() > f; fresh++ {
		drop(kept & w.weak())
	}
	for range fresh {
		n := w.addNode()
		w.drawMachine(n, (kept&w.weak()).Len() < f && w.chance(0.7))
		kept |= quorum.Only(n.id)
	}
	return kept
}

// seeOff switches off most of the nodes that are out of service, once the others have heard so.
// As the admin's command does, it waits for a quorum of the members to have the roster.
func (w *world) seeOff() {
	r := w.Roster
	var knowing quorum.Set
	for _, n := range w.nodes {
		if n.roster == r {
			knowing |= quorum.Only(n.id)
		}
	}
	if !r.Quorums().IsQuorum(knowing) {
		w.after(retryEvery, w.seeOff)
		return
	}
	for _, n := range w.nodes {
		if !n.gone && !r.Quorums().All().Has(n.id) && w.chance(0.8) {
			n.switchOff()
		}
	}
	// A client that slept through it all may know no honest member, and its user must then join again.
	for _, c := range w.clients {
		if c.roster.Quorums().All()&r.Quorums().All()&^w.faulty == 0 {
			w.counts["client given a new token"]++
			w.after(0, func() { c.frozen.pass(func() { c.learn(r) }) })
		}
	}
}

// finishChanges waits for the admin, and for the nodes that lost their disks.
func (w *world) finishChanges() {
	if !w.changing {
		return
	}
	behind := func(n *node) bool { return w.Roster.Quorums().All().Has(n.id) && (n.blank || n.roster != w.Roster) }
	shareless := func(n *node) bool {
		return w.Roster.Quorums().All().Has(n.id) && n.wiped && (n.blank || n.roster == w.Roster)
	}
	end := w.now + 2*recovery
	if w.runUntil(end, func() bool { return w.admin.ended }); w.admin.ended && slices.ContainsFunc(w.nodes, shareless) {
		// A node that lost its disk needs a new share, and perhaps a write settled.
		w.regroup(w.Roster.Quorums().New)
		w.admin = w.spawn(w.after, func(t *task) { w.handOver(t, never) })
	}
	w.runUntil(end, func() bool { return w.admin.ended && !slices.ContainsFunc(w.nodes, behind) })
	if !w.admin.ended {
		w.violate("G2", "%s has not ended, %v after the world was healed", describeRoster(w.Roster), 2*recovery)
	} else if i := slices.IndexFunc(w.nodes, behind); i >= 0 {
		w.violate("G2", "%s has not caught up, %v after the world was healed", w.nodes[i].name, 2*recovery)
	}
}
