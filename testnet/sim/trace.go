package sim

import (
	"fmt"
	"strings"

	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// words builds a line of the trace.
type words []string

func (w *words) when(condition bool, format string, args ...any) {
	if condition {
		*w = append(*w, fmt.Sprintf(format, args...))
	}
}

func describeRoster(r *roster.Roster) string {
	list := func(nodes quorum.Set) string { return strings.Join(r.NodeNames(nodes), ",") }
	if q := r.Quorums(); r.Changing() != 0 {
		return "the change from " + list(q.Old) + " to " + list(q.New)
	}
	return "the members " + list(r.Quorums().Old)
}

func describeMark(m *wire.Mark) string { return fmt.Sprintf("v%d@%d", m.GetVersion(), m.GetFence()) }

// kindName returns the name of the field that is set in a message's oneof.
func kindName[K any](kind K) string {
	_, name, _ := strings.Cut(fmt.Sprintf("%T", kind), "_")
	return strings.ToLower(name)
}

func (w *world) traceMessage(c *client, o journal.Outgoing) {
	if w.trace == nil || w.terse {
		return
	}
	m, r := o.Message, o.Message.GetRequest()
	line := words{kindName(m.Kind)}
	line.when(r != nil, "%s", m.Name)
	line.when(len(r.GetGroups()) > 0, "group=%s", strings.Join(r.GetGroups(), ","))
	line.when(r.GetFence() != 0, "fence=%d", r.GetFence())
	line.when(r.GetRank() != 0 && !r.Held, "rank=%d", r.GetRank())
	line.when(r.GetHeld(), "held")
	line.when(r.GetDurable(), "durable")
	line.when(m.GetStore() != nil, "%s", describeMark(m.GetStore().GetMark()))
	line.when(m.GetEndorse() != nil, "%s", describeMark(m.GetEndorse().GetMark()))
	line.when(m.GetCommit() != nil && len(o.Own) > 0, "(with the body for %d)", len(o.Own))
	line.when(m.GetFetch().GetBody(), "body")
	line.when(m.GetFetch().GetShare(), "share")
	line.when(m.GetFetch().GetProof(), "proof")
	line.when(m.GetEnd() != nil && o.Extra != nil, "(with witnesses)")
	w.log("    %s > %s: %s", c.name, strings.Join(w.Roster.NodeNames(o.To), ","), strings.Join(line, " "))
}

func (w *world) traceAnswers(c *conn, frame *wire.NodeFrame) {
	if w.trace == nil || w.terse {
		return
	}
	for _, a := range frame.Answers {
		var record wire.Record
		must(record.UnmarshalVT(a.Record))
		r := record.GetReply()
		g := r.GetGrant()
		line := words{kindName(r.Kind)}
		line.when(g.GetRenewal(), "again")
		line.when(g.GetGroup() != "", "group=%s", g.GetGroup())
		line.when(g.GetFence() != 0, "fence=%d", g.GetFence())
		line.when(g.GetFloor() != 0, "floor=%d", g.GetFloor())
		line.when(g != nil && !g.Renewal, "numbers=%d/%d", g.GetWriteNumber(), g.GetReadNumber())
		line.when(g.GetHead() != nil, "head=%s", describeMark(g.GetHead()))
		line.when(g.GetDurable(), "durable")
		line.when(r.GetWait() != nil, "stamp=%d", r.GetWait().GetStamp())
		line.when(r.GetWait().GetRival() != nil, "behind %s", r.GetWait().GetRival().GetUser())
		line.when(r.GetRefusal() != nil, "(%s)", r.GetRefusal().GetDetail())
		line.when(r.Share != nil, "+share")
		line.when(r.Id == 0, "(kept to itself)")
		w.log("    %s > %s: %s", c.node.name, c.client.name, strings.Join(line, " "))
	}
}
