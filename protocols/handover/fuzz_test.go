package handover

import (
	"errors"
	"testing"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

// rig is a newcomer to four old members. The first says what it likes, and the others
// have stored nothing, so nothing may reach the store.
type rig struct {
	*testing.T
	from        quorum.Set
	holds, rest []byte
	heads       []byte
}

func (r rig) Ask(to quorum.Set, request *wire.CopyRequest, hear func(quorum.Node, []byte) Progress) error {
	lie := r.rest
	switch request.Kind.(type) {
	case *wire.CopyRequest_Holds:
		lie = r.holds
	case *wire.CopyRequest_HeadsAfter:
		lie = r.heads
	}
	progress := Lacking
	for n := range (to & r.from).Nodes() {
		if progress = max(progress, hear(n, lie)); progress == Complete {
			break
		}
		lie = nil
	}
	if progress == Lacking {
		return errors.New("too few answer")
	}
	return nil
}

func (rig) Object(string) *wire.Object { return nil }

func (r rig) Purge(name string, floor *wire.Purge) error {
	r.Errorf("%q is purged before version %d on one node's word", name, floor.Before)
	return nil
}

func (rig) Kept(string, *wire.Mark) *wire.Signed { return nil }

func (r rig) Keep(name string, _ history.Record, _ []byte) error {
	r.Errorf("a version of %q is kept on one node's word", name)
	return nil
}

func (r rig) Adopt(name string, chosen Chosen) {
	if !chosen.Head.Same(nil) || chosen.Committed != nil {
		r.Errorf("%v of %q is adopted on one node's word", chosen.Head, name)
	}
}

const wall = 1 << 50

func (r rig) Inherit(in *wire.Inherited) bool {
	if in.Durable != nil || in.Floor > wall || in.Floor > 0 && r.from.Len() == 4 {
		r.Errorf("%v is inherited on one node's word", in)
	}
	return true
}

func (rig) Each(count int, job func(int) error) (err error) {
	for i := range count {
		err = errors.Join(err, job(i))
	}
	return err
}

func (rig) Show(*wire.CatchingUp) {}

func (rig) Pause() error { return errors.New("held up") }

func FuzzOneSourceLies(f *testing.F) {
	r := rostertest.New(receipt.Ed25519{}, 4).Roster
	mark := &wire.Mark{Version: 1, Fence: 7, Hash: make([]byte, 32)}
	head := &wire.NamedHead{Name: "x", Head: mark, Committed: mark, Purge: history.CertifyPurge(2, nil), Evidence: &wire.Evidence{Committed: history.Certify(mark, nil)}}
	heads := wire.Encode(&wire.Heads{Heads: []*wire.NamedHead{head}})
	holds := wire.Encode(&wire.Holds{Clock: 9, Durable: []*wire.Reply{{Name: "x", Id: 1}}})
	for _, allUp := range []bool{false, true} {
		f.Add(allUp, holds, heads, wire.Encode(head))
		f.Add(allUp, holds, heads, wire.Encode(&wire.Ending{Over: true}))
		f.Add(allUp, wire.Encode(&wire.Holds{Clock: 1 << 62}), []byte{}, []byte{})
	}
	f.Fuzz(func(t *testing.T, allUp bool, holds, heads, rest []byte) {
		g := rig{T: t, from: quorum.First(3), holds: holds, heads: heads, rest: rest}
		if allUp {
			g.from = quorum.First(4)
		}
		c := &Copier{Roster: r, Checker: journal.NewChecker(r), From: r.Quorums().Old, Sources: g, Store: g, Wall: func() int64 { return wall }}
		if _, err := c.CatchUp(g); err != nil && allUp {
			t.Errorf("one node keeps a newcomer from catching up: %v", err)
		}
		if _, err := c.fetch("x", mark); err == nil {
			t.Error("a version is fetched that nobody wrote")
		}
	})
}
