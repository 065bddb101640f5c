package e2e

import (
	"strings"
	"testing"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/home"
	transport "github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/wire"
)

func TestNewerWireProtocolIsRefused(t *testing.T) {
	t.Parallel()
	const newer, advice = "/quorate/access/2", "upgrade the older one"
	s := up(t, "--nodes", "1")
	s.alice.put("doc", "one")
	node, token := s.roster().Members()[0], s.admin.line("invite")

	client, err := transport.NewDialer(home.NewKey())
	check(t, err)
	_, err = client.Ask(t.Context(), node, newer, &wire.ClientFrame{Ping: 1}, hung, nil)
	if check(t, client.Close()); err == nil || !strings.Contains(err.Error(), newer) || !strings.Contains(err.Error(), advice) {
		t.Errorf("a newer client gets %v", err)
	}
	s.alice.gets("doc", "one")

	s.ctl("down")
	later, err := transport.Listen(s.key("n1"), []string{node.Address})
	check(t, err)
	defer func() { check(t, later.Close()) }()
	later.Serve(newer, func(*transport.Stream, receipt.PublicKey) {
		t.Error("the client speaks a protocol that it does not know")
	})
	writing, joining := s.alice.start("put", "doc"), at(t, t.TempDir()).start("join", token)
	writing.wait().exits(69).says("n1", string(transport.AccessProtocol), advice)
	joining.wait().exits(69).says("n1", advice)
}
