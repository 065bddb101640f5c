package sim

import (
	"bytes"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/protocols/caller"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/verdict"
	"github.com/quorate/quorate/protocols/wire"
)

// court audits every node's journal, and checks G9.
type court struct {
	auditors  map[quorum.Node]*verdict.Auditor
	batches   []*wire.Batch // the log
	receipts  []caller.Event
	convicted map[quorum.Node][]verdict.Kind
}

func (w *world) newAuditor(n quorum.Node, runs []*wire.Run) *verdict.Auditor {
	return verdict.NewAuditor(w.Roster, w.checker, n, runs, func(index uint64, _ *wire.Position) *wire.Batch { return w.batches[index] })
}

// ship has a batch audited at once, even one that a power cut will take from its node.
func (w *world) ship(n *node, batch *wire.Batch) {
	if w.auditors == nil {
		w.auditors, w.convicted = map[quorum.Node]*verdict.Auditor{}, map[quorum.Node][]verdict.Kind{}
	}
	a := w.auditors[n.id]
	if a == nil {
		a = w.newAuditor(n.id, nil)
	} else if w.chance(w.network.disorder / 50) {
		a = w.newAuditor(n.id, a.Runs()) // its owner restarts
	}
	w.auditors[n.id], w.batches = a, append(w.batches, batch)
	w.try(a.Read(w.now, uint64(len(w.batches)-1), &wire.Shipment{Batches: []*wire.Batch{batch}})...)
	if runs := a.Runs(); len(runs) > 0 && len(runs[len(runs)-1].Batches) == 0 {
		w.counts["signed state"]++
	}
	if n.liar == nil && slices.ContainsFunc(a.Suspicions(w.now), func(s *wire.Suspicion) bool { return s.Cause >= wire.Suspicion_UNAUDITABLE }) {
		w.violate("G9", "the journal of the honest %s cannot be replayed", n.name)
	}
}

// witness takes what a client was told.
func (w *world) witness(n *node, head *wire.Signed, events []caller.Event) {
	w.receipts = append(w.receipts, events...)
	w.try(w.auditors[n.id].Report(w.now, "a user", head)...)
}

// try checks verdicts that an auditor or an honest client made.
func (w *world) try(verdicts ...*wire.Verdict) {
	for _, v := range verdicts {
		f, err := verdict.Check(w.Roster, w.checker, v)
		switch n := w.nodes[f.Node]; {
		case err != nil:
			w.violate("G9", "a verdict does not hold: %v", err)
		case n.liar == nil:
			w.violate("G9", "the honest %s is convicted: it %s", n.name, f.Lie)
		case !slices.Contains(w.convicted[f.Node], f.Kind):
			w.convicted[f.Node] = append(w.convicted[f.Node], f.Kind)
			w.counts["verdict: "+string(f.Kind)]++
			w.log("%s is convicted of %s", n.name, f.Kind)
		}
	}
}

// slander has a user build false verdicts from true receipts and batches.
func (w *world) slander() {
	if len(w.receipts) == 0 {
		return
	}
	for range 20 {
		a := pick(w.rng, w.receipts...)
		b := pick(w.rng, slices.DeleteFunc(slices.Clone(w.receipts), func(e caller.Event) bool { return e.Node != a.Node })...)
		forged := &wire.Signed{Body: bytes.Clone(a.Receipt.Head.Body), Signature: a.Receipt.Head.Signature}
		forged.Body[len(forged.Body)-1] ^= 1
		w.try(w.auditors[a.Node].Report(w.now, fmt.Sprint(w.rng.Int()), forged)...)
		given := func(e caller.Event) *wire.Given {
			return &wire.Given{Receipt: e.Receipt, Share: e.Extra.GetShare(), Proof: pick(w.rng, e.Extra.GetProof(), []byte("no proof"))}
		}
		for _, v := range []*wire.Verdict{
			{Evidence: &wire.Verdict_Fork{Fork: &wire.Fork{One: a.Receipt.Head, Other: pick(w.rng, b.Receipt.Head, forged)}}},
			{Evidence: &wire.Verdict_Pair{Pair: &wire.Pair{Earlier: a.Receipt, Later: b.Receipt}}},
			verdict.TwoShares(given(a), given(b)),
			verdict.FalseProof(given(a), w.capsuleOf(a)),
			w.doctoredRun(a.Node),
		} {
			w.counts["false report"]++
			if f, err := verdict.Check(w.Roster, w.checker, v); err == nil && w.nodes[f.Node].liar == nil {
				w.violate("G9", "a false report convicts the honest %s: it %s", w.nodes[f.Node].name, f.Lie)
			}
		}
	}
}

func (w *world) capsuleOf(e caller.Event) []byte {
	d := w.nodes[e.Node].disk
	if stored := d.Copy(e.Reply.Name, e.Reply.GetGrant().GetHead()); stored != nil {
		return d.Capsule(stored)
	}
	return nil
}

// doctoredRun is a true run with a batch or a record taken out.
func (w *world) doctoredRun(n quorum.Node) *wire.Verdict {
	runs := w.auditors[n].Runs()
	if len(runs) == 0 || !w.chance(0.1) {
		return nil
	}
	honest := pick(w.rng, runs...)
	run := &wire.Run{State: honest.State, Anchor: honest.Anchor, Batches: slices.Clone(honest.Batches)}
	if len(run.Batches) == 0 {
		return nil
	}
	if i := w.rng.IntN(len(run.Batches)); w.chance(0.5) {
		run.Batches = slices.Delete(run.Batches, i, i+1)
	} else {
		run.Batches[i] = proto.CloneOf(run.Batches[i])
		run.Batches[i].Records = run.Batches[i].Records[1:]
	}
	return &wire.Verdict{Evidence: &wire.Verdict_Run{Run: run}}
}
