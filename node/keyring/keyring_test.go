package keyring_test

import (
	"testing"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/node/keyring"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster/rostertest"
)

func TestAnOutdatedRosterErasesNoShare(t *testing.T) {
	const newcomer = 3
	s := rostertest.New(receipt.Ed25519{}, newcomer)
	s.Regroup("n1", "n2", "n3", "n4")
	joint := s.Roster
	s.Change(s.Handover(rostertest.SwarmKey, 3))
	sharing, shares, err := threshold.Deal(threshold.Seed(receipt.Digest(rostertest.SwarmKey)), 3, quorum.MaxNodes)
	if err != nil {
		t.Fatal(err)
	}
	k := &keyring.Keyring{Dir: t.TempDir()}
	if err := k.Stage(sharing, shares[newcomer]); err != nil {
		t.Fatal(err)
	}
	for _, when := range []string{"at the handover", "after a request from before it"} {
		if share, err := k.Share(s.Roster, newcomer); share == nil {
			t.Fatalf("%s the newcomer has no share: %v", when, err)
		}
		if share, _ := k.Share(joint, newcomer); share != nil {
			t.Fatal("the new share is given out under the old roster")
		}
	}
}
