package handover

import (
	"testing"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

// holder is a store with one object, which stays as it is.
type holder struct {
	Store
	own *wire.Object
}

func (h holder) Object(string) *wire.Object { return h.own }

func (holder) Adopt(string, Chosen) {}

// A member that stays has a write of which the quorum knows nothing.
func TestAChangeWaitsUntilAHalfDoneLargeWriteIsSettled(t *testing.T) {
	s := rostertest.New(receipt.Ed25519{}, 4)
	before := uint64(s.Roster.Epoch())
	s.Regroup("n1", "n5", "n6", "n7")
	digest := make([]byte, 32)
	for what, c := range map[string]struct {
		bulk                  *wire.Bulk
		epoch, fence, settled uint64
		done                  bool
	}{
		"a large write":                {&wire.Bulk{Root: digest}, before, 5, 0, false},
		"one that was shut out":        {&wire.Bulk{Root: digest}, before, 5, 9, true},
		"one that the new vouched for": {&wire.Bulk{Root: digest}, before + 1, 5, 0, true},
		"one under a lone fence":       {&wire.Bulk{Root: digest}, before, 8, 0, true},
		"one in a bucket":              {&wire.Bulk{Root: digest, Bucket: 1}, before, 5, 0, true},
		"a small write":                {nil, before, 5, 0, true},
	} {
		r := history.Sign(s.Roster.Notary(), s.Admin, &wire.Hist{Name: "x", Version: 1, Fence: c.fence, Epoch: c.epoch, Size: 2 << 20, Body: digest, Capsule: digest, Bulk: c.bulk})
		others := &wire.NamedHead{Head: &wire.Mark{Fence: c.settled}}
		copier := &Copier{
			Roster: s.Roster, Checker: journal.NewChecker(s.Roster), Sources: heads{others, others, others}, Wall: func() int64 { return wall },
			entered: 7, Store: holder{own: &wire.Object{Head: r.Mark(), Copy: &wire.Copy{Record: r.Signed}}},
		}
		if done, err := copier.Copy(&Object{Name: "x"}); done != c.done || err != nil {
			t.Errorf("%s: done %v, %v", what, done, err)
		}
	}
}
