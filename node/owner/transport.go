package owner

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/hashicorp/raft"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/net/gostream"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/swarm"
)

// streamLayer carries Raft over libp2p streams. Addresses are peer ids.
type streamLayer struct {
	net.Listener
	closing context.Context
	host    *swarm.Host
	admits  func(receipt.PublicKey) bool
}

func listen(closing context.Context, host *swarm.Host, admits func(receipt.PublicKey) bool) (*streamLayer, error) {
	listener, err := gostream.Listen(host.Libp2p, swarm.RaftProtocol)
	return &streamLayer{listener, closing, host, admits}, err
}

// Accept admits only owners, since Raft itself authenticates nobody.
func (l *streamLayer) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if key, err := swarm.ParseID(conn.RemoteAddr().String()); err == nil && l.admits(key) {
			return conn, nil
		}
		_ = conn.Close()
	}
}

// Dial waits for the node's standing connection to the peer. Were it to fail at
// once, Raft would back off for seconds from a peer that only restarts.
func (l *streamLayer) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	id, err := peer.Decode(string(address))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(l.closing, timeout)
	defer cancel()
	for l.host.Libp2p.Network().Connectedness(id) != network.Connected {
		if !wake.Sleep(ctx, 25*time.Millisecond) {
			return nil, errors.New("the peer is away")
		}
	}
	return gostream.Dial(ctx, l.host.Libp2p, id, swarm.RaftProtocol)
}
