package sim

import (
	"crypto/rand"
	"slices"
	"time"

	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/reshare"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// member stands in for node/handover, in one process.
type member struct {
	worker   *task
	askers   []func() // each tells one that its stream broke
	caughtUp roster.Term
	progress *wire.CatchingUp
	heir     *reshare.Heir
	heirOf   roster.Epoch
}

// share returns the node's key share under its roster, or nil.
func (n *node) share() *threshold.KeyShare {
	if n.roster.Sharing().Epoch == 0 && !n.wiped && int(n.id) < len(n.w.Shares) {
		return n.shares[0]
	}
	for _, share := range slices.Backward(n.shares) {
		if n.roster.Key().CheckKeyShare(share) == nil {
			n.wiped = false
			return share
		}
	}
	return nil
}

// tell has a roster reach the node by gossip.
func (n *node) tell(r *roster.Roster, d time.Duration) {
	n.later(d, func() {
		if !n.peers.closed {
			n.learn(r)
		}
	})
}

// learn stores a roster, and reports whether that was a later one. It may be nil.
func (n *node) learn(r *roster.Roster) bool {
	was := n.roster
	if r == nil || r.Epoch() <= was.Epoch() {
		return false
	}
	n.w.log("%s learns of %s", n.name, describeRoster(r))
	n.roster = r
	n.input(func() {
		for _, core := range n.cores {
			if core.SetRoster(n.now(), r); r.Sharing().Epoch != was.Sharing().Epoch {
				core.SetShare(n.share())
			}
		}
		n.reopen = n.reopen || r.Quorums().Old != was.Quorums().Old && n.liar == nil
	})
	if r.Term() != was.Term() || r.Sharing().Epoch != was.Sharing().Epoch {
		n.work()
		for _, c := range n.w.clients {
			if conn := n.conns[c.Session]; conn != nil {
				conn.announce(func() {})
			}
		}
	}
	return true
}

// shownRoster returns what the node sends ahead of its replies.
func (n *node) shownRoster() *roster.Roster {
	if n.liar != nil {
		return nil
	}
	return n.roster
}

func (n *node) problem() string {
	switch q := n.roster.Quorums(); {
	case n.liar != nil:
	case !q.All().Has(n.id):
		return "it is no longer a member"
	case n.blank && q.Old.Has(n.id):
		return "it is catching up"
	}
	return ""
}

// due reports whether the node has to catch up. A liar only claims to have.
func (n *node) due() bool {
	q := n.roster.Quorums()
	return n.liar == nil && (n.blank || q.Joint() && q.New.Has(n.id) && n.caughtUp != n.roster.Term())
}

// work catches up, and may then repair, in the node's present term.
func (n *node) work() {
	if n.worker != nil {
		n.worker.end()
	}
	w, r := n.w, n.roster
	if n.progress = nil; !r.Quorums().All().Has(n.id) || !n.due() && !w.changing {
		return
	}
	n.worker = w.spawn(n.later, func(t *task) {
		for c := (copying{n, t}); n.due(); {
			if c.catchUp(r) != nil && c.Pause() != nil {
				return
			}
		}
		if n.liar == nil && w.chance(w.network.disorder/2) && t.sleep(2*time.Second) == nil {
			c := copying{n, t}
			if c.copier(n.roster).Repair(c) == nil {
				w.counts["background repair"]++
			}
		}
	})
}

func (n *node) stopWork() {
	if n.worker != nil {
		n.worker.end()
	}
	for _, hangUp := range n.askers {
		hangUp()
	}
}

// step answers the admin in a resharing, or returns nil.
func (n *node) step(request *wire.StepRequest) *wire.StepAnswer {
	r := n.roster
	switch {
	case uint64(r.Changing()) != request.Epoch:
		return nil
	case len(request.Offers) > 0:
		dealer := reshare.Dealer{Self: n.id, Key: n.key, Share: n.share()}
		if dealer.Share == nil {
			return nil
		} else if n.liar != nil {
			dealer.Tamper = n.liar.misdeal()
		}
		dealing, err := dealer.Deal(r, request.Offers, rand.Reader)
		must(err)
		return &wire.StepAnswer{Dealing: dealing}
	case n.due() && n.progress == nil:
		return &wire.StepAnswer{CatchingUp: new(wire.CatchingUp)}
	case n.due():
		return &wire.StepAnswer{CatchingUp: n.progress}
	}
	if n.heirOf != r.Changing() {
		heir, err := reshare.NewHeir(r, n.id, n.key, rand.Reader)
		must(err)
		n.heir, n.heirOf = heir, r.Changing()
	}
	if len(request.Dealings) == 0 {
		return &wire.StepAnswer{Offer: n.heir.Offer}
	}
	in, err := n.heir.Accept(r, request.Dealings)
	if err != nil {
		return nil
	} else if in.Share == nil {
		return &wire.StepAnswer{Complaints: in.Complaints}
	}
	n.shares = append(n.shares, in.Share)
	return &wire.StepAnswer{Consent: r.Consent(n.key, in.Sharing)}
}

// wipe ends the process, and takes all that the node stored but its identity.
func (n *node) wipe() {
	n.halt()
	n.w.log("%s loses its disk", n.name)
	n.w.counts["wiped disk"]++
	n.disk, n.roster, n.shares, n.wiped = newDisk(), nil, nil, true
}

func (n *node) switchOff() {
	n.halt()
	n.w.log("%s is gone for good", n.name)
	n.w.counts["retired node gone"]++
	n.gone = true
}
