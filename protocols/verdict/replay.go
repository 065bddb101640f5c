package verdict

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/vclock"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// maxRun leaves room in a verdict file for the genesis.
	maxRun = MaxFile - 1<<20
	// maxUnfinished is how many records may wait for the end of their input.
	maxUnfinished = 1 << 18
)

var (
	errOtherRules = fault.Newer("the node decides by the rules of another release")
	errEndless    = errors.New("one input leads to more records than can be replayed")
)

// entry is one record, and where it stands.
type entry struct {
	*wire.Record
	raw   []byte
	head  *wire.Head
	batch *wire.Batch
	index int
}

// replay feeds the inputs in one incarnation's journal to a lock table, and holds what
// that decides against the decisions in the journal. What lies outside the table, such
// as tickets and proofs, it takes from the node's notes: to refuse is no provable lie.
type replay struct {
	roster  *roster.Roster
	table   *lock.Table // nil before the start
	anchors lock.Anchors
	// run leads from the last anchor to here. It is nil while that is too far for a verdict.
	run  *wire.Run
	size int // of its batches
	// These, if set, see each record, and each request or release that was acted on.
	onRecord  func(entry)
	onMessage func(at *wire.Head, user receipt.PublicKey, m *wire.Message)

	unfinished []entry // of batches that have more to come
	input      entry
	decisions  []entry // that follow the input, and are not yet accounted for
	lie        *Finding
}

// resume starts where a run does, and leaves its batches to be read.
func resume(r *roster.Roster, checker *journal.Checker, run *wire.Run) (p *replay, anchor *wire.Head, err error) {
	p = &replay{roster: r, run: &wire.Run{State: run.GetState(), Anchor: run.GetAnchor()}}
	if p.run.Anchor == nil && len(p.run.State) == 0 {
		return p, nil, nil
	}
	anchor, _, err = checker.Record(run.Anchor)
	if err != nil {
		return nil, nil, err
	}
	var state wire.State
	if anchor.More || run.Anchor.Index+1 != anchor.Count || !bytes.Equal(run.Anchor.Record, p.anchors.Set(run.State)) || state.UnmarshalVT(run.State) != nil {
		return nil, nil, errors.New("the state is not one that the node signed")
	}
	if state.Rules != lock.Rules {
		return nil, nil, errOtherRules
	}
	p.table, err = lock.Resume(p, &state)
	return p, anchor, err
}

// replayRun checks that a run has no gap, and reads all of it.
func replayRun(r *roster.Roster, checker *journal.Checker, run *wire.Run) (p *replay, last *wire.Head, err error) {
	p, last, err = resume(r, checker, run)
	if err != nil || last != nil && len(run.Batches) == 0 {
		return p, last, err
	}
	heads, err := journal.CheckShipment(r, &wire.Shipment{Batches: run.GetBatches()})
	if err != nil {
		return nil, nil, err
	}
	if first := heads[0]; last == nil && first.Seq != 1 || last != nil && (!sameIncarnation(last, first) || last.Seq+1 != first.Seq || !journal.Follows(run.Anchor.Head, first)) {
		return nil, nil, errors.New("its batches do not go on from a signed state")
	}
	for i, head := range heads {
		if p.lie != nil {
			return nil, nil, errors.New("it goes on past the lie")
		}
		if err := p.read(head, run.Batches[i]); err != nil {
			return nil, nil, err
		}
	}
	return p, heads[len(heads)-1], nil
}

func checkRun(r *roster.Roster, checker *journal.Checker, run *wire.Run) (Finding, error) {
	p, _, err := replayRun(r, checker, run)
	if err != nil {
		return Finding{}, err
	}
	if p.lie == nil {
		return Finding{}, errNothing
	}
	return *p.lie, nil
}

// read takes the next batch, which was checked against its head. After it, p.lie says
// whether p.run is a verdict.
func (p *replay) read(head *wire.Head, batch *wire.Batch) error {
	size := 0 // of what is signed
	for _, record := range batch.Records {
		size += len(record)
	}
	if p.run != nil {
		p.run.Batches, p.size = append(p.run.Batches, batch), p.size+batch.SizeVT()
		if p.size+len(p.run.State) > maxRun {
			p.run = nil
		}
	}
	if head.More && size < journal.FullBatch {
		p.convict(entry{head: head}, FalseRecord, "left a batch unfinished that was not full, which would keep it from being replayed")
		return nil
	}
	if len(p.unfinished)+len(batch.Records) > maxUnfinished || head.More && p.run == nil {
		return errEndless
	}
	entries, records := slices.Grow(p.unfinished, len(batch.Records)), make([]wire.Record, len(batch.Records))
	for i, raw := range batch.Records {
		e := entry{&records[i], raw, head, batch, i}
		if e.UnmarshalVTUnsafe(raw) != nil {
			p.convict(e, FalseRecord, "signed a record that does not decode")
			return nil
		}
		if entries = append(entries, e); p.onRecord != nil {
			p.onRecord(e)
		}
	}
	if p.unfinished = entries; head.More {
		return nil
	}
	p.unfinished = nil

	last := entries[len(entries)-1]
	anchored := last.GetState() != nil
	if anchored {
		entries = entries[:len(entries)-1]
	}
	for _, e := range entries {
		p.anchors.Count(len(e.raw))
	}
	if p.table == nil {
		var err error
		if entries, err = p.start(entries, last); err != nil {
			return err
		}
	}
	for len(entries) > 0 && p.lie == nil {
		end := 1
		for end < len(entries) && !isInput(entries[end].Record) {
			end++
		}
		p.step(entries[0], entries[1:end])
		entries = entries[end:]
	}
	switch {
	case p.lie != nil:
	case anchored != p.anchors.Due():
		p.convict(last, FalseRecord, "did not sign the state of its locks where the rules ask for it")
	case anchored:
		state := wire.Encode(p.table.State())
		if !bytes.Equal(p.anchors.Set(state), last.raw) {
			p.convict(last, FalseRecord, "signed a state of its locks that its own records do not lead to")
		} else {
			p.run, p.size = &wire.Run{State: state, Anchor: journal.ReceiptOf(last.batch, last.index)}, 0
		}
	}
	return nil
}

func (p *replay) start(entries []entry, last entry) (rest []entry, err error) {
	var started *wire.Started
	if len(entries) > 0 {
		started = entries[0].GetStarted()
	}
	if state := started.GetState(); state != nil && int(started.Restored) < len(entries) {
		if state.Rules != lock.Rules {
			return nil, errOtherRules
		}
		for _, e := range entries[1 : 1+started.Restored] {
			state.Open = append(state.Open, e.GetRestored())
		}
		if p.table, err = lock.Resume(p, state); err == nil {
			return entries[1+started.Restored:], nil
		}
	}
	p.convict(last, FalseRecord, "began a journal with no possible state of its locks")
	return nil, nil
}

func isInput(r *wire.Record) bool {
	switch r.Kind.(type) {
	case *wire.Record_Reply, *wire.Record_Ended, *wire.Record_Note, *wire.Record_Committed:
		return false
	}
	return true
}

func isDecision(r *wire.Record) bool {
	reply := r.GetReply()
	return reply.GetGrant() != nil || reply.GetWait() != nil || reply.GetCancel() != nil || r.GetEnded() != nil || r.GetNote() != nil
}

// step replays one input, and accounts for all the decisions that follow it.
func (p *replay) step(input entry, following []entry) {
	p.input, p.decisions = input, slices.DeleteFunc(following, func(e entry) bool { return !isDecision(e.Record) })
	p.table.Advance(vclock.Instant{Mono: time.Duration(input.Mono) * time.Microsecond, Wall: input.Wall})
	switch kind := input.Kind.(type) {
	case *wire.Record_Envelope:
		p.envelope(kind.Envelope)
	case *wire.Record_Left:
		if len(kind.Left) == len(journal.Session{}) {
			p.table.Leave(journal.Session(kind.Left))
		}
	case *wire.Record_Epoch:
		p.table.Review()
	case *wire.Record_Clock:
		p.table.Observe(kind.Clock)
	case *wire.Record_Inherited:
		p.table.Inherit(kind.Inherited)
	case *wire.Record_Tick:
	default:
		p.differ(nil, input)
	}
	if len(p.decisions) > 0 {
		p.differ(nil, p.decisions[0])
	}
}

func (p *replay) envelope(e *wire.Envelope) {
	user, session, messages, err := journal.CheckEnvelope(p.roster.Notary(), e)
	if err != nil {
		p.convict(p.input, FalseRecord, "made up a user's message: %v", err)
		return
	}
	for i, m := range slices.DeleteFunc(messages, func(m *wire.Message) bool { return m == nil }) {
		id := lock.ID{Session: session, Request: m.Id}
		switch kind := m.Kind.(type) {
		case *wire.Message_Request:
			if p.noted(wire.Note_REFUSED, i) {
				break
			}
			if err := p.table.Request(*lock.PartyOf(session, m, p.userOf(id)), kind.Request, nil); err != nil {
				p.convict(p.input, FalseRecord, "took a request that it had to refuse: %v", err)
			} else if p.onMessage != nil {
				p.onMessage(p.input.head, user, m)
			}
		case *wire.Message_Yield:
			p.table.Yield(id, kind.Yield.Grant)
		case *wire.Message_Release:
			if p.table.Release(id, kind.Release.Entered); p.onMessage != nil {
				p.onMessage(p.input.head, user, m)
			}
		case *wire.Message_Store, *wire.Message_Endorse:
			if p.noted(wire.Note_USED, i) {
				p.table.Enter(lock.ID{Session: session, Request: m.GetStore().GetHold() | m.GetEndorse().GetHold()})
			}
		case *wire.Message_End:
			if target, ok := lock.ParseID(kind.End.Request); ok && p.noted(wire.Note_FORCED, i) {
				p.table.Force(target, m.Name)
			}
		}
	}
}

// noted takes the next decision if it is that note on that message.
func (p *replay) noted(kind wire.Note_Kind, message int) bool {
	if note := p.next().GetNote(); note.GetKind() != kind || note.Message != uint32(message) {
		return false
	}
	p.decisions = p.decisions[1:]
	return true
}

func (p *replay) next() entry {
	if len(p.decisions) == 0 {
		return entry{}
	}
	return p.decisions[0]
}

// userOf returns the name under which the node answers a request. A verdict does not
// carry the roster, and the table only passes the name on.
func (p *replay) userOf(id lock.ID) string {
	for _, e := range p.decisions {
		if r := e.GetReply(); r != nil && idOf(r) == id {
			return r.User
		}
	}
	return ""
}

func idOf(r *wire.Reply) lock.ID {
	id, _ := lock.ParseID(&wire.RequestID{Session: r.GetSession(), Id: r.GetId()})
	return id
}
