package owner

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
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
	"github.com/quorate/quorate/protocols/wire"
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
			return &accepted{Conn: conn, admitted: func() bool { return l.admits(key) }}, nil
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
	conn, err := gostream.Dial(ctx, l.host.Libp2p, id, l.id)
	if err != nil {
		return nil, err
	}
	return dialed{conn}, nil
}

// maxRequest bounds one request of Raft's, whose decoder has no limit.
const maxRequest = (maxAppend + 1) * wire.MaxFrame

// accepted checks at each read, since a stream can outlast a membership.
type accepted struct {
	net.Conn
	admitted func() bool
	read     int // since the last answer
}

func (c *accepted) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.read += n; c.read > maxRequest || !c.admitted() {
		return 0, errors.New("the peer is no owner, or its request is over the limit")
	}
	return n, err
}

func (c *accepted) Write(p []byte) (int, error) {
	c.read = 0
	return c.Conn.Write(p)
}

// dialed moves the deadline on while a request is being sent. Raft has one for the whole
// exchange, which an owner that catches up over a slow line would miss every time.
type dialed struct{ net.Conn }

func (c dialed) Write(p []byte) (written int, _ error) {
	const atATime = 64 << 10
	for part := range slices.Chunk(p, atATime) {
		if err := c.SetDeadline(time.Now().Add(requestTimeout)); err != nil {
			return written, err
		}
		n, err := c.Conn.Write(part)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}
