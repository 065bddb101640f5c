package node

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/discovery"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/node/swarm"
)

// listen remembers the ports that it was given, since the roster will name them.
func (n *Node) listen(admin receipt.PublicKey) error {
	remembered, err := os.ReadFile(n.path("listen"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	addresses := n.config.Listen
	switch {
	case len(addresses) > 0:
	case len(remembered) > 0:
		addresses = strings.Fields(string(remembered))
	case len(n.config.Relays) > 0:
		addresses = []string{"/ip4/0.0.0.0/udp/0/quic-v1"} // for punching holes
	default:
		addresses = []string{"/ip4/127.0.0.1/tcp/0"}
	}
	if n.host, err = swarm.Listen(n.key, addresses); err != nil {
		return err
	}
	if now := strings.Join(n.host.Listening(), "\n") + "\n"; now != string(remembered) {
		if err := home.WriteFile(n.path("listen"), []byte(now)); err != nil {
			return err
		}
	}
	n.discovery, err = discovery.Start(discovery.Config{
		Options: n.config.Options, Host: n.host, Key: n.key, Admin: admin, Home: home.At(n.dir), Log: n.config.Log,
	})
	if err != nil {
		return err
	}
	return home.WriteFile(n.path("address"), []byte(n.Address()+"\n"))
}

// Address returns the multiaddr, with its /p2p/ part, at which the node is reached.
func (n *Node) Address() string { return n.discovery.Address() }
