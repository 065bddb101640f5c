package event_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/event"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

const topic = "t"

type world struct {
	*rostertest.Swarm
	alice receipt.Key
	last  map[byte]*event.Parcel
}

func newWorld() *world {
	w := &world{Swarm: rostertest.New(receipt.Ed25519{}, 4), last: map[byte]*event.Parcel{}}
	w.alice = w.AddUser("alice", roster.Publish, topic)
	return w
}

// parcel returns the next two events of a stream.
func (w *world) parcel(stream byte, time int64) *event.Parcel {
	bill := &wire.Waybill{Topic: topic, Stream: bytes.Repeat([]byte{stream}, event.StreamSize), First: 1, Time: time}
	if before := w.last[stream]; before != nil {
		bill.First, bill.After = before.Last()+1, before.Time
	}
	w.last[stream] = event.Pack(w.Roster.Notary(), w.alice, bill, &wire.Payload{Events: []*wire.Event{{}, {}}})
	return w.last[stream]
}

func (w *world) merge() *event.Merge {
	return event.NewMerge(topic, event.NewCursor(w.Roster.Swarm(), topic))
}

func listing(closed int64, parcels ...*event.Parcel) *wire.EventFrame {
	frame := &wire.EventFrame{Closed: closed}
	for _, p := range parcels {
		frame.Parcels = append(frame.Parcels, p.Wire())
	}
	return frame
}

// A liar leaves parcels out, repeats them, lists some that were never published and claims that
// all time is closed. One honest node lacks some. The subscriber restarts from its cursor.
func TestEveryPublishedParcelComesOnceAndInOrder(t *testing.T) {
	const liar, second, count = 3, 1e6, 30
	for seed := range uint64(40) {
		w, rng := newWorld(), rand.New(rand.NewPCG(seed, 0))
		var published, got []event.Place
		var held [4][]*event.Parcel
		for i := range int64(count) {
			p, without := w.parcel(byte(rng.IntN(3)), (i+1)*second), rng.IntN(6)
			published = append(published, p.Place)
			for n := range held {
				if n != without {
					held[n] = append(held[n], p)
				}
			}
			if rng.IntN(5) == 0 {
				held[liar] = append(held[liar], w.parcel(byte(100+i), (i+1)*second+1))
			}
		}
		cursor := event.NewCursor(w.Roster.Swarm(), topic)
		m, at := event.NewMerge(topic, cursor), [4]int{}
		for step := 0; step < 5000 && len(got) < count; step++ {
			switch n := rng.IntN(4); {
			case n == liar:
				check(t, m.Hear(w.Roster, liar, listing(1<<60, held[liar][rng.IntN(len(held[liar]))])))
			case at[n] < len(held[n]):
				p := held[n][at[n]]
				at[n]++
				check(t, m.Hear(w.Roster, quorum.Node(n), listing(p.Time, p)))
			case at == [4]int{len(held[0]), len(held[1]), len(held[2])}:
				check(t, m.Hear(w.Roster, quorum.Node(n), listing((count+1)*second)))
				m.Tick()
			}
			for _, s := range m.Take(w.Roster.Quorums()) {
				if s.Next != s.First {
					t.Fatalf("seed %d: event %d was due, and %d came", seed, s.Next, s.First)
				}
				got = append(got, s.Place)
				cursor.Pass(s.Source(), s.Last(), s.Time)
			}
			if cursor.Raise(m.Floor()); rng.IntN(150) == 0 {
				check(t, cursor.Load(cursor.Bytes()))
				m, at = event.NewMerge(topic, cursor), [4]int{}
			}
		}
		if !slices.Equal(got, published) {
			t.Fatalf("seed %d: %d parcels came, and not the %d that were published, in order", seed, len(got), count)
		}
	}
}

func TestWhatIsLostIsTold(t *testing.T) {
	w := newWorld()
	hear := func(m *event.Merge, frame *wire.EventFrame, nodes ...quorum.Node) []event.Step {
		for _, n := range nodes {
			check(t, m.Hear(w.Roster, n, frame))
		}
		return m.Take(w.Roster.Quorums())
	}
	m := w.merge()
	if steps := hear(m, &wire.EventFrame{Forgotten: 50}, 0); len(steps) > 0 {
		t.Errorf("one node's word makes a gap: %v", steps)
	}
	if steps := hear(m, &wire.EventFrame{Forgotten: 50}, 1); len(steps) != 1 || steps[0].Forgotten != 50 {
		t.Errorf("two nodes have forgotten events, and the steps are %v", steps)
	}

	w.parcel(1, 100)
	steps := hear(m, listing(0, w.parcel(1, 200)), 0, 1, 2)
	waited := 0
	for ; len(steps) == 0 && waited < 1000; waited++ {
		m.Tick()
		steps = m.Take(w.Roster.Quorums())
	}
	if waited == 0 || len(steps) != 1 || steps[0].Next != 1 || steps[0].First != 3 {
		t.Errorf("after %d ticks, a missing parcel gives %v", waited, steps)
	}

	forged := w.parcel(2, 300)
	forged.Signed.Signature[0] ^= 1
	if m.Hear(w.Roster, 0, listing(0, forged)) == nil {
		t.Error("a forged waybill is taken")
	}
}

func TestACursorDropsIdleStreams(t *testing.T) {
	cursor := event.NewCursor(receipt.Hash{}, topic)
	for i := range int64(10_000) {
		cursor.Pass(event.Stream{byte(i), byte(i >> 8)}, 1, i*1e6)
		cursor.Raise(event.Closed(i * 1e6))
	}
	if size := len(cursor.Bytes()); size > 5000 {
		t.Errorf("the cursor has grown to %d bytes", size)
	}
	if event.NewCursor(receipt.Hash{}, "other").Load(cursor.Bytes()) == nil {
		t.Error("a cursor is taken for another topic")
	}
}

func FuzzDecoders(f *testing.F) {
	w := newWorld()
	w.Change(&wire.Change{Kind: &wire.Change_AddTopic{AddTopic: &wire.Topic{Name: topic, RetainUs: 1e9, RetainBytes: 1e9}}})
	seed := w.parcel(1, 1)
	f.Add(seed.Signed.Body, seed.Content)
	f.Add(event.NewCursor(w.Roster.Swarm(), topic).Bytes(), []byte{})
	f.Fuzz(func(t *testing.T, waybill, content []byte) {
		if cursor := event.NewCursor(w.Roster.Swarm(), topic); cursor.Load(waybill) == nil {
			check(t, cursor.Load(cursor.Bytes()))
		}
		if p, err := event.Parse(&wire.Signed{Body: waybill}); err == nil {
			p.Content = content
			if _, err := event.Admit(w.Roster, p, 1, nil); err == nil {
				t.Error("a parcel without a true capsule is admitted")
			}
		}
	})
}
