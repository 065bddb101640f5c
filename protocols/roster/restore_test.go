package roster_test

import (
	"crypto/rand"
	"errors"
	"slices"
	"testing"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

func TestOnlyTheRecoveryKeyRestoresAndNeverBackwards(t *testing.T) {
	must := func(r *roster.Roster, err error) *roster.Roster {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return r
	}
	seed, admin, recovery := threshold.Seed{1}, rostertest.Key("admin"), rostertest.Key("recovery")
	first, _, _ := threshold.Deal(seed, 2, 2)
	adminKey, recoveryKey := admin.Public(), recovery.Public()
	founded := must(roster.Found(receipt.Ed25519{}, roster.SignGenesis(receipt.Ed25519{}, admin, &wire.Genesis{
		Members: []*wire.Member{rostertest.Member("a", true), rostertest.Member("b", false)},
		Admin:   &wire.User{Name: "admin", Key: adminKey[:]}, Commitments: first.Bytes(), Recovery: recoveryKey[:],
	}, 0)))
	heir := rostertest.Member("heir", true)
	heir.Name = "a"
	restore := func(r *roster.Roster, by receipt.Key, seed threshold.Seed, time int64) (*roster.Roster, error) {
		sharing, _, err := threshold.Redeal(rand.Reader, seed, 2, []threshold.Index{3, 2})
		if err != nil {
			t.Fatal(err)
		}
		change := &wire.Restore{Members: []*wire.Member{heir, rostertest.Member("b", false)}, Commitments: sharing.Bytes()}
		return r.Extend(r.Sign(by, &wire.Change{Kind: &wire.Change_Restore{Restore: change}}, time))
	}

	if _, err := restore(founded, admin, seed, 10); !errors.Is(err, fault.ErrDenied) {
		t.Errorf("an admin's restore gives %v", err)
	}
	if _, err := restore(founded, recovery, threshold.Seed{2}, 10); !errors.Is(err, fault.ErrCorrupt) {
		t.Errorf("a restore with another swarm key gives %v", err)
	}
	older, newer := must(restore(founded, recovery, seed, 10)), must(restore(founded, recovery, seed, 20))
	if _, err := restore(newer, recovery, seed, 10); err == nil {
		t.Error("an older restore follows a newer one")
	}
	if !older.Supersedes(founded) || !newer.Supersedes(older) || older.Supersedes(newer) || newer.Supersedes(newer) || founded.Supersedes(older) {
		t.Error("restores are not ordered by their times")
	}
	if slices.Equal(older.Key().Bytes(), newer.Key().Bytes()) || slices.Equal(older.Key().Bytes(), first.Bytes()) {
		t.Error("two sharings are the same")
	}
	for _, r := range []*roster.Roster{newer, must(roster.Chartered(receipt.Ed25519{}, newer.Genesis(), newer.Charter()))} {
		term := r.Term()
		if term.Quorums != quorum.Of(quorum.Only(1)|quorum.Only(2)) || term.OldSince != 2 || r.Leavers() != 0 || !slices.Equal(r.NodeNames(quorum.First(3)), []string{"a~1", "b", "a"}) {
			t.Errorf("the term is %+v, among %v", term, r.NodeNames(quorum.First(3)))
		}
	}
}
