package sim

import (
	"bytes"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/protocols/access"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/wire"
	"github.com/quorate/quorate/testnet/cheat"
)

// plot is what all liars of a run have agreed on, and what they know between them.
type plot struct {
	lies    []string
	often   float64
	asked   map[lock.ID]*wire.Request
	durable []*wire.Reply // every durable grant that one of them ever gave
	heads   []seenHead    // every head that one of them ever had, abandoned ones too
}

type seenHead struct {
	name     string
	mark     *wire.Mark
	evidence *wire.Evidence
}

// The lies that a node lives rather than tells.
const (
	doubleGrant = "double-grant" // each client gets a lock table of its own
	splitData   = "split-data"   // and a disk of its own, so writes are acknowledged and hidden
	inflate     = "inflate-clock"
)

var allLies = []string{
	doubleGrant, doubleGrant, splitData, inflate, "deflate-clock", "high-floor", "false-busy", "false-cancel",
	"old-head", "lifted-head", "invented-head", "bad-share", "withhold", "refuse", "silent", "pad", "always-grant", "wrong-number",
}

const huge = 1 << 62

var padding = make([]byte, 1<<20)

type liar struct {
	*node
	*plot
}

func (l *liar) has(lie string) bool { return slices.Contains(l.lies, lie) }

func (l *liar) coreFor(s journal.Session) *access.Core {
	if !l.has(doubleGrant) && !l.has(splitData) {
		return l.cores[0]
	}
	if l.coreOf[s] == nil {
		d := newDisk()
		if !l.has(splitData) {
			d.Disk = l.disk.Disk
		}
		l.coreOf[s], _ = l.newCore(d)
		l.cores = append(l.cores, l.coreOf[s])
	}
	return l.coreOf[s]
}

func (l *liar) hear(s journal.Session, messages []journal.Incoming) {
	if l.asked == nil {
		l.asked = map[lock.ID]*wire.Request{}
	}
	for _, in := range messages {
		if request := in.Message.GetRequest(); request != nil {
			l.asked[lock.ID{Session: s, Request: in.Message.Id}] = request
		}
	}
}

func (l *liar) beforeSealing(out *access.Output) {
	if l.has(inflate) {
		out.Clock = huge
	}
}

func (l *liar) tamper(r *wire.Reply, extra *wire.Extra) {
	w := l.w
	if head := r.GetGrant().GetHead(); head != nil {
		l.heads = append(l.heads, seenHead{r.Name, head, extra.GetEvidence()})
	}
	if r.GetGrant().GetDurable() {
		l.durable = append(l.durable, proto.CloneOf(r))
	}
	if !w.chance(l.often) {
		return
	}
	w.counts["lie"]++
	// The core keeps the grant that it gave, and must go on believing it.
	r.Kind = proto.CloneOf(r).Kind
	g, wait := r.GetGrant(), r.GetWait()
	switch lie := pick(w.rng, l.lies...); {
	case lie == inflate || lie == "deflate-clock":
		stamp := uint64(1)
		if lie == inflate {
			stamp = huge
		}
		if g != nil {
			g.Stamp = stamp
		} else if wait != nil {
			wait.Stamp = stamp
		}
	case lie == "bad-share":
		cheat.BadShare(r, extra)
	case lie == "withhold" && extra != nil:
		extra.Body, extra.Evidence, extra.Records, extra.Queue = nil, nil, nil, nil
	case lie == "refuse":
		cause := pick(w.rng, wire.Refusal_DENIED, wire.Refusal_INVALID, wire.Refusal_NO_GRANT, wire.Refusal_FORCED)
		r.Kind = &wire.Reply_Refusal{Refusal: &wire.Refusal{Cause: cause, Right: 1}}
	case lie == "pad" && extra.GetEvidence() != nil && w.chance(0.5):
		extra.Evidence = &wire.Evidence{Record: extra.Evidence.Record, Endorsement: padding[:pick(w.rng, 1<<10, len(padding))]}
	case lie == "pad":
		r.User = string(padding[:pick(w.rng, 3500, 40<<10)])
	case lie == "silent":
		r.Id = 0
	case lie == "always-grant" && wait != nil:
		request := l.asked[lock.ID{Session: journal.Session(r.Session), Request: r.Id}]
		g = &wire.Grant{Serial: uint64(w.now), Round: wait.Round, Stamp: wait.Stamp, Fence: request.GetFence(), Durable: request.GetDurable()}
		if r.Kind = (&wire.Reply_Grant{Grant: g}); len(request.GetGroups()) > 0 {
			g.Group = request.Groups[0]
		}
	case g == nil:
	case lie == "wrong-number":
		g.WriteNumber = 1
	case lie == "high-floor":
		g.Fence, g.Floor = 0, pick(w.rng, huge, uint64(l.now().Wall)-1000, g.Fence+1000)
	case lie == "false-busy":
		rival := &wire.Rival{Session: r.Session, Id: r.Id, User: "nobody", Ahead: true, Durable: w.chance(0.5)}
		r.Kind = &wire.Reply_Wait{Wait: &wire.Wait{Round: g.Round, Stamp: g.Stamp, Rival: rival}}
	case lie == "false-cancel":
		r.Kind = &wire.Reply_Cancel{Cancel: &wire.Cancel{Grant: g.Serial}}
	case lie == "invented-head":
		g.Head = &wire.Mark{Version: g.Head.GetVersion() + 1, Hash: bytes.Repeat([]byte{1}, 32), Fence: huge}
	case lie == "old-head" || lie == "lifted-head":
		old := l.oldHead(r.Name)
		if g.Head = old.mark; lie == "lifted-head" {
			g.Head = old.mark.Under(pick(w.rng, huge, g.Serial))
		}
		if extra != nil {
			extra.Evidence = old.evidence
		}
	}
}

// falseCopy returns what the liar tells a node that catches up, or nil for silence.
func (l *liar) falseCopy(request *wire.CopyRequest) wire.Encodable {
	w := l.w
	if w.counts["lie of a source"]++; w.chance(0.1) {
		return nil
	}
	if request.GetHolds() {
		holds := &wire.Holds{Clock: pick(w.rng, 0, 0, huge, uint64(l.now().Wall)-1000)}
		if len(l.durable) > 0 && w.chance(0.5) {
			holds.Durable = append(holds.Durable, pick(w.rng, l.durable...))
		}
		return holds
	}
	falsify := func(h *wire.NamedHead) {
		old := l.oldHead(h.Name)
		invented := &wire.Mark{Version: h.Head.GetVersion() + 1, Hash: bytes.Repeat([]byte{1}, 32), Fence: huge}
		h.Head, h.Evidence = pick(w.rng, old.mark, old.mark, old.mark.Under(huge), invented), old.evidence
		h.Committed = pick(w.rng, nil, h.Head)
	}
	answer := l.stored(request)
	switch m := answer.(type) {
	case *wire.Ending:
		m.Over = !m.Over
	case *wire.NamedHead:
		falsify(m)
	case *wire.Heads:
		m.Heads = m.Heads[w.rng.IntN(len(m.Heads)+1):]
		for _, h := range m.Heads {
			falsify(h)
		}
	case *wire.VersionCopies:
		if len(m.Copies) > 0 {
			pick(w.rng, m.Copies...).Body = []byte("spoilt")
		}
	}
	return answer
}

func (l *liar) oldHead(name string) seenHead {
	return pick(l.w.rng, append(slices.DeleteFunc(slices.Clone(l.heads), func(h seenHead) bool { return h.name != name }), seenHead{})...)
}

// misdeal returns how the liar spoils its next dealing, or nil.
func (l *liar) misdeal() func(*wire.Dealing) {
	if !l.w.chance(l.often) {
		return nil
	}
	return cheat.Dealings[pick(l.w.rng, slices.Sorted(maps.Keys(cheat.Dealings))...)]
}
