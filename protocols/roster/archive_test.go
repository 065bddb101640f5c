package roster_test

import (
	"crypto/rand"
	"testing"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

func TestApprovalOfAnArchiveEndsWithItsLog(t *testing.T) {
	seed, admin, second, recovery := threshold.Seed{1}, rostertest.Key("admin"), rostertest.Key("second"), rostertest.Key("recovery")
	sharing, _, err := threshold.Redeal(rand.Reader, seed, 1, []threshold.Index{1})
	if err != nil {
		t.Fatal(err)
	}
	members, recoveryKey := []*wire.Member{rostertest.Member("a", true)}, recovery.Public()
	r, err := roster.Found(scheme, roster.SignGenesis(scheme, admin, &wire.Genesis{
		Members: members, Admin: addAdmin("admin").GetAddUser(), Commitments: sharing.Bytes(), Recovery: recoveryKey[:],
	}, 0))
	step := func(by receipt.Key, change *wire.Change) {
		t.Helper()
		if err == nil {
			r, err = r.Extend(r.Sign(by, change, 1))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	step(admin, addAdmin("second"))
	step(admin, propose(&wire.Change{Kind: &wire.Change_Archive{Archive: 10}}))
	if r.MayArchive(1) {
		t.Error("a proposal is enough")
	}
	step(second, approveLast(r))
	if !r.MayArchive(10) || r.MayArchive(11) {
		t.Error("the approval does not cover just what was proposed")
	}
	step(admin, propose(&wire.Change{Kind: &wire.Change_Archive{Archive: 20}}))
	step(recovery, &wire.Change{Kind: &wire.Change_Restore{Restore: &wire.Restore{Members: members, Commitments: sharing.Bytes()}}})
	if r.MayArchive(1) || len(r.Proposals()) != 0 {
		t.Error("an approval or a proposal carries over to the restored log")
	}
}
