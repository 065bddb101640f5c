package audit_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/audit"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

var swarms = func() map[int]*roster.Roster {
	bySize := map[int]*roster.Roster{}
	for _, n := range []int{1, 3, 4, 5, 7} {
		bySize[n] = rostertest.New(receipt.Ed25519{}, n).Roster
	}
	return bySize
}()

// record is a node's grant of one lock, which is named after its id.
type record struct {
	id, clock uint64
}

// world is the journals of a swarm, whose wall clocks say anything at all.
type world struct {
	*roster.Roster
	journals [][]record
	// fenced makes all the locks be on one name, with their ids as fences.
	fenced bool
}

func drawWorld(t *rapid.T) *world {
	n := rapid.SampledFrom(slices.Sorted(maps.Keys(swarms))).Draw(t, "nodes")
	return &world{Roster: swarms[n], journals: make([][]record, n)}
}

func (w *world) drawQuorum(t *rapid.T) []quorum.Node {
	all := slices.Collect(w.Quorums().All().Nodes())
	return rapid.Permutation(all).Draw(t, "quorum")[:rapid.IntRange(w.Quorums().Old.Q(), len(all)).Draw(t, "size")]
}

func anyClock(t *rapid.T) uint64 { return rapid.Uint64().Draw(t, "clock") }

// inTurn has locks 1, 2, ... follow one another, and returns their ids.
func (w *world) inTurn(t *rapid.T, nodes func() []quorum.Node, clock func(id uint64) uint64) (ids []uint64) {
	for id := range rapid.Uint64Range(1, 12).Draw(t, "locks") {
		ids = append(ids, id+1)
		for _, n := range nodes() {
			w.journals[n] = append(w.journals[n], record{id + 1, clock(id + 1)})
		}
	}
	return ids
}

// lie gives f nodes any journal, with any of the real locks and some that never were.
func (w *world) lie(t *rapid.T) {
	for n := range w.Quorums().F() {
		w.journals[n] = nil
		for _, id := range rapid.SliceOfN(rapid.Uint64Range(1, 16), 0, 30).Draw(t, "lies") {
			w.journals[n] = append(w.journals[n], record{id, anyClock(t)})
		}
	}
}

// ship returns the rows of a log that the journals reach in any interleaving, and its length.
func (w *world) ship(t *rapid.T) (rows []*wire.Row, index uint64) {
	var turns []int
	for n, journal := range w.journals {
		turns = append(turns, slices.Repeat([]int{n}, len(journal))...)
	}
	shipped := make([]uint64, len(w.journals))
	for _, n := range rapid.Permutation(turns).Draw(t, "arrival") {
		r := w.journals[n][shipped[n]]
		shipped[n]++
		index++
		reply := grant(wire.Action_LOCK, r.id)
		reply.Session, reply.User, reply.Id, reply.Name = make([]byte, 16), "bob", r.id, fmt.Sprint(r.id)
		if w.fenced {
			reply.Name = "one"
		}
		head := &wire.Head{Node: uint32(n), Seq: shipped[n], Clock: r.clock, Wall: rapid.Int64Range(0, 1e7).Draw(t, "wall")}
		rows = append(rows, digest(index, head, reply)...)
	}
	return rows, index
}

func idsOf(lines []*wire.Line) (ids []uint64) {
	for _, l := range lines {
		ids = append(ids, l.Fence)
	}
	return ids
}

// printed returns the ids, up to the last real one, in the order of their lines.
func (w *world) printed(t *rapid.T, last int) []uint64 {
	rows, _ := w.ship(t)
	lines, err := round(w.Roster, "admin", &wire.Query{User: "bob"}, whole(), rows, -1)
	if err != nil {
		t.Fatal(err)
	}
	// A liar's own lines are those that no honest node has.
	return idsOf(slices.DeleteFunc(lines, func(l *wire.Line) bool { return l.Fence > uint64(last) || !w.Quorums().HasHonest(quorum.Set(l.Nodes)) }))
}

func TestOperationsInTurnArePrintedInTurn(t *testing.T) {
	for name, play := range map[string]func(*rapid.T, *world) []uint64{
		"on any quorums, whatever the counters": func(t *rapid.T, w *world) []uint64 {
			return w.inTurn(t, func() []quorum.Node { return w.drawQuorum(t) }, func(uint64) uint64 { return anyClock(t) })
		},
		"with liars, on the same nodes, whatever the counters": func(t *rapid.T, w *world) []uint64 {
			defer w.lie(t)
			nodes := w.drawQuorum(t)
			return w.inTurn(t, func() []quorum.Node { return nodes }, func(uint64) uint64 { return anyClock(t) })
		},
		"with liars, on any quorums, once gossip has moved the counters": func(t *rapid.T, w *world) []uint64 {
			defer w.lie(t)
			return w.inTurn(t, func() []quorum.Node { return w.drawQuorum(t) }, func(id uint64) uint64 {
				return 10*id + rapid.Uint64Range(0, 9).Draw(t, "drift")
			})
		},
		"with liars, on any quorums, for the holders of one name": func(t *rapid.T, w *world) []uint64 {
			defer w.lie(t)
			w.fenced = true
			return w.inTurn(t, func() []quorum.Node { return w.drawQuorum(t) }, func(uint64) uint64 { return anyClock(t) })
		},
	} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			w := drawWorld(t)
			want := play(t, w)
			if got := w.printed(t, len(want)); !slices.Equal(got, want) {
				t.Fatalf("got %v, want %v, from %v", got, want, w.journals)
			}
		}))
	}
}

// The locks of one wave overlap, and reach the nodes in any order or hardly at all.
func TestWavesOfOverlappingOperationsKeepApart(t *testing.T) {
	const wave = 4
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t)
		var want []uint64
		for first := uint64(wave); first <= 3*wave; first += wave {
			arrived := make([][]record, len(w.journals))
			for id := first; id < first+wave; id++ {
				want = append(want, id)
				nodes := w.drawQuorum(t)
				for _, n := range nodes[:rapid.SampledFrom([]int{len(nodes), len(nodes), 1}).Draw(t, "reach")] {
					arrived[n] = append(arrived[n], record{id, first + rapid.Uint64Range(0, wave-1).Draw(t, "drift")})
				}
			}
			for n := range arrived {
				w.journals[n] = append(w.journals[n], rapid.Permutation(arrived[n]).Draw(t, "order")...)
			}
		}
		rows, _ := w.ship(t)
		lines, err := round(w.Roster, "admin", &wire.Query{User: "bob"}, whole(), rows, -1)
		if got := idsOf(lines); err != nil || !slices.Equal(slices.Sorted(slices.Values(got)), want) {
			t.Fatalf("got %v, %v; want each of %v once", got, err, want)
		}
		ended := idsOf(slices.DeleteFunc(lines, func(l *wire.Line) bool { return l.Outcome != audit.OK }))
		if !slices.IsSortedFunc(ended, func(a, b uint64) int { return int(a/wave) - int(b/wave) }) {
			t.Fatalf("got %v, from %v", ended, w.journals)
		}
	})
}

// follow reads a log in rounds of any length, and is cut off anywhere.
func (w *world) follow(t *rapid.T, rows []*wire.Row, end uint64, horizon func(index uint64) uint64) (lines []*wire.Line) {
	for at := new(wire.Bookmark); at.Previous.GetIndex() < end; {
		if at.Current == nil {
			index := rapid.Uint64Range(max(at.Previous.GetIndex()+1, at.Previous.GetHorizon()), end).Draw(t, "round")
			at.Current = &wire.Round{Index: index, Horizon: horizon(index)}
		}
		more, err := round(w.Roster, "admin", &wire.Query{User: "bob"}, at, rows, rapid.IntRange(0, 4).Draw(t, "cut"))
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, more...)
	}
	return lines
}

func TestAFollowerGetsEachLineOnce(t *testing.T) {
	t.Run("however late the journals", rapid.MakeCheck(func(t *rapid.T) {
		w := drawWorld(t)
		want := w.inTurn(t, func() []quorum.Node { return w.drawQuorum(t) }, func(uint64) uint64 { return anyClock(t) })
		rows, end := w.ship(t)
		lines := w.follow(t, rows, end, func(index uint64) uint64 { return rapid.Uint64Range(index, end).Draw(t, "horizon") })
		seen := map[string]bool{}
		for _, l := range lines {
			says := fmt.Sprint(l.Fence, l.Outcome, l.Nodes)
			if seen[says] || seen[fmt.Sprint(l.Fence, audit.OK)] {
				t.Fatalf("%v is no news in %v", l, lines)
			}
			seen[says], seen[fmt.Sprint(l.Fence, l.Outcome)] = true, true
		}
		got := idsOf(slices.DeleteFunc(lines, func(l *wire.Line) bool { return l.Outcome != audit.OK }))
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}))
	t.Run("and in order, if they are within the horizon", rapid.MakeCheck(func(t *rapid.T) {
		w := drawWorld(t)
		want := w.inTurn(t, func() []quorum.Node { return w.drawQuorum(t) }, func(uint64) uint64 { return anyClock(t) })
		rows, end := w.ship(t)
		if got := idsOf(w.follow(t, rows, end, func(uint64) uint64 { return end })); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}))
}

func TestAChangeOfTheRosterComesAtItsEpoch(t *testing.T) {
	last := uint64(swarm.Epoch())
	var rows []*wire.Row
	for i, c := range []struct {
		id, epoch uint64
		nodes     []uint32
	}{{9, math.MaxUint64, []uint32{3}}, {1, last - 1, []uint32{0, 1, 2}}, {2, last, []uint32{0, 1, 2}}} {
		for _, n := range c.nodes {
			reply := on(grant(wire.Action_LOCK, c.id), 0, 1)[0].reply
			reply.Id = c.id
			rows = append(rows, digest(uint64(len(rows)+1), &wire.Head{Node: n, Seq: uint64(i + 1), Clock: uint64(i), Epoch: c.epoch}, reply)...)
		}
	}
	lines, err := round(swarm, "admin", &wire.Query{Scope: "prod/"}, whole(), rows, -1)
	if want := []uint64{9, 1, 0, 2}; err != nil || !slices.Equal(idsOf(lines), want) || lines[2].Op != "grant" {
		t.Errorf("got %v, %v; want the grant between locks 1 and 2, despite a liar's epoch", lines, err)
	}
}

func TestAnIDThatIsUsedAgainAndAgainHidesNothing(t *testing.T) {
	const uses = 200
	var entries []entry
	for i := range int64(uses) {
		entries = append(entries, on(share(1), 100*(i+1), 2)...)
	}
	if got, err := search("admin", &wire.Query{}, entries); err != nil || len(got) != uses {
		t.Errorf("got %d lines, %v; want %d", len(got), err, uses)
	}
}

func TestALiarsEarlyGrantHidesNoDenialFromAFollower(t *testing.T) {
	var rows []*wire.Row
	for i, e := range slices.Concat(on(grant(wire.Action_READ, 7), 1, 4), on(denial(), 1, 1, 2, 3)) {
		rows = append(rows, digest(uint64(i+1), &wire.Head{Node: e.node, Seq: 1}, e.reply)...)
	}
	at := whole()
	at.Previous = &wire.Round{Index: 1, Horizon: 1}
	if lines, err := round(swarm, "admin", &wire.Query{User: "bob"}, at, rows, -1); err != nil || len(lines) != 1 || lines[0].Outcome != audit.Denied {
		t.Errorf("got %v, %v; want the denial", lines, err)
	}
}

// FuzzBookmark shows that a client's bookmark is refused, or yields no line twice.
func FuzzBookmark(f *testing.F) {
	f.Add(wire.Encode(whole()))
	f.Add(wire.Encode(&wire.Bookmark{Previous: &wire.Round{Horizon: 3, Passed: []uint64{1 << 40}}, Current: &wire.Round{Index: 3, Horizon: 3}}))
	var rows []*wire.Row
	for i, e := range on(share(1), 1, 1, 2, 3) {
		rows = append(rows, digest(uint64(i+1), &wire.Head{Node: e.node, Seq: 1}, e.reply)...)
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		at := new(wire.Bookmark)
		if at.UnmarshalVT(encoded) != nil {
			return
		}
		if lines, _ := round(swarm, "admin", &wire.Query{User: "bob"}, at, rows, -1); len(lines) > 1 {
			t.Errorf("one read gives %v", lines)
		}
	})
}
