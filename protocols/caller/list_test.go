package caller

import (
	"testing"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/listing"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

type rosterPort struct {
	Port
	roster *roster.Roster
}

func (p rosterPort) Roster() *roster.Roster { return p.roster }

func TestWhatThreePagesDecide(t *testing.T) {
	s := rostertest.New(receipt.Ed25519{}, 4)
	s.AddUser("writer", 0, "") // who may have had the right
	r := s.Roster
	strange := history.Sign(r.Notary(), rostertest.Key("anyone"), &wire.Hist{Name: "x", Version: 1, Fence: 1, Body: []byte{1}})
	listed := func(version uint64, committed, authentic bool) *wire.Listed {
		record := history.Sign(r.Notary(), rostertest.Key("writer"), &wire.Hist{Name: "x", Version: version, Fence: version, Prev: make([]byte, 32*(version-1)), Body: []byte{1}})
		if !authentic {
			record.Signed.Signature[0]++
			record.Hash = history.HashOf(record.Signed)
		}
		return &wire.Listed{Name: "x", Head: record.Mark(), Record: record.Signed, Committed: committed}
	}
	const ask = -1
	first, unsure := listed(1, true, true), listed(1, false, true)
	for name, c := range map[string]struct {
		row  [3]*wire.Listed
		want int
	}{
		"all agree":                    {[3]*wire.Listed{unsure, unsure, unsure}, 1},
		"one hides it":                 {[3]*wire.Listed{nil, first, first}, 1},
		"one invents it":               {[3]*wire.Listed{listed(1, true, false), nil, nil}, 0},
		"one signs it with any key":    {[3]*wire.Listed{{Name: "x", Head: strange.Mark(), Record: strange.Signed}, nil, nil}, 0},
		"one invents a later version":  {[3]*wire.Listed{listed(2, true, false), first, first}, 1},
		"one hides it, and one lags":   {[3]*wire.Listed{nil, nil, first}, ask},
		"only one knows of its commit": {[3]*wire.Listed{nil, unsure, first}, ask},
		"one has a true later version": {[3]*wire.Listed{first, first, listed(2, false, true)}, ask},
	} {
		var row listing.Row[*wire.Listed]
		for n, entry := range c.row {
			row = append(row, listing.Listed[*wire.Listed]{Node: quorum.Node(n), Entry: entry})
		}
		got := ask
		if v := (&lister{call: &call{port: rosterPort{roster: r}}}).decided(row, "x", r.Quorums()); v != nil {
			got = int(v.mark.GetVersion())
		}
		if got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
