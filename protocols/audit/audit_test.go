package audit_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

var swarm = func() *roster.Roster {
	s := rostertest.New(receipt.Ed25519{}, 4)
	s.AddUser("partial", roster.Audit, "prod/")
	return s.Roster
}()

// entry is one reply in one node's journal.
type entry struct {
	node    uint32
	seconds int64
	reply   *wire.Reply
}

func on(reply *wire.Reply, seconds int64, nodes ...uint32) (entries []entry) {
	reply.Session, reply.User, reply.Id = make([]byte, 16), "bob", 1
	if reply.Name == "" {
		reply.Name = "prod/x"
	}
	for _, n := range nodes {
		entries = append(entries, entry{n - 1, seconds, reply})
	}
	return entries
}

func share(version uint64) *wire.Reply {
	return &wire.Reply{Action: wire.Action_READ, Share: &wire.Share{Version: version}, Kind: &wire.Reply_Served{}}
}

func grant(action wire.Action, fence uint64) *wire.Reply {
	return &wire.Reply{Action: action, Kind: &wire.Reply_Grant{Grant: &wire.Grant{Fence: fence}}}
}

func stored() *wire.Reply {
	return &wire.Reply{Action: wire.Action_WRITE, Kind: &wire.Reply_Stored{Stored: &wire.Mark{Version: 2, Fence: 7}}}
}

func denial() *wire.Reply {
	return &wire.Reply{Action: wire.Action_READ, Kind: &wire.Reply_Refusal{Refusal: &wire.Refusal{Cause: wire.Refusal_DENIED, Right: uint32(roster.Read)}}}
}

func search(reader string, query *wire.Query, entries []entry) (lines []string, err error) {
	query.User = "bob"
	var rows []*wire.Row
	for copies := range 2 { // a batch may be shipped twice
		for i, e := range entries {
			head := &wire.Head{Node: e.node, Seq: uint64(i + 1), Wall: e.seconds * 1e6}
			rows = append(rows, digest(uint64(copies*len(entries)+i+1), head, e.reply)...)
		}
	}
	found, err := round(swarm, reader, query, whole(), rows, -1)
	if err != nil {
		return nil, err
	}
	for _, l := range found {
		text := fmt.Sprintf("%s %s v%d%v %s %s %s", l.Op, l.Name, l.Version, l.OtherVersions, l.Outcome, strings.Join(swarm.NodeNames(quorum.Set(l.Nodes)), ","), l.Detail)
		lines = append(lines, strings.TrimSpace(strings.Replace(text, "[]", "", 1)))
	}
	return lines, nil
}

func TestLines(t *testing.T) {
	disguised, renewal, padded := share(1), grant(wire.Action_LOCK, 7), share(1)
	renewal.GetGrant().Renewal, padded.Name = true, strings.Repeat("x", 1<<20)
	regrouped := grant(wire.Action_LOCK, 7)
	regrouped.GetGrant().Group = "readers"
	disguised.Action = wire.Action_LOCK
	for _, c := range []struct {
		name    string
		entries [][]entry
		want    string
	}{
		{"a read", [][]entry{on(share(1), 1, 1, 2, 3)}, "read prod/x v1 ok n1,n2,n3"},
		{"a single share", [][]entry{on(share(1), 1, 2)}, "read prod/x v1 incomplete n2"},
		{"a share under another action", [][]entry{on(disguised, 1, 2)}, "read prod/x v1 incomplete n2"},
		{"a laggard's share", [][]entry{on(share(2), 1, 1, 2), on(share(1), 1, 3), on(share(0), 1, 3)}, "read prod/x v2[1] ok n1,n2,n3"},
		{"a padded reply", [][]entry{on(share(1), 1, 1, 2, 3), on(padded, 1, 4)}, "read prod/x v1 ok n1,n2,n3"},
		{"a denial", [][]entry{on(denial(), 1, 1, 2, 3)}, "read prod/x v0 denied n1,n2,n3 lacks the read right"},
		{"a share despite a denial", [][]entry{on(denial(), 1, 1, 2), on(share(1), 1, 4)}, "read prod/x v1 denied n1,n2,n4 lacks the read right; carried out all the same by n4"},
		{"one node's denial hides nothing", [][]entry{on(denial(), 1, 1), on(share(1), 1, 2, 3, 4)}, "read prod/x v1 ok n2,n3,n4"},
		{"a write", [][]entry{on(grant(wire.Action_WRITE, 7), 1, 1, 2, 3, 4), on(stored(), 1, 1, 2, 3)}, "write prod/x v2 ok n1,n2,n3"},
		{"a conflict", [][]entry{on(grant(wire.Action_WRITE, 7), 1, 1, 2, 3)}, "write prod/x v0 unchanged n1,n2,n3"},
		{"a liar's detail", [][]entry{on(grant(wire.Action_LOCK, 7), 1, 1, 2, 3), on(regrouped, 1, 4)}, "lock prod/x v0 ok n1,n2,n3,n4"},
		{"a renewed lock", [][]entry{on(grant(wire.Action_LOCK, 7), 1, 1, 2, 3), on(renewal, 500, 1, 2, 3)}, "lock prod/x v0 ok n1,n2,n3"},
	} {
		t.Run(c.name, rapid.MakeCheck(func(t *rapid.T) {
			// Journals arrive in any order.
			entries := rapid.Permutation(slices.Concat(c.entries...)).Draw(t, "order")
			if got, err := search("admin", &wire.Query{}, entries); err != nil || !slices.Equal(got, []string{c.want}) {
				t.Fatalf("got %q, %v; want %q", got, err, c.want)
			}
		}))
	}
}

func TestALaterOperationCannotHideBehindAnEarlierOne(t *testing.T) {
	next := stored()
	next.GetStored().Version++
	for want, c := range map[string]struct {
		first, second *wire.Reply
		seconds       int64
	}{
		"read prod/x v1 ok n1,n2,n3":  {share(1), share(1), 3600},
		"lock prod/x v0 ok n1,n2,n3":  {grant(wire.Action_LOCK, 7), grant(wire.Action_LOCK, 8), 3600},
		"write prod/x v3 ok n1,n2,n3": {stored(), next, 2},
	} {
		var entries []entry
		for node := range uint32(3) {
			entries = slices.Concat(entries, on(c.first, 1, node+1), on(c.second, c.seconds, node+1))
		}
		if got, err := search("admin", &wire.Query{Since: 2e6}, entries); err != nil || !slices.Equal(got, []string{want}) {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestAnAuditTicketBoundsWhatIsSeen(t *testing.T) {
	elsewhere := share(1)
	elsewhere.Name = "hr/x"
	entries := slices.Concat(on(share(1), 1, 1), on(elsewhere, 2, 1))
	if got, err := search("partial", &wire.Query{}, entries); err != nil || !slices.Equal(got, []string{"read prod/x v1 incomplete n1"}) {
		t.Errorf("got %q, %v", got, err)
	}
	for reader, scope := range map[string]string{"partial": "hr/", "stranger": ""} {
		if _, err := search(reader, &wire.Query{Scope: scope}, entries); !errors.Is(err, fault.ErrDenied) {
			t.Errorf("%s on %q gets %v, want a denial", reader, scope, err)
		}
	}
}

// FuzzSearch shows that nothing which one node journals hides the others' read.
func FuzzSearch(f *testing.F) {
	for _, r := range []*wire.Reply{share(9), denial(), stored(), grant(wire.Action_READ, 1)} {
		f.Add(wire.Encode(on(r, 0, 4)[0].reply))
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		lie := new(wire.Reply)
		if lie.UnmarshalVT(encoded) != nil {
			return
		}
		got, err := search("admin", &wire.Query{}, append([]entry{{3, 9999, lie}}, on(share(1), 1, 1, 2, 3)...))
		if err != nil || !slices.ContainsFunc(got, func(l string) bool {
			return strings.HasPrefix(l, "read prod/x v1") && strings.Contains(l, " ok n1,n2,n3")
		}) {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestALiarsClockMovesNoLineOutOfAPeriod(t *testing.T) {
	for _, honest := range [][]entry{on(denial(), 1000, 1, 2, 3), on(share(1), 1000, 1), on(share(1), 1000, 1, 2)} {
		for _, lie := range []int64{1, 99999} {
			got, err := search("admin", &wire.Query{Since: 900e6, Until: 1100e6}, slices.Concat(honest, on(share(1), lie, 4)))
			if err != nil || len(got) != 1 {
				t.Errorf("with the liar at %d s, got %q, %v", lie, got, err)
			}
		}
	}
}
