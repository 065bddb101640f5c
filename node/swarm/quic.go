package swarm

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/transport"
	libp2pquic "github.com/libp2p/go-libp2p/p2p/transport/quic"
	"github.com/libp2p/go-libp2p/p2p/transport/quicreuse"
	ma "github.com/multiformats/go-multiaddr"
	"github.com/quic-go/quic-go"

	"github.com/quorate/quorate/crypto/receipt"
)

// lazyQUIC is libp2p's QUIC transport, set up at its first use. Most commands never
// get that far.
type lazyQUIC struct {
	key     receipt.Key
	private crypto.PrivKey
	limits  network.ResourceManager

	mu      sync.Mutex
	closed  bool
	sockets *quicreuse.ConnManager
	real    transport.Transport
}

func (q *lazyQUIC) start() (_ transport.Transport, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return nil, net.ErrClosed
	}
	if q.real != nil {
		return q.real, nil
	}
	// quic-go has no other way to keep its advice on buffer sizes off stderr.
	if err := os.Setenv("QUIC_GO_DISABLE_RECEIVE_BUFFER_WARNING", "true"); err != nil {
		return nil, err
	}
	// With the same reset key, a restarted node can end the connections of its last run.
	seed := q.key.Private().Seed()
	q.sockets, err = quicreuse.NewConnManager(
		quic.StatelessResetKey(receipt.Digest("quic-reset", seed)), quic.TokenGeneratorKey(receipt.Digest("quic-token", seed)),
		quicreuse.ConnContext(q.admit), quicreuse.VerifySourceAddress(q.limits.VerifySourceAddress))
	if err == nil {
		q.real, err = libp2pquic.NewTransport(q.private, q.sockets, nil, nil, q.limits)
	}
	return q.real, err
}

// admit counts an incoming connection against the limits, before its handshake.
func (q *lazyQUIC) admit(ctx context.Context, client *quic.ClientInfo) (context.Context, error) {
	from, err := quicreuse.ToQuicMultiaddr(client.RemoteAddr, quic.Version1)
	if err != nil {
		return ctx, err
	}
	scope, err := q.limits.OpenConnection(network.DirInbound, false, from)
	if err != nil {
		return ctx, err
	}
	context.AfterFunc(ctx, scope.Done)
	return network.WithConnManagementScope(ctx, scope), nil
}

func (q *lazyQUIC) Dial(ctx context.Context, address ma.Multiaddr, p peer.ID) (transport.CapableConn, error) {
	t, err := q.start()
	if err != nil {
		return nil, err
	}
	return t.Dial(ctx, address, p)
}

func (q *lazyQUIC) Listen(address ma.Multiaddr) (transport.Listener, error) {
	t, err := q.start()
	if err != nil {
		return nil, err
	}
	return t.Listen(address)
}

func (*lazyQUIC) CanDial(address ma.Multiaddr) bool { return IsQUIC(address) }
func (*lazyQUIC) Protocols() []int                  { return []int{ma.P_QUIC_V1} }
func (*lazyQUIC) Proxy() bool                       { return false }

func (q *lazyQUIC) Close() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed = true; q.real == nil {
		return nil
	}
	return errors.Join(q.real.(io.Closer).Close(), q.sockets.Close())
}
