package handover

import (
	"fmt"
	"time"

	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/listing"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// weigh asks for the evidence behind the heads. A busy name may always have a write under
// way, so any certified head will do that is as high as the highest was at first.
func (c *Copier) weigh(o *Object) error {
	request := c.request()
	request.Kind = &wire.CopyRequest_Head{Head: o.Name}
	judge := history.Judge{Roster: c.Roster, Quorums: c.quorums(), Checker: c.Checker, Name: o.Name, Wall: c.Wall()}
	var reports []history.Report
	var row listing.Row[*wire.NamedHead]
	var heard quorum.Set
	var top *history.Head
	o.doubt, o.below = nil, nil
	err := c.Sources.Ask(c.From, request, func(from quorum.Node, answer []byte) Progress {
		h := new(wire.NamedHead)
		if h.UnmarshalVT(answer) == nil && h.Evidence.SizeVT() <= history.MaxEvidence(c.Roster.Quorums()) {
			reports, heard = append(reports, reportOf(from, h)), heard|quorum.Only(from)
			row = append(row, listing.Listed[*wire.NamedHead]{Node: from, Entry: h})
		}
		if o.chosen = c.agreed(row); o.chosen != nil {
			return Complete
		}
		if top = judge.Choose(reports); top == nil {
			return Lacking
		}
		return Passable
	})
	if o.chosen != nil || !c.quorums().IsQuorum(heard) {
		return err
	}
	switch o.chosen = c.despiteWipe(judge, reports); {
	case o.chosen != nil:
		return nil
	case top == nil:
		o.doubt = c.doubt(o.Name, reports)
		return o.doubt
	case o.bar == nil:
		o.bar = top.Mark
	}
	if last, _ := judge.Last(reports); last.GetVersion() > 0 && last.Version < top.Mark.GetVersion() {
		o.below = &Chosen{last, last, history.Certify(last, nil)}
	}
	for _, r := range reports {
		certificate := r.Evidence.GetCommitted()
		mark, err := history.Committed(c.Checker, o.Name, certificate)
		if err == nil && o.below != nil && mark.SameVersion(o.below.Head) {
			o.below = nil
		}
		// The top's version may have been settled again, to shut out a write that was given up. New
		// members must have that fence too, or a quorum of them could let the write surface.
		if err == nil && (mark.Compare(o.bar) >= 0 || mark.SameVersion(top.Mark) && (mark.Fence >= top.Mark.Fence || !c.Roster.Quorums().Joint())) {
			o.chosen = &Chosen{mark, mark, certificate}
		}
	}
	return err
}

func reportOf(from quorum.Node, h *wire.NamedHead) history.Report {
	reply := &wire.Reply{Kind: &wire.Reply_Peeked{Peeked: h.GetHead().Bare()}}
	return history.Report{Node: from, Reply: reply, Evidence: h.GetEvidence()}
}

// despiteWipe returns the chosen head of a name that nobody can settle without the wiped node.
// That node is one of the f faulty ones, so it may report nothing and still count.
func (c *Copier) despiteWipe(judge history.Judge, reports []history.Report) *Chosen {
	// A writer's ticket may have ended by the others' clocks, and not yet by this one.
	const skew = 24 * time.Hour
	if judge.Wall += skew.Microseconds(); c.Wiped == 0 || judge.Choose(reports) != nil {
		return nil
	}
	for n := range c.Wiped.Nodes() {
		reports = append(reports, reportOf(n, nil))
	}
	top := judge.Choose(reports)
	switch last, _ := judge.Last(reports); {
	case top == nil || !top.Mark.SameVersion(last):
		return nil
	case last.GetVersion() == 0:
		return &Chosen{Head: last.Bare()}
	default:
		return &Chosen{last, last, history.Certify(last, nil)}
	}
}

// doubt says why a quorum's reports show no head.
func (c *Copier) doubt(name string, reports []history.Report) error {
	for _, r := range reports {
		record, err := history.ParseAt(name, history.HeadIn(r.Reply), r.Evidence.GetRecord())
		if err != nil || record.Mark().SameVersion(history.Claimed(r.Evidence)) || !record.Authentic(c.Roster.Notary()) {
			continue
		}
		if key := record.AuthorKey(); c.Roster.NameOf(key) != roster.Stranger && !c.Roster.User(key).May(roster.Write, name, c.Wall()) {
			return fmt.Errorf("node %s shows a half-done write to %q by %s, who may no longer write it; bring all the nodes back or, "+
				"to let that write take effect, `quorate grant` the right again for a minute", c.Roster.Members()[r.Node].Name, name, c.Roster.NameOf(key))
		}
	}
	return fmt.Errorf("a node shows a version of %q that it cannot prove; bring all the nodes back", name)
}
