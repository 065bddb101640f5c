package owner

import (
	"bytes"
	"context"
	"io"
	"maps"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/transparency"
	"github.com/quorate/quorate/protocols/wire"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// signed is all that the admin ever signed: the genesis, a user and a ticket.
var signed = func() *roster.Roster {
	s := rostertest.New(receipt.Ed25519{}, 4)
	s.AddUser("alice", roster.Read, "*")
	return s.Roster
}()

// forged is a second change that alice signed in the admin's place.
func forged(t testing.TB) *wire.SignedChange {
	key := rostertest.Key("alice").Public()
	change := &wire.Change{Kind: &wire.Change_AddUser{AddUser: &wire.User{Name: "alice", Key: key[:]}}}
	return begin(t).roster.Sign(rostertest.Key("alice"), change, 1)
}

// begin returns a state at the genesis, which fails the test if it ever orders a
// roster that the admin did not sign.
func begin(t testing.TB) *state {
	s, err := newState(signed, func(r *roster.Roster) {
		if hash := r.Hash(); !signed.Passed(r.Epoch(), hash[:]) {
			t.Fatalf("epoch %d is not one that the admin signed", r.Epoch())
		}
	})
	check(t, err)
	return s
}

func (s *state) commit(data []byte) error {
	err, _ := s.Apply(&raft.Log{Index: s.index + 1, Type: raft.LogCommand, Data: data}).(error)
	return err
}

func (s *state) restore(encoded []byte) error {
	return s.Restore(io.NopCloser(bytes.NewReader(encoded)))
}

func (s *state) encoded(t testing.TB) []byte {
	taken, err := s.Snapshot()
	check(t, err)
	return taken.(snapshot)
}

func survivesASnapshot(t *testing.T, s *state) {
	t.Helper()
	again := begin(t)
	check(t, again.restore(s.encoded(t)))
	if again.roster.Hash() != s.roster.Hash() || again.index != s.index || !maps.Equal(again.positions, s.positions) {
		t.Fatalf("epoch %d, index %d and %v came back as %d, %d and %v", s.roster.Epoch(), s.index, s.positions, again.roster.Epoch(), again.index, again.positions)
	}
}

func changeEntry(change *wire.SignedChange) []byte {
	return wire.Encode(&wire.Entry{Format: format, Change: change})
}

func positionEntry(node uint32, seq uint64) []byte {
	return wire.Encode(&wire.Entry{Format: format, Position: &wire.Position{Node: node, Incarnation: 7, Seq: seq}})
}

func TestLogAddsUpToTheRosterAndEachJournalsPosition(t *testing.T) {
	s, changes := begin(t), signed.Since(1)
	for what, data := range map[string][]byte{
		"a forged change": changeEntry(forged(t)), "a change out of turn": changeEntry(changes[1]), "a later format": wire.Encode(&wire.Entry{Format: format + 1}),
	} {
		if s.commit(data) == nil {
			t.Errorf("%s was applied", what)
		}
	}
	// Whatever timed out is proposed again, and so may come twice or late.
	for _, data := range [][]byte{changeEntry(changes[0]), positionEntry(1, 5), changeEntry(changes[1]), changeEntry(changes[0]), positionEntry(1, 3), positionEntry(2, 1)} {
		check(t, s.commit(data))
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	index, behind := s.await(ended, []*wire.Position{{Node: 1, Incarnation: 7, Seq: 5}, {Node: 2, Incarnation: 8, Seq: 1}})
	if s.roster.Hash() != signed.Hash() || index != 9 || behind != quorum.Only(2) {
		t.Errorf("the log is at epoch %d and index %d, and lacks the nodes %b", s.roster.Epoch(), index, behind)
	}
	survivesASnapshot(t, s)
}

func FuzzApply(f *testing.F) {
	for _, data := range [][]byte{nil, {0xff}, positionEntry(1, 5), changeEntry(signed.Since(1)[0]), changeEntry(forged(f)), changeEntry(&wire.SignedChange{})} {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		s := begin(t)
		if err := s.commit(data); s.index != 1 || err != nil && (s.roster.Epoch() != 1 || len(s.positions) != 0) {
			t.Fatalf("after the result %v, the state is at index %d and epoch %d, with %v", err, s.index, s.roster.Epoch(), s.positions)
		}
		survivesASnapshot(t, s)
	})
}

func FuzzRestore(f *testing.F) {
	whole := wire.Encode(&wire.Snapshot{Changes: signed.Since(0), Index: 9, Positions: []*wire.Position{{Node: 1, Incarnation: 7, Seq: 5}}})
	for _, encoded := range [][]byte{nil, whole, whole[:len(whole)/2], wire.Encode(&wire.Snapshot{Changes: []*wire.SignedChange{signed.Since(0)[0], forged(f)}, Index: 9})} {
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		s := begin(t)
		check(t, s.commit(positionEntry(2, 1)))
		before := s.encoded(t)
		if err := s.restore(encoded); err != nil && !bytes.Equal(s.encoded(t), before) {
			t.Fatalf("a snapshot that was refused with %q changed the state", err)
		}
		survivesASnapshot(t, s)
	})
}

func TestOnlyAnAdminsOrderArchivesAndItSurvivesASnapshot(t *testing.T) {
	s := begin(t)
	order := func(user string, end int64) error {
		return s.commit(encodeEntry(&wire.Entry{Archive: transparency.SignOrder(signed, rostertest.Key(user), end)}))
	}
	check(t, s.commit(changeEntry(signed.Since(1)[0])))
	if order("alice", 1) == nil || order("admin", 4) == nil {
		t.Error("a user's order was applied, or one beyond the log")
	}
	check(t, order("admin", 3))
	check(t, order("admin", 2))
	again := begin(t)
	check(t, again.restore(s.encoded(t)))
	if end, order := again.archive(); end != 3 || order == nil {
		t.Errorf("the log is archived up to %d, by %v", end, order)
	}
}
