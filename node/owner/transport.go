package owner

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/hashicorp/raft"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/p2p/net/gostream"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/roster"
)

// streamLayer carries Raft over libp2p streams. Addresses are peer ids.
type streamLayer struct {
	net.Listener
	closing context.Context
	host    *swarm.Host
	id      protocol.ID
	admits  func(receipt.PublicKey) bool
}

func listen(closing context.Context, host *swarm.Host, r *roster.Roster, admits func(receipt.PublicKey) bool) (*streamLayer, error) {
	id := swarm.RaftProtocol
	// An owner that has yet to hear of a restore must not bring back the old log.
	if restored := r.Restored().Time; restored != 0 {
		id += protocol.ID(fmt.Sprint("/restored/", restored))
	}
	listener, err := gostream.Listen(host.Libp2p, id)
	return &streamLayer{listener, closing, host, id, admits}, err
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
	return gostream.Dial(ctx, l.host.Libp2p, id, l.id)
}
