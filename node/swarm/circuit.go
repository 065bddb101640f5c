package swarm

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/core/transport"
	circuit "github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/client"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// MaxPass is the largest request or answer of [PassProtocol].
const MaxPass = 1 << 10

// ActFor lets the dialer show a user's certificate to relays, which serve no stranger.
// A node's own dialer needs none.
func (d *Dialer) ActFor(notary receipt.Notary, user receipt.Key) {
	d.user.Store(journal.NewSender(notary, user, d.key))
}

// circuits is the transport to nodes behind relays. The connection inside a circuit
// has its own TLS, so a relay can drop it but neither read nor change it.
type circuits struct {
	dialer   *Dialer
	upgrader transport.Upgrader
	host     func() host.Host
}

func (c *circuits) Dial(ctx context.Context, address ma.Multiaddr, p peer.ID) (transport.CapableConn, error) {
	where, relay, ok := splitCircuit(address)
	node, err := KeyOf(p)
	if !ok || err != nil {
		return nil, fmt.Errorf("%s names no relay", address)
	}
	// What a node says of its relay's address counts only for want of anything better.
	via := roster.Member{Key: relay}
	if c.dialer.book.lookUp(PeerID(relay)).rostered == nil {
		via.Address = where.String()
	}
	passage, err := c.pass(ctx, via, node)
	if err != nil {
		return nil, fmt.Errorf("its relay: %w", err)
	}
	const newcomerTries, pause = 16, 250 * time.Millisecond
	for try := 1; ; try++ {
		conn, err := c.dialOnce(ctx, address, p)
		if err == nil || !passage.Newcomer || try == newcomerTries {
			return conn, err
		}
		if !wake.Sleep(ctx, pause) {
			return nil, err
		}
	}
}

// pass connects to a relay, and shows it the user's certificate if there is a user.
func (c *circuits) pass(ctx context.Context, relay roster.Member, node receipt.PublicKey) (*wire.Passage, error) {
	passage, user := new(wire.Passage), c.dialer.user.Load()
	if _, err := c.dialer.Connect(ctx, relay); err != nil || user == nil {
		return passage, err
	}
	stream, err := c.dialer.Open(ctx, relay, PassProtocol)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	defer stream.Bind(ctx)()
	if err = stream.Send(&wire.Pass{Hello: user.Hello(0), Node: node[:]}); err == nil {
		err = stream.Receive(passage, MaxPass)
	}
	if err == nil && passage.Refusal != "" {
		err = fmt.Errorf("%q", passage.Refusal)
	}
	return passage, err
}

// dialOnce uses a libp2p client of its own. A shared one asks one relay at a time,
// and waits a minute for each, so a silent relay would block the rest.
func (c *circuits) dialOnce(ctx context.Context, address ma.Multiaddr, p peer.ID) (transport.CapableConn, error) {
	h := &boundHost{Host: c.host(), dial: ctx, unbind: func() bool { return false }}
	client, err := circuit.New(h, c.upgrader)
	if err != nil {
		return nil, err
	}
	conn, err := client.Dial(ctx, address, p)
	h.unbind()
	_ = client.Close() // it never fails, and leaves the connection open
	return conn, err
}

// boundHost resets the stream to a relay when the dial is given up.
type boundHost struct {
	host.Host
	dial   context.Context
	unbind func() bool
}

func (h *boundHost) NewStream(ctx context.Context, p peer.ID, protocols ...protocol.ID) (network.Stream, error) {
	s, err := h.Host.NewStream(ctx, p, protocols...)
	if err == nil {
		h.unbind = context.AfterFunc(h.dial, func() { _ = s.Reset() })
	}
	return s, err
}

// RemoveStreamHandler keeps the end of a dial's client from ending the host's listener.
func (*boundHost) RemoveStreamHandler(protocol.ID) {}

func (c *circuits) Listen(address ma.Multiaddr) (transport.Listener, error) {
	client, err := circuit.New(c.host(), c.upgrader)
	if err != nil {
		return nil, err
	}
	listener, err := client.Listen(address)
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	client.Start()
	return listener, nil
}

func (*circuits) CanDial(address ma.Multiaddr) bool              { return IsCircuit(address) }
func (*circuits) SkipResolve(context.Context, ma.Multiaddr) bool { return true }
func (*circuits) Protocols() []int                               { return []int{ma.P_CIRCUIT} }
func (*circuits) Proxy() bool                                    { return true }

// AcceptCircuits is for a host that others cannot dial. It may be called once.
func (h *Host) AcceptCircuits() error {
	h.book.behindNAT.Store(true)
	return h.network.AddListenAddr(ma.StringCast("/p2p-circuit"))
}

// BehindNAT reports whether the host accepts circuits.
func (h *Host) BehindNAT() bool { return h.book.behindNAT.Load() }
