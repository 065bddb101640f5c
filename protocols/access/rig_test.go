package access_test

import (
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/access"
	"github.com/quorate/quorate/protocols/access/accesstest"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/vclock"
	"github.com/quorate/quorate/protocols/wire"
)

// rig is four cores, and users who write their own messages and so may break any
// rule. The simulator has the honest ones.
type rig struct {
	testing.TB
	*rostertest.Swarm
	checker *journal.Checker
	cores   []*access.Core
	writers []*journal.Writer
	now     vclock.Instant
	lastID  uint64
}

const name = "prod/x"

func newRig(t testing.TB) *rig {
	r := &rig{TB: t, Swarm: rostertest.New(receipt.Ed25519{}, 4), now: vclock.Instant{Mono: time.Hour, Wall: 1e15}}
	r.AddUser("writer", roster.Read|roster.Write|roster.Lock, "*")
	r.AddUser("other", roster.Read|roster.Write|roster.Lock, "*")
	r.AddUser("reader", roster.Read, "prod/")
	r.AddUser("locker", roster.Lock, "prod/")
	r.AddUser("nobody", 0, "")
	r.checker = journal.NewChecker(r.Roster)
	for n := range r.Roster.Quorums().All().Nodes() {
		config := access.Config{Self: n, Roster: r.Roster, Checker: r.checker, Share: r.Shares[n], Disk: accesstest.NewDisk(), Rand: rand.Reader}
		core, _ := access.Start(config, r.now, "boot", access.Stored{Past: lock.NewPast(nil)})
		core.Take()
		r.cores, r.writers = append(r.cores, core), append(r.writers, journal.NewWriter(r.Roster.Notary(), r.Nodes[n], n, 1))
	}
	return r
}

func clientOf(user string) access.Client {
	key := rostertest.Key(user).Public()
	return access.Client{Session: journal.SessionOf(key, key), Key: key}
}

type answer struct {
	journal.Statement
	extra  *wire.Extra
	synced bool
}

// tell gives one node a message, and returns its last answer to that user, if any.
func (r *rig) tell(node int, user string, m *wire.Message, extra *wire.Extra) (last answer) {
	r.cores[node].Receive(r.now, clientOf(user), &wire.Envelope{}, []journal.Incoming{{Message: m, Extra: extra}})
	out := r.cores[node].Take()
	sealed, deliveries := out.Seal(r.writers[node], r.now.Wall)
	r.checker.Own(sealed[0])
	last.Reply = &wire.Reply{}
	for _, d := range deliveries {
		for _, a := range d.Frame.Answers {
			s, err := journal.Open(sealed[0].Head, &wire.Receipt{Head: d.Frame.Head, Record: a.Record, Index: a.Index, Path: a.Path})
			if err != nil {
				r.Fatal(err)
			}
			if d.To == clientOf(user).Session {
				last = answer{s, a.Extra, out.Durable}
			}
		}
	}
	return last
}

func (r *rig) message(action wire.Action) *wire.Message {
	r.lastID++
	return &wire.Message{Id: r.lastID, Name: name, Action: action}
}

func (r *rig) refused(a answer, why string) {
	r.Helper()
	if refusal := a.Reply.GetRefusal(); refusal == nil || !strings.Contains(refusal.Detail, why) || a.extra.GetShare() != nil {
		r.Fatalf("got %v, want a refusal that says %q", a.Reply, why)
	}
}

// hold is a request and the grants that it got.
type hold struct {
	user    string
	message *wire.Message
	grants  [4]answer
}

func (h *hold) fence() uint64 { return h.message.GetRequest().Fence }

func (h *hold) receipts() (receipts []*wire.Receipt) {
	for _, g := range h.grants {
		if g.Receipt != nil {
			receipts = append(receipts, g.Receipt)
		}
	}
	return receipts
}

func (r *rig) lock(user string, action wire.Action, fence uint64, nodes ...int) *hold {
	r.Helper()
	h := &hold{user: user, message: r.message(action)}
	h.message.Kind = &wire.Message_Request{Request: &wire.Request{LeaseMs: 1000, Fence: fence}}
	r.ask(h, nodes...)
	return h
}

func (r *rig) ask(h *hold, nodes ...int) {
	r.Helper()
	for _, n := range nodes {
		if h.grants[n] = r.tell(n, h.user, h.message, nil); h.grants[n].Reply.GetGrant().GetFence() != h.fence() {
			r.Fatalf("node %d answers %v, want a grant with fence %d", n, h.grants[n].Reply, h.fence())
		}
	}
}

func (r *rig) release(h *hold, entered bool) {
	for n := range r.cores {
		r.tell(n, h.user, &wire.Message{Id: h.message.Id, Kind: &wire.Message_Release{Release: &wire.Release{Entered: entered}}}, nil)
	}
}

type draft struct {
	history.Record
	body []byte
}

func (r *rig) draft(author, sealedFor string, fence uint64, before *wire.Mark) draft {
	sealed, err := history.Seal(r.Roster, sealedFor, []byte("secret"))
	if err != nil {
		r.Fatal(err)
	}
	h := &wire.Hist{Name: name, Version: before.GetVersion() + 1, Prev: before.GetHash(), Fence: fence, Size: 6}
	h.Body, h.Capsule = sealed.Digests()
	return draft{history.Sign(r.Roster.Notary(), rostertest.Key(author), h), sealed.Body}
}

func (r *rig) store(h *hold, node int, action wire.Action, d draft) answer {
	m := r.message(action)
	m.Kind = &wire.Message_Store{Store: &wire.Store{Hold: h.message.Id, Mark: d.Mark().Under(h.fence()), Record: d.Signed}}
	return r.tell(node, h.user, m, &wire.Extra{Body: d.body, Grant: h.grants[node].Reply.GetGrant().GetSerial()})
}

// write stores a first version on the nodes, and tells nobody of its certificate.
func (r *rig) write(fence uint64, nodes ...int) draft {
	r.Helper()
	h, d := r.lock("writer", wire.Action_WRITE, fence, nodes...), r.draft("writer", name, fence, nil)
	for _, n := range nodes {
		if a := r.store(h, n, wire.Action_WRITE, d); a.Reply.GetStored() == nil || !a.synced {
			r.Fatalf("node %d answers %v (synced %v), want a synced store", n, a.Reply, a.synced)
		}
	}
	r.release(h, true)
	return d
}

func (r *rig) endorse(h *hold, node int, version *wire.Mark, shown []*wire.Receipt, record *wire.Signed) answer {
	m := r.message(wire.Action_SETTLE)
	m.Kind = &wire.Message_Endorse{Endorse: &wire.Endorse{Hold: h.message.Id, Mark: version.Under(h.fence())}}
	return r.tell(node, h.user, m, &wire.Extra{Receipts: shown, Evidence: &wire.Evidence{Record: record}, Grant: h.grants[node].Reply.GetGrant().GetSerial()})
}
