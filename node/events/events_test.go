package events

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pubsub "github.com/libp2p/go-libp2p-pubsub"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/events/remote"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/event"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

const topic, retention = "t", time.Hour

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// network is four services that neither sweep nor repair unless they are told to.
type network struct {
	*rostertest.Swarm
	t        *testing.T
	hosts    []*swarm.Host
	services []*Service
	records  [4]atomic.Int64
	wiped    [4]atomic.Bool
	slow     [4]atomic.Int64 // how many frames a node has held back, plus one; zero if it is prompt
	stream   []byte
}

func newNetwork(t *testing.T) *network {
	w := &network{Swarm: rostertest.New(receipt.Ed25519{}, 4), t: t, stream: make([]byte, event.StreamSize)}
	var first wire.Change
	check(t, first.UnmarshalVT(w.Roster.Since(0)[0].Change))
	for n, m := range first.GetGenesis().Members {
		host, err := swarm.Listen(w.Nodes[n], []string{"/ip4/127.0.0.1/tcp/0"})
		check(t, err)
		w.hosts, m.Address = append(w.hosts, host), host.Listening()[0]
	}
	var err error
	w.Roster, err = roster.Found(receipt.Ed25519{}, roster.SignGenesis(receipt.Ed25519{}, w.Admin, first.GetGenesis(), 0))
	check(t, err)
	w.AddUser("alice", roster.Publish|roster.Subscribe, topic)
	w.AddUser("carol", 0, "")
	w.Change(&wire.Change{Kind: &wire.Change_AddTopic{AddTopic: &wire.Topic{Name: topic, Policy: "order access_control", RetainUs: retention.Microseconds(), RetainBytes: 1 << 30}}})
	for n, host := range w.hosts {
		dir, log := t.TempDir(), slog.New(slog.DiscardHandler)
		disk, err := store.Open(filepath.Join(dir, "store"), log)
		check(t, err)
		k, err := keeper.Found(disk, w.Roster)
		check(t, err)
		s := New(Config{Self: quorum.Node(n), Dir: filepath.Join(dir, "events"), Store: disk, Keeper: k, Dialer: host.Dialer, Log: log,
			Record: func(_ context.Context, replies []*wire.Reply) error {
				w.records[n].Add(int64(len(replies)))
				return nil
			},
			Problem: func() string {
				if w.wiped[n].Load() {
					return "it lost its data"
				}
				return ""
			},
			Tamper: func(*wire.EventFrame) {
				if w.slow[n].Load() > 0 {
					w.slow[n].Add(1)
					time.Sleep(remote.Beat)
				}
			}})
		host.Serve(swarm.EventsProtocol, s.Serve)
		var committer sync.WaitGroup
		committer.Go(s.commitOften)
		t.Cleanup(func() {
			s.stop()
			committer.Wait()
			check(t, errors.Join(host.Close(), disk.Close()))
		})
		w.services = append(w.services, s)
	}
	return w
}

// parcel returns one of that age, with one event.
func (w *network) parcel(user string, age time.Duration, to []byte) *event.Parcel {
	capsule, err := w.Roster.Key().Encapsulate(rand.Reader, history.Label(w.Roster, wire.Label_TOPIC, topic, to), make([]byte, threshold.SecretSize))
	check(w.t, err)
	bill := &wire.Waybill{Topic: topic, Stream: w.stream, First: 1, Time: clock.Now().Wall - age.Microseconds(), Epoch: uint64(w.Roster.Epoch()), To: to}
	return event.Pack(w.Roster.Notary(), rostertest.Key(user), bill, &wire.Payload{Capsule: capsule.Bytes(), Events: []*wire.Event{{Body: []byte("body")}}})
}

func (w *network) shelf(n int) *shelf {
	sh, err := w.services[n].shelf(topic)
	check(w.t, err)
	return sh
}

func (w *network) put(p *event.Parcel, nodes ...int) *event.Parcel {
	for _, n := range nodes {
		check(w.t, w.shelf(n).add([]*arrival{{Parcel: p}}))
	}
	return p
}

func (w *network) holds(n int, p *event.Parcel) bool {
	stock, err := w.shelf(n).stock(p.Place)
	check(w.t, err)
	payload, err := w.shelf(n).read(stock)
	check(w.t, err)
	return string(payload) == string(p.Content)
}

func (w *network) as(user string) *remote.Topic {
	connection := home.NewKey()
	dialer, err := swarm.NewDialer(connection)
	check(w.t, err)
	w.t.Cleanup(func() { check(w.t, dialer.Close()) })
	hello := journal.NewSender(w.Roster.Notary(), rostertest.Key(user), connection.Public()).Hello(0)
	return &remote.Topic{Name: topic, Dialer: dialer, Roster: func() *roster.Roster { return w.Roster }, Hello: hello}
}

func (w *network) publish(n quorum.Node, p *event.Parcel, spread bool) (*wire.EventFrame, error) {
	c, err := w.as("alice").Open(w.t.Context(), n, &wire.EventRequest{Kind: &wire.EventRequest_Publish{Publish: w.stream}})
	check(w.t, err)
	defer c.Close()
	check(w.t, c.Send(&wire.Consignment{Parcel: p.Wire(), Spread: spread}))
	for {
		if frame, err := c.Frame(); err != nil || len(frame.Retained) > 0 {
			return frame, err
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestGossipCarriesAParcelToEveryNode(t *testing.T) {
	w := newNetwork(t)
	for n, host := range w.hosts {
		router, err := pubsub.NewGossipSub(t.Context(), host.Libp2p, pubsub.WithFloodPublish(true))
		check(t, err)
		check(t, w.services[n].Join(router))
		for _, m := range w.Roster.Members()[:n] {
			_, err := host.Connect(t.Context(), m)
			check(t, err)
		}
	}
	eventually(t, "the routers have met", func() bool { return len(w.services[0].gossip.Load().ListPeers()) == 3 })
	p := w.parcel("alice", 0, nil)
	for range 2 {
		_, err := w.publish(0, p, true)
		check(t, err)
	}
	for n := range w.services {
		eventually(t, "each node has it", func() bool { return w.holds(n, p) })
		if count := w.records[n].Load(); count != 1 {
			t.Errorf("node %d recorded it %d times", n, count)
		}
	}
}

func TestANodeRefusesWhatWasNotProperlyPublished(t *testing.T) {
	w := newNetwork(t)
	altered, carol := w.parcel("alice", 0, nil), rostertest.Key("carol").Public()
	altered.Content[len(altered.Content)-1] ^= 1
	for what, p := range map[string]*event.Parcel{
		"that was altered":          altered,
		"from the past":             w.parcel("alice", 2*event.Skew, nil),
		"from the future":           w.parcel("alice", -2*event.Skew, nil),
		"without a ticket":          w.parcel("carol", 0, nil),
		"from a stranger":           w.parcel("mallory", 0, nil),
		"for a user with no ticket": w.parcel("alice", 0, carol[:]),
	} {
		_, err := w.publish(0, p, false)
		if refusal, ok := errors.AsType[remote.Refusal](err); !ok || !refusal.Lasting || w.holds(0, p) {
			t.Errorf("a parcel %s gives %v", what, err)
		}
	}

	p := w.put(w.parcel("alice", 0, carol[:]), 0)
	for _, request := range []*wire.EventRequest{
		{Kind: &wire.EventRequest_List{}},
		{Kind: &wire.EventRequest_Fetch{Fetch: &wire.Places{Places: [][]byte{[]byte(p.Place)}}}},
	} {
		if a := <-w.as("alice").Ask(t.Context(), 1, request); a.Err != nil || len(a.Frame.Parcels) > 0 {
			t.Errorf("what is for another user is answered with %v", a)
		}
		posing := w.as("alice")
		posing.Hello = nil
		if a := <-posing.Ask(t.Context(), 1, request); a.Err == nil {
			t.Errorf("a stranger who asks as a member is answered with %v", a)
		}
	}
}

func TestCatchingUp(t *testing.T) {
	w := newNetwork(t)
	const age, newcomer = 10 * time.Minute, 3
	var published []*event.Parcel
	for i := range event.Page + 10 {
		published = append(published, w.put(w.parcel("alice", age, nil), i%3, (i+1)%3))
	}
	// With node 2 away, node 0 alone shows these. They may have been on a quorum.
	entitled, unentitled := w.put(w.parcel("alice", age, nil), 0), w.put(w.parcel("carol", age, nil), 0)
	vouched := w.put(w.parcel("carol", age, nil), 0, 1)
	forgotten := w.put(w.parcel("alice", 2*retention, nil), 0, 1, 2)
	for n := range newcomer {
		check(t, w.shelf(n).sweep(clock.Now().Wall))
	}
	w.hosts[2].Libp2p.RemoveStreamHandler(swarm.EventsProtocol)
	check(t, w.services[newcomer].CatchUp(t.Context(), w.Roster.Quorums()))
	for i, p := range append(published, entitled, vouched) {
		if !w.holds(newcomer, p) {
			t.Fatalf("parcel %d was not copied", i)
		}
	}
	if w.holds(newcomer, unentitled) || w.records[newcomer].Load() == 0 {
		t.Error("one node's word brought in a parcel without a ticket, or off the record")
	}
	if got := w.shelf(newcomer).notes.Load().Forgotten; got != forgotten.Time {
		t.Errorf("the newcomer would tell of a gap up to %d, want %d", got, forgotten.Time)
	}

	w.hosts[1].Libp2p.RemoveStreamHandler(swarm.EventsProtocol)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if w.services[newcomer].CatchUp(ctx, w.Roster.Quorums()) == nil {
		t.Error("a node caught up without a quorum")
	}
}

func TestANodeThatLostItsDiskSpeaksForNothing(t *testing.T) {
	w := newNetwork(t)
	const wiped = 0
	w.wiped[wiped].Store(true)
	if a := <-w.as("alice").Ask(t.Context(), quorum.Only(wiped), &wire.EventRequest{Kind: &wire.EventRequest_List{}}); a.Err == nil {
		t.Errorf("it answers a subscriber with %v", a.Frame)
	}
	// The rest of this parcel's quorum were the wiped node and one that now denies it.
	p := w.put(w.parcel("alice", 10*time.Minute, nil), 1)
	check(t, w.services[wiped].CatchUp(t.Context(), w.Roster.Quorums()))
	if !w.holds(wiped, p) {
		t.Error("it took its own loss as proof that a parcel was never published")
	}
}

func TestASlowNodeIsNotAskedAgain(t *testing.T) {
	w := newNetwork(t)
	const slow = 0
	p, fetcher := w.put(w.parcel("alice", 0, nil), 0, 1, 2, 3), remote.Fetcher{Topic: w.as("alice")}
	w.slow[slow].Store(1)
	for _, witnesses := range []quorum.Set{quorum.Only(slow), 0b1111, 0b1111, 0b1111} {
		l := &event.Listed{Parcel: &event.Parcel{Waybill: p.Waybill, Place: p.Place}, Witnesses: witnesses}
		if check(t, fetcher.Fetch(t.Context(), w.Roster.Quorums(), []*event.Listed{l})); l.Content == nil {
			t.Fatal("the parcel was not fetched")
		}
	}
	if asked := w.slow[slow].Load() - 1; asked != 1 {
		t.Errorf("the slow node was asked %d times", asked)
	}
}

func TestExpiredEventsLeaveTheDisk(t *testing.T) {
	w := newNetwork(t)
	old, young := w.put(w.parcel("alice", retention/2, nil), 0), w.put(w.parcel("alice", 0, nil), 0)
	sh, now := w.shelf(0), clock.Now().Wall
	check(t, sh.sweep(now+retention.Microseconds()*3/4))
	if w.holds(0, old) || !w.holds(0, young) || sh.notes.Load().Forgotten != old.Time {
		t.Errorf("after the older parcel's time, the notes are %v", sh.notes.Load())
	}
	check(t, sh.sweep(now+2*retention.Microseconds()))
	files, err := os.ReadDir(w.services[0].Dir)
	check(t, err)
	entries, _, err := sh.page("")
	check(t, err)
	if notes := sh.notes.Load(); len(files)+len(entries) > 0 || notes.Bytes > 0 || notes.Forgotten != young.Time {
		t.Errorf("there remain %d files and %d entries, with the notes %v", len(files), len(entries), notes)
	}
	if p := w.put(w.parcel("alice", -time.Second, nil), 0); !w.holds(0, p) {
		t.Error("the shelf takes nothing after it was emptied")
	}
}
