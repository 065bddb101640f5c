package client_test

import (
	"log/slog"
	"path/filepath"
	"sync"
	"testing"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/node/home"
	transport "github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// An owner that says "ordered" and is lying leaves the admin, and through it the
// nodes, with a change that the Raft log lacks.
func TestTheRosterMovesOnPastAChangeThatWasNeverOrdered(t *testing.T) {
	s := swarm{dir: t.TempDir()}
	t.Cleanup(func() { check(t, s.close()) })
	check(t, s.start())
	h := home.At(s.options("admin").Home)
	key, err := h.Identity()
	check(t, err)
	r, err := h.Roster()
	check(t, err)
	r, err = r.Extend(r.Sign(key, &wire.Change{Kind: &wire.Change_Grant{Grant: &wire.Ticket{User: "carol", Rights: 1, Scope: "z"}}}, 0))
	check(t, err)
	check(t, h.SaveRoster(r))

	check(t, open(t, s.options("admin")).Revoke(t.Context(), "bob", "*"))
	is(t, "bob's Get", errOf(open(t, s.options("bob")).Get(t.Context(), "z")), client.ErrDenied)
	is(t, "carol's Get", errOf(open(t, s.options("carol")).Get(t.Context(), "z")), client.ErrNotFound)
}

func TestOneAdminCannotGiveTheNodesDifferentChanges(t *testing.T) {
	s := swarm{dir: t.TempDir()}
	t.Cleanup(func() { check(t, s.close()) })
	check(t, s.start())
	h := home.At(s.options("admin").Home)
	key, err := h.Identity()
	check(t, err)
	r, err := h.Roster()
	check(t, err)
	connection := home.NewKey()
	dialer, err := transport.NewDialer(connection)
	check(t, err)
	defer func() { check(t, dialer.Close()) }()
	hello := journal.NewSender(r.Notary(), key, connection.Public()).Hello(uint64(r.Epoch()))
	var tellers sync.WaitGroup
	for n, m := range r.Members() {
		change := r.Sign(key, &wire.Change{Kind: &wire.Change_Revoke{Revoke: &wire.Revocation{User: "carol", Scope: "*"}}}, int64(n%2))
		stream, err := dialer.Open(t.Context(), m, transport.AccessProtocol)
		check(t, err)
		check(t, stream.Send(&wire.ClientFrame{Hello: hello}))
		tellers.Go(func() {
			defer stream.Reset()
			stream.Within(hung)
			// The node either answers the ping, or hangs up.
			var frame wire.NodeFrame
			for err := stream.Send(&wire.ClientFrame{Changes: []*wire.SignedChange{change}, Ping: 1}); err == nil && frame.Status.GetPing() == 0; {
				err = stream.Receive(&frame, wire.MaxFrame)
			}
		})
	}
	tellers.Wait()
	check(t, open(t, s.options("admin")).Revoke(t.Context(), "bob", "*"))
}

// emptyNode starts a node that waits for a seat in the swarm of the token.
func emptyNode(t *testing.T, token string) *node.Node {
	t.Helper()
	n, err := node.Start(node.Config{Home: filepath.Join(t.TempDir(), "node"), Join: token, Log: slog.New(slog.DiscardHandler)})
	check(t, err)
	t.Cleanup(func() { check(t, n.Close()) })
	return n
}

func TestANodeThatJoinsIsFoundedByNobody(t *testing.T) {
	address, key, err := transport.ParseAddress(emptyNode(t, open(t, shared.options("alice")).Invite()).Address())
	check(t, err)
	m := roster.Member{Name: "n", Key: key, Address: address, Owner: true}
	sharing, shares, err := threshold.Deal(threshold.Seed{1}, 1, 1)
	check(t, err)
	// The key of all zeros has order 4, so one signature fits every fourth message.
	nobody, signature := make([]byte, len(key)), append([]byte{1}, make([]byte, 63)...)
	var genesis *wire.SignedChange
	for wall := int64(0); wall == 0 || err != nil && wall < 1000; wall++ {
		g := &wire.Genesis{Admin: &wire.User{Name: "nobody", Key: nobody}, Members: []*wire.Member{m.Wire()}, Commitments: sharing.Bytes()}
		genesis = roster.SignGenesis(receipt.Ed25519{}, home.NewKey(), g, wall)
		genesis.Approvals = []*wire.Approval{{Admin: nobody, Signature: signature}}
		_, err = roster.Found(receipt.Ed25519{}, genesis)
	}
	check(t, err)
	dialer, err := transport.NewDialer(home.NewKey())
	check(t, err)
	defer func() { check(t, dialer.Close()) }()
	outcome, err := dialer.Ask(t.Context(), m, transport.FoundingProtocol, &wire.Founding{Genesis: genesis, Share: shares[0].Bytes()}, hung, nil)
	if check(t, err); outcome.Code != wire.Outcome_DENIED {
		t.Errorf("the node answered %v", outcome)
	}
}

func TestAChangeOfMembersThatWasCancelledFails(t *testing.T) {
	s := swarm{dir: t.TempDir()}
	t.Cleanup(func() { check(t, s.close()) })
	check(t, s.start())
	options, other := s.options("admin"), open(t, s.options("admin"))
	overrule := sync.OnceFunc(func() {
		check(t, other.CancelMemberChange(t.Context()))
		check(t, other.ChangeMembers(t.Context(), client.MemberChange{}))
	})
	options.OnProgress = func(string) { overrule() }
	newcomer := client.Newcomer{Name: "n5", Address: emptyNode(t, other.Invite()).Address(), Replaces: "n4"}
	is(t, "the change", open(t, options).ChangeMembers(t.Context(), client.MemberChange{Add: []client.Newcomer{newcomer}}), client.ErrConflict)
}
