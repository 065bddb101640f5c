package lock

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/vclock"
	"github.com/quorate/quorate/protocols/wire"
)

// watcher checks a table from what it announces alone.
type watcher struct {
	rapid.TB
	live    map[ID]*wire.Reply
	numbers uint64
	floors  map[string]uint64 // the highest fence that may have entered
	unused  bool              // the grant that ends next was not entered on
}

func (*watcher) Admit(*Party) bool           { return true }
func (*watcher) Wait(*Party, *wire.Wait)     {}
func (*watcher) Cancel(*Party, *wire.Cancel) {}

func (w *watcher) Grant(p *Party, g *wire.Grant, _ bool) {
	for id, other := range w.live {
		if id != p.ID && other.Name == p.Name && (g.Group == "" || g.Group != other.GetGrant().Group) {
			w.Fatalf("%v is granted beside %v", g, other)
		}
	}
	if g.Fence != 0 && g.Fence <= w.floors[p.Name] {
		w.Fatalf("fence %d follows fence %d", g.Fence, w.floors[p.Name])
	}
	if !g.Renewal {
		if w.numbers++; g.WriteNumber+g.ReadNumber != w.numbers {
			w.Fatalf("grant %d has the numbers %d and %d", w.numbers, g.WriteNumber, g.ReadNumber)
		}
	}
	w.live[p.ID] = &wire.Reply{Name: p.Name, Kind: &wire.Reply_Grant{Grant: g}}
}

func (w *watcher) Ended(p *Party, g *wire.Grant) {
	if !w.unused {
		w.floors[p.Name] = max(w.floors[p.Name], g.Fence)
	}
	delete(w.live, p.ID)
}

func newWatched(t rapid.TB) (*Table, *watcher) {
	w := &watcher{TB: t, live: map[ID]*wire.Reply{}, floors: map[string]uint64{}}
	return NewTable(w), w
}

func TestTable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		table, w := newWatched(t)
		now := vclock.Instant{Mono: time.Hour, Wall: 1e15}
		table.Advance(now)
		anyID := rapid.Custom(func(t *rapid.T) ID {
			return ID{journal.Session{rapid.ByteMax(2).Draw(t, "session")}, rapid.Uint64Max(2).Draw(t, "id")}
		})
		t.Repeat(map[string]func(*rapid.T){
			"request": func(t *rapid.T) {
				id := anyID.Draw(t, "request")
				groups := [][]string{nil, {"a"}, {"b", "a"}}[id.Session[0]]
				r := &wire.Request{Groups: groups, LeaseMs: 1000, Fence: rapid.Uint64Max(20).Draw(t, "fence")}
				if err := table.Request(Party{ID: id, Name: fmt.Sprint(id.Request % 2)}, r, nil); err != nil {
					t.Fatal(err)
				}
			},
			"yield": func(t *rapid.T) {
				id := anyID.Draw(t, "request")
				w.unused = true
				table.Yield(id, w.live[id].GetGrant().GetSerial())
				w.unused = false
			},
			"release": func(t *rapid.T) { table.Release(anyID.Draw(t, "request"), true) },
			"leave":   func(t *rapid.T) { table.Leave(anyID.Draw(t, "request").Session) },
			"wait": func(t *rapid.T) {
				now.Mono += time.Duration(rapid.IntRange(1, 900).Draw(t, "ms")) * time.Millisecond
				var kept []ID
				for id, r := range w.live {
					if time.Duration(r.GetGrant().ExpiresMs-1)*time.Millisecond > now.Mono {
						kept = append(kept, id)
					}
				}
				if table.Advance(now); slices.ContainsFunc(kept, func(id ID) bool { return w.live[id] == nil }) {
					t.Fatal("a grant ended before its lease")
				}
			},
			"": func(t *rapid.T) {
				for name, q := range table.queues {
					if len(q.holders) == 0 {
						t.Fatalf("%s is kept, with %d waiters and no holder", name, len(q.waiters))
					}
				}
			},
		})
	})
}

func TestIdleNamesLeaveNothingBehind(t *testing.T) {
	table, w := newWatched(t)
	table.Advance(vclock.Instant{Mono: time.Hour, Wall: 1e15})
	for i := range uint64(20000) {
		p := Party{Request: i, Name: fmt.Sprint("name", i), User: fmt.Sprint("user", i)}
		if err := table.Request(p, &wire.Request{LeaseMs: 1000, Fence: table.Clock() + 1}, nil); err != nil || w.live[p.ID].GetGrant().GetFence() == 0 {
			t.Fatalf("name %d: %v, %v", i, w.live[p.ID], err)
		}
		table.Release(p.ID, true)
	}
	if left := len(table.entries) + len(table.queues) + len(table.open); left != 0 {
		t.Errorf("%d entries, queues and users are left", left)
	}
}

func TestOpenRequestsAreLimited(t *testing.T) {
	table, _ := newWatched(t)
	request := func(user string, id uint64) error {
		return table.Request(Party{Request: id, Name: "x", User: user}, &wire.Request{LeaseMs: 1000}, nil)
	}
	for id := range uint64(maxOpen) {
		if err := request("alice", id); err != nil {
			t.Fatal(id, err)
		}
	}
	if over, renewal, other := request("alice", maxOpen), request("alice", 0), request("bob", maxOpen); over == nil || renewal != nil || other != nil {
		t.Errorf("one over: %v; a renewal: %v; another user: %v", over, renewal, other)
	}
}
