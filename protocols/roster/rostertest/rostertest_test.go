package rostertest_test

import (
	"fmt"
	"testing"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
)

func Example() {
	s := rostertest.New(receipt.Ed25519{}, 4)
	alice := s.AddUser("alice", roster.Read, "prod/")
	fmt.Println(s.Roster.NodeNames(s.Roster.Owners()), s.Roster.Epoch())
	fmt.Println(s.Roster.User(alice.Public()).May(roster.Read, "prod/db", 0))
	// Output:
	// [n1 n2 n3] 3
	// true
}

func TestSwarmIsRepeatableAndHoldsItsKeys(t *testing.T) {
	for _, n := range []int{1, 2, 7} {
		s := rostertest.New(receipt.Ed25519{}, n)
		if s.Roster.Swarm() != rostertest.New(receipt.Ed25519{}, n).Roster.Swarm() {
			t.Errorf("two swarms of %d nodes differ", n)
		}
		for i, m := range s.Roster.Members() {
			if m.Key != s.Nodes[i].Public() || s.Shares[i].Index() != s.Roster.ShareIndex(quorum.Node(i)) {
				t.Errorf("%s of %d has another node's key or share", m.Name, n)
			}
			if err := s.Roster.Key().CheckKeyShare(s.Shares[i]); err != nil {
				t.Error(err)
			}
		}
	}
}
