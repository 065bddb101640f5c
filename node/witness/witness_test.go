package witness

import (
	"log/slog"
	"testing"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/transparency"
	"github.com/quorate/quorate/protocols/wire"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWitnessSignsOnlyWhatExtendsItsLastTreeThroughRestarts(t *testing.T) {
	s, dir, log := rostertest.New(receipt.Ed25519{}, 4), t.TempDir(), slog.New(slog.DiscardHandler)
	a, b, x := tlog.RecordHash([]byte("a")), tlog.RecordHash([]byte("b")), tlog.RecordHash([]byte("x"))
	one, two := tlog.Tree{N: 1, Hash: a}, tlog.Tree{N: 2, Hash: tlog.NodeHash(a, b)}
	rewritten := tlog.Tree{N: 2, Hash: tlog.NodeHash(x, b)}
	for _, step := range []struct {
		what          string
		tree          tlog.Tree
		from, size    int64
		path          []byte
		signs, forked bool
	}{
		{what: "the first tree", tree: one, size: 1, signs: true},
		{what: "a tree as if it were the first", tree: rewritten, size: 1},
		{what: "a rewritten tree", tree: rewritten, from: 1, path: b[:], size: 1, forked: true},
		{what: "an extension", tree: two, from: 1, path: b[:], size: 2, signs: true},
		{what: "the same again", tree: two, from: 2, size: 2, signs: true},
		{what: "another of that size", tree: rewritten, from: 2, size: 2, forked: true},
		{what: "an older tree", tree: one, from: 2, size: 2},
	} {
		disk, err := store.Open(dir, log)
		check(t, err)
		k, err := keeper.Found(disk, s.Roster)
		check(t, err)
		c, err := transparency.Propose(s.Roster, 0, s.Nodes[0], step.tree)
		check(t, err)
		w := &Witness{Self: 3, Key: s.Nodes[3], Keeper: k, Store: disk, Log: log}
		if answer, err := w.Cosign(&wire.WitnessRequest{Checkpoint: c.Note, From: step.from, Path: step.path}); err == nil {
			t.Errorf("to %s from one owner alone, the witness answers %v", step.what, answer)
		}
		second, err := transparency.Propose(s.Roster, 1, s.Nodes[1], step.tree)
		check(t, err)
		c, err = c.WithOwner(s.Roster, 1, second.Note)
		check(t, err)
		answer, err := w.Cosign(&wire.WitnessRequest{Checkpoint: c.Note, From: step.from, Path: step.path})
		check(t, err)
		if _, err := c.With(s.Roster, 3, answer.Checkpoint); (err == nil) != step.signs || answer.Forked != step.forked || answer.Size != step.size {
			t.Errorf("to %s, the witness answers %v", step.what, answer)
		}
		check(t, disk.Close())
	}
}
