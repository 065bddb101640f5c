package sim

import (
	"slices"
	"time"

	"github.com/quorate/quorate/protocols/handover"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/reshare"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// The functions here stand in for the admin's side of node/client. The owners order each
// change at once, and the nodes hear of it in their own time.

func (w *world) adminClient() *client {
	if i := slices.IndexFunc(w.clients, func(c *client) bool { return c.name == admin && !c.dead }); i >= 0 {
		return w.clients[i]
	}
	return w.addClient(admin)
}

func (w *world) amend(change *wire.Change) {
	w.Change(change)
	r := w.Roster
	w.log("the admin orders %s", describeRoster(r))
	w.checker.SetRoster(r)
	for _, a := range w.auditors {
		a.SetRoster(r)
	}
	for _, n := range w.nodes {
		if n.process != nil {
			n.tell(r, w.network.delay()+w.network.lag(pick(w.rng, 0, 0, time.Second)))
		} else if n.roster == nil && !n.wiped {
			w.after(w.network.lag(50*time.Millisecond), n.start)
		}
	}
}

func (w *world) regroup(target quorum.Set) {
	var members []*wire.Member
	for id := range target.Nodes() {
		m := roster.Member{Name: w.nodes[id].name, Key: w.nodes[id].key.Public(), Owner: true}
		if seated := w.Roster.Members(); int(id) < len(seated) {
			m = seated[id]
		}
		members = append(members, m.Wire())
	}
	w.amend(&wire.Change{Kind: &wire.Change_Regroup{Regroup: &wire.Regroup{Members: members}}})
}

func (w *world) cancel() { w.amend(&wire.Change{Kind: &wire.Change_Abandon{Abandon: true}}) }

// steps puts a request to the nodes, and returns once all, or a moment after enough, have answered.
func (w *world) steps(t *task, to quorum.Set, enough int, request *wire.StepRequest) map[quorum.Node]*wire.StepAnswer {
	request.Epoch = uint64(w.Roster.Changing())
	answers := map[quorum.Node]*wire.StepAnswer{}
	// The caller sees which answers are missing.
	_ = ask(t, to, patience, func(n *node, answer func(*wire.StepAnswer)) { answer(n.step(request)) }, func(from quorum.Node, a *wire.StepAnswer) handover.Progress {
		if answers[from] = a; len(answers) == enough {
			return handover.Passable
		}
		return handover.Lacking
	})
	return answers
}

// handOver runs the admin's command again and again, until the change is over or it is time to give up.
func (w *world) handOver(t *task, giveUp time.Duration) {
	disputed := map[string]time.Duration{} // since when
	for w.now < giveUp && t.sleep(pick(w.rng, retryEvery/10, retryEvery)) == nil {
		if offers := w.offers(t, disputed); offers != nil {
			if change := w.reshare(t, offers); change != nil && !t.ended {
				w.counts["handover"]++
				w.amend(&wire.Change{Kind: &wire.Change_Handover{Handover: change}})
				return
			}
			w.counts["resharing begun again"]++
		}
	}
}

// offers returns those of all the new members, or else sees to what holds them up.
func (w *world) offers(t *task, disputed map[string]time.Duration) (offers []*wire.Signed) {
	const stuckAfter = 30 * time.Second
	r := w.Roster
	answers := w.steps(t, r.Quorums().New, 0, &wire.StepRequest{})
	order := func(verb, name string) {
		if c := w.adminClient(); c.idle() && !t.ended {
			c.learn(r)
			c.order(command{verb: verb, name: name})
		}
	}
	for n := range r.Quorums().New.Nodes() {
		if offer := answers[n].GetOffer(); offer != nil {
			must(reshare.CheckOffer(r, n, offer))
			offers = append(offers, offer)
		}
		for _, name := range answers[n].GetCatchingUp().GetUnsettled() {
			order("settle", name)
		}
		for _, name := range answers[n].GetCatchingUp().GetDisputed() {
			if disputed[name] == 0 {
				w.counts["durable hold disputed"]++
				disputed[name] = w.now
			} else if w.now > max(disputed[name], w.calmFrom)+stuckAfter {
				w.counts["dispute ended by force"]++
				delete(disputed, name)
				order("force", name)
			}
		}
	}
	if len(offers) < r.Quorums().New.Len() {
		return nil
	}
	return offers
}

// reshare returns the change that ends a resharing, or nil if nodes fell short.
func (w *world) reshare(t *task, offers []*wire.Signed) *wire.Handover {
	ask := func(to quorum.Set, enough int, request *wire.StepRequest) (map[quorum.Node]*wire.StepAnswer, error) {
		return w.steps(t, to, enough, request), nil
	}
	expose := func(lie *reshare.Lie) {
		w.counts["false dealer named"]++
		if w.log("the admin leaves %s out of the resharing", w.nodes[lie.Dealer].name); w.nodes[lie.Dealer].liar == nil {
			w.violate("G9", "the admin is told that the honest %v", lie)
		}
	}
	change, err := reshare.Carry(w.Roster, offers, ask, expose)
	if err != nil {
		return nil
	}
	return change
}
