package verdict

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// What an auditor remembers of one node.
const (
	maxIncarnations = 4
	maxHeads        = 1 << 15 // of each incarnation
	maxNames        = 1 << 16
	maxReports      = 1 << 13 // from each reporter
	// longAgo is how many batches back no honest client's report lies.
	longAgo = 1 << 12

	// A report that the log has not matched is suspect after withheldAfter.
	withheldAfter, forgetAfter = 30 * time.Second, 10 * time.Minute
	// silentAfter is how many requests in a row a node must leave unanswered to be suspect.
	silentAfter = 20
	silentFor   = time.Minute
)

// Auditor follows one node's journal, as its batches reach the log. It is not safe
// for concurrent use.
type Auditor struct {
	roster  *roster.Roster
	checker *journal.Checker
	node    quorum.Node
	// recall returns a batch that was read before, or nil.
	recall func(index uint64, at *wire.Position) *wire.Batch

	tracks    []*track // the one that was read last comes last
	acks      *simplelru.LRU[string, ack]
	reporters map[string]*reporter
	silences  []silence
	now       time.Duration                          // of the last shipment
	doubts    map[wire.Suspicion_Cause]time.Duration // until when each is held against the node
	verdicts  []*wire.Verdict
	excused   time.Duration // until then, an incarnation may have begun before the auditor did
}

// track is one incarnation.
type track struct {
	replay *replay // nil once it cannot go on
	closed bool    // it has led to a verdict, or is not this auditor's
	last   *wire.Head
	heads  []*wire.Signed // up to last
	// unfinished is since when an input has waited for its end, which keeps it from being replayed.
	unfinished time.Duration
}

// ack is the head that the node last acknowledged for a name.
type ack struct {
	mark             *wire.Mark
	incarnation, seq uint64
	index            uint64 // in the log
	record           int
}

type silence struct {
	count int
	at    time.Duration
}

// NewAuditor returns the auditor of a node. Runs, from [Auditor.Runs], say how far an
// earlier one had come. Recall is given the index that came with the batch.
func NewAuditor(r *roster.Roster, checker *journal.Checker, node quorum.Node, runs []*wire.Run, recall func(index uint64, at *wire.Position) *wire.Batch) *Auditor {
	acks, err := simplelru.NewLRU[string, ack](maxNames, nil)
	if err != nil {
		panic(err) // only for a size below one
	}
	a := &Auditor{
		roster: r, checker: checker, node: node, recall: recall, acks: acks, silences: make([]silence, quorum.MaxNodes),
		reporters: map[string]*reporter{}, doubts: map[wire.Suspicion_Cause]time.Duration{},
	}
	for _, run := range runs {
		if p, last, err := replayRun(r, checker, run); err == nil && p.lie == nil && last.Node == uint32(node) {
			t := &track{replay: p, last: last}
			if run.Anchor != nil {
				t.heads = append(t.heads, run.Anchor.Head)
			}
			for _, batch := range run.Batches {
				t.heads = append(t.heads, batch.Head)
			}
			a.tracks = append(a.tracks, t)
		}
	}
	return a
}

// Runs returns what a later auditor needs to go on from here.
func (a *Auditor) Runs() (runs []*wire.Run) {
	for _, t := range a.tracks {
		if t.replay != nil && t.replay.run != nil {
			runs = append(runs, t.replay.run)
		}
	}
	return runs
}

// SetRoster moves to a later roster.
func (a *Auditor) SetRoster(r *roster.Roster) { a.roster = r }

// TakeOver says that the node had other auditors until now. It is about to start a new
// incarnation, and the one before is not held against it.
func (a *Auditor) TakeOver(now time.Duration) { a.excused = now + withheldAfter }

func (a *Auditor) doubt(cause wire.Suspicion_Cause) { a.doubts[cause] = a.now + forgetAfter }

func (a *Auditor) find(incarnation uint64) int {
	return slices.IndexFunc(a.tracks, func(t *track) bool { return t.last.Incarnation == incarnation })
}

// take returns the new verdicts that hold. Only the last signature of a shipment is
// checked as it is read, so a node can spoil the evidence, as it can withhold it.
func (a *Auditor) take() (verdicts []*wire.Verdict) {
	for _, v := range a.verdicts {
		if _, err := Check(a.roster, a.checker, v); err == nil {
			verdicts = append(verdicts, v)
		} else {
			a.doubt(wire.Suspicion_UNAUDITABLE)
		}
	}
	a.verdicts = nil
	return verdicts
}

// Read takes the shipment at an index of the log, and returns the verdicts that it
// leads to. One that is not signed by the node is passed over.
func (a *Auditor) Read(now time.Duration, index uint64, s *wire.Shipment) []*wire.Verdict {
	a.now = now
	var first wire.Head
	if len(s.GetBatches()) == 0 || first.UnmarshalVTUnsafe(s.Batches[0].GetHead().GetBody()) != nil || first.Node != uint32(a.node) {
		return nil
	}
	heads, err := journal.CheckShipment(a.roster, s)
	if err != nil {
		return nil
	}
	t := &track{replay: &replay{roster: a.roster, run: &wire.Run{}}, last: &wire.Head{Incarnation: first.Incarnation}, closed: first.Seq != 1 && now < a.excused}
	if i := a.find(first.Incarnation); i >= 0 {
		t = a.tracks[i]
		a.tracks = slices.Delete(a.tracks, i, i+1)
	}
	a.tracks = append(a.tracks[max(0, len(a.tracks)+1-maxIncarnations):], t)
	for i, head := range heads {
		a.readBatch(t, index, head, s.Batches[i])
	}
	a.review()
	return a.take()
}

func (a *Auditor) readBatch(t *track, index uint64, head *wire.Head, batch *wire.Batch) {
	switch {
	case head.Seq <= t.last.Seq:
		a.compare(&reporter{}, report{signed: batch.Head, incarnation: head.Incarnation, seq: head.Seq}, false)
		return
	case head.Seq > t.last.Seq+1:
		t.replay, t.heads = nil, nil
	case len(t.heads) > 0 && !journal.Follows(t.heads[len(t.heads)-1], head):
		a.verdicts = append(a.verdicts, fork(t.heads[len(t.heads)-1], batch.Head))
		t.replay, t.closed = nil, true
	}
	if !t.last.More || t.unfinished == 0 {
		t.unfinished = max(a.now, 1)
	}
	t.last, t.heads = head, append(t.heads[max(0, len(t.heads)+1-maxHeads):], batch.Head.Detached())
	p := t.replay
	if p == nil {
		if !t.closed {
			a.doubt(wire.Suspicion_UNAUDITABLE)
		}
		return
	}
	p.onRecord, p.onMessage = func(e entry) { a.checkHead(index, e) }, a.checkMessage
	if err := p.read(head, batch); p.lie != nil && p.run != nil {
		a.verdicts = append(a.verdicts, &wire.Verdict{Evidence: &wire.Verdict_Run{Run: p.run}})
		t.replay, t.closed = nil, true
	} else if err != nil || p.lie != nil {
		t.replay = nil
		a.doubt(wire.Suspicion_UNAUDITABLE)
	}
}

// checkHead holds each head that the node gives against the last that it acknowledged.
func (a *Auditor) checkHead(index uint64, e entry) {
	if name, mark := acknowledged(e.Record); mark != nil && len(name) <= journal.MaxReply {
		if before, ok := a.acks.Get(name); ok && before.incarnation == e.head.Incarnation && mark.Compare(before.mark) <= 0 {
			return
		}
		a.acks.Add(strings.Clone(name), ack{&wire.Mark{Version: mark.Version, Fence: mark.Fence}, e.head.Incarnation, e.head.Seq, index, e.index})
		return
	}
	name := e.GetReply().GetName()
	before, ok := a.acks.Peek(name)
	if !ok || before.incarnation != e.head.Incarnation || !stale(e.GetReply(), before.mark) {
		return
	}
	a.acks.Remove(name)
	if batch := a.recall(before.index, &wire.Position{Node: e.head.Node, Incarnation: before.incarnation, Seq: before.seq}); before.record < len(batch.GetRecords()) {
		a.verdicts = append(a.verdicts, pair(journal.ReceiptOf(batch, before.record), journal.ReceiptOf(e.batch, e.index)))
	}
}

// checkMessage looks at who sent a request that the node took, or a release.
func (a *Auditor) checkMessage(at *wire.Head, user receipt.PublicKey, m *wire.Message) {
	if a.roster.NameOf(user) == roster.Stranger {
		if m.GetRequest() != nil && at.Epoch <= uint64(a.roster.Epoch()) {
			a.doubt(wire.Suspicion_STRANGER)
		}
		return
	}
	var counted quorum.Set
	for _, t := range m.GetRelease().GetTimings() {
		n := quorum.Node(t.GetNode())
		if !(a.roster.Quorums().All() &^ counted).Has(n) {
			continue
		}
		if counted |= quorum.Only(n); t.GetAnswered() == 0 {
			a.silences[n] = silence{a.silences[n].count + 1, a.now}
		} else {
			a.silences[n].count = 0
		}
	}
}

// Suspicions returns what is odd, about this node or those that its users speak of.
func (a *Auditor) Suspicions(now time.Duration) (list []*wire.Suspicion) {
	for _, t := range a.tracks {
		if t.last.More && !t.closed && t.unfinished != 0 && now-t.unfinished >= withheldAfter {
			a.doubts[wire.Suspicion_UNAUDITABLE], t.unfinished = now+forgetAfter, 0
		}
	}
	for _, cause := range slices.Sorted(maps.Keys(a.doubts)) {
		if now < a.doubts[cause] {
			list = append(list, &wire.Suspicion{Node: uint32(a.node), Cause: cause})
		}
	}
	for n, s := range a.silences {
		if s.count >= silentAfter && now-s.at < silentFor {
			list = append(list, &wire.Suspicion{Node: uint32(n), Cause: wire.Suspicion_SILENCE})
		}
	}
	return list
}
