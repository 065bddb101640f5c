// Package swarm is the libp2p side of nodes and clients: TCP with TLS 1.3 and yamux,
// QUIC, and circuits through relays. It contacts no peer by itself, and dials only
// addresses that the roster, the operator or the node in question gave.
package swarm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/event"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/core/sec"
	basichost "github.com/libp2p/go-libp2p/p2p/host/basic"
	blankhost "github.com/libp2p/go-libp2p/p2p/host/blank"
	"github.com/libp2p/go-libp2p/p2p/host/eventbus"
	"github.com/libp2p/go-libp2p/p2p/host/peerstore/pstoremem"
	"github.com/libp2p/go-libp2p/p2p/muxer/yamux"
	libp2pswarm "github.com/libp2p/go-libp2p/p2p/net/swarm"
	"github.com/libp2p/go-libp2p/p2p/net/upgrader"
	libp2ptls "github.com/libp2p/go-libp2p/p2p/security/tls"
	"github.com/libp2p/go-libp2p/p2p/transport/tcp"
	ma "github.com/multiformats/go-multiaddr"
	"github.com/multiformats/go-multistream"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/roster"
)

// The protocols, each with the version of its wire format.
const (
	AccessProtocol   protocol.ID = "/quorate/access/1"
	OwnerProtocol    protocol.ID = "/quorate/owner/1"
	RaftProtocol     protocol.ID = "/quorate/raft/1"
	FoundingProtocol protocol.ID = "/quorate/founding/1"
	QueryProtocol    protocol.ID = "/quorate/query/1"
	TimingProtocol   protocol.ID = "/quorate/timing/1"
	LogProtocol      protocol.ID = "/quorate/log/1"
	WitnessProtocol  protocol.ID = "/quorate/witness/1"
	SecondProtocol   protocol.ID = "/quorate/second/1"
	CopyProtocol     protocol.ID = "/quorate/copy/1"
	RestoreProtocol  protocol.ID = "/quorate/restore/1"
	StepProtocol     protocol.ID = "/quorate/step/1"
	PassProtocol     protocol.ID = "/quorate/pass/1"
	VerdictProtocol  protocol.ID = "/quorate/verdict/1"
	EventsProtocol   protocol.ID = "/quorate/events/1"
	ComputeProtocol  protocol.ID = "/quorate/compute/1"
	ModuleProtocol   protocol.ID = "/quorate/module/1"
	BulkProtocol     protocol.ID = "/quorate/bulk/1"
	AttestProtocol   protocol.ID = "/quorate/attest/1"
)

// Dialer opens streams to nodes. It is all that a client needs of libp2p.
type Dialer struct {
	network  *libp2pswarm.Swarm
	book     *addressBook
	key      receipt.PublicKey
	user     atomic.Pointer[journal.Sender] // nil on a node
	circuits *circuits
}

// NewDialer returns a dialer that is known by key, and listens nowhere.
func NewDialer(key receipt.Key) (*Dialer, error) {
	return newDialer(key, eventbus.NewBus(), &network.NullResourceManager{})
}

func newDialer(key receipt.Key, bus event.Bus, limits network.ResourceManager) (*Dialer, error) {
	private, err := crypto.UnmarshalEd25519PrivateKey(key.Private())
	if err != nil {
		return nil, err
	}
	id := PeerID(key.Public())
	peers, err := pstoremem.NewPeerstore()
	if err != nil {
		return nil, err
	}
	d := &Dialer{key: key.Public(), book: &addressBook{certifiedPeerstore: peers, entries: map[peer.ID]entry{}}}
	muxers := []upgrader.StreamMuxer{{ID: yamux.ID, Muxer: yamux.DefaultTransport}}
	tls, err := libp2ptls.New(libp2ptls.ID, private, muxers)
	if err = errors.Join(err, peers.AddPrivKey(id, private), peers.AddPubKey(id, private.GetPublic())); err != nil {
		return nil, errors.Join(err, peers.Close())
	}
	d.network, err = libp2pswarm.NewSwarm(id, d.book, bus, libp2pswarm.WithResourceManager(limits),
		libp2pswarm.WithDialRanker(d.book.rank), libp2pswarm.WithMultiaddrResolver(newResolver()),
		libp2pswarm.WithIPv6BlackHoleSuccessCounter(nil), libp2pswarm.WithUDPBlackHoleSuccessCounter(nil))
	if err != nil {
		return nil, errors.Join(err, peers.Close())
	}
	// A node would wait seconds for an answer to its identify streams.
	d.network.SetStreamHandler(func(s network.Stream) { _ = s.Reset() })
	upgrade, err := upgrader.New([]sec.SecureTransport{tls}, muxers, nil, limits, nil)
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	// With port reuse, a second node could bind the same port unnoticed.
	transport, err := tcp.NewTCPTransport(upgrade, limits, nil, tcp.DisableReuseport())
	if err == nil {
		d.circuits = &circuits{d, upgrade, sync.OnceValue(func() host.Host { return blankhost.NewBlankHost(d.network, blankhost.WithEventBus(bus)) })}
		err = errors.Join(d.network.AddTransport(transport), d.network.AddTransport(d.circuits),
			d.network.AddTransport(&lazyQUIC{key: key, private: private, limits: limits}))
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// Connect returns a connection to a node, dialing if there is none. It passes by
// libp2p's back-off, which would shun a restarted node for seconds. A member without
// an address is dialed wherever it is known to be.
func (d *Dialer) Connect(ctx context.Context, m roster.Member) (network.Conn, error) {
	id := PeerID(m.Key)
	if m.Address != "" {
		address, err := ma.NewMultiaddr(m.Address)
		if err != nil {
			return nil, fmt.Errorf("the address %q is not a multiaddr: %w", m.Address, err)
		}
		d.book.update(id, func(e *entry) { e.rostered = address })
	}
	// A forced direct dial would pass it by too, but panics if the dialer is closed under it.
	d.network.Backoff().Clear(id)
	conn, err := d.network.DialPeer(ctx, id)
	if failed, ok := errors.AsType[*libp2pswarm.DialError](err); ok && len(failed.DialErrors) > 0 {
		err = failed.DialErrors[0].Cause
	} else if errors.Is(err, libp2pswarm.ErrNoGoodAddresses) {
		err = fmt.Errorf("%s stands for no address that can be dialed", m.Address)
	}
	return conn, err
}

// Connected reports whether there is a connection to a node.
func (d *Dialer) Connected(m roster.Member) bool {
	return d.network.Connectedness(PeerID(m.Key)) == network.Connected
}

// Open returns a stream to a node. The protocol is agreed on with the first
// message, which saves a round trip.
func (d *Dialer) Open(ctx context.Context, m roster.Member, p protocol.ID) (*Stream, error) {
	conn, err := d.Connect(ctx, m)
	if err != nil {
		return nil, err
	}
	s, err := conn.NewStream(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.SetProtocol(p); err != nil {
		return nil, errors.Join(err, s.Reset())
	}
	return newStream(s, proposal{multistream.NewMSSelect(s, p), p}), nil
}

// proposal is a stream whose protocol the other end has yet to accept.
type proposal struct {
	io.ReadWriter
	id protocol.ID
}

func (p proposal) Read(to []byte) (int, error) {
	n, err := p.ReadWriter.Read(to)
	return n, p.explain(err)
}

func (p proposal) Write(from []byte) (int, error) {
	n, err := p.ReadWriter.Write(from)
	return n, p.explain(err)
}

// explain knows a refusal in both its forms. The other end says no, takes the first message
// for another proposal, and resets the stream, which may overtake its answer.
func (p proposal) explain(err error) error {
	if err == nil {
		return nil
	}
	reset, _ := errors.AsType[*network.StreamError](err)
	if reset != nil && reset.ErrorCode == network.StreamProtocolNegotiationFailed || errors.Is(err, multistream.ErrNotSupported[protocol.ID]{}) {
		return fmt.Errorf("it does not speak %s: it is empty, or runs another release; if so, upgrade the older one", p.id)
	}
	return err
}

// Close ends all connections.
func (d *Dialer) Close() error { return errors.Join(d.network.Close(), d.book.Close()) }

// Host is a dialer that also listens, and serves protocols.
type Host struct {
	*Dialer
	// Libp2p is for the libraries that run on the host.
	Libp2p *basichost.BasicHost
}

// Listen starts a host that is known by key.
func Listen(key receipt.Key, addresses []string) (*Host, error) {
	limits, err := newLimits()
	if err != nil {
		return nil, err
	}
	bus := eventbus.NewBus()
	d, err := newDialer(key, bus, limits)
	if err != nil {
		return nil, errors.Join(err, limits.Close())
	}
	basic, err := basichost.NewHost(d.network, &basichost.HostOpts{EventBus: bus, UserAgent: "quorate"})
	if err != nil {
		return nil, errors.Join(err, d.Close(), limits.Close())
	}
	d.circuits.host = func() host.Host { return basic }
	basic.Start()
	h := &Host{d, basic}
	for _, text := range addresses {
		err := CheckListen(text)
		if err == nil {
			err = d.network.AddListenAddr(ma.StringCast(text))
		}
		if err != nil {
			return nil, errors.Join(fmt.Errorf("listen on %s: %w", text, err), h.Close())
		}
	}
	return h, nil
}

// Serve handles each stream of a protocol in a goroutine of its own, and closes the
// stream afterwards. The handler is given the key of the connection's other end.
func (h *Host) Serve(p protocol.ID, handle func(*Stream, receipt.PublicKey)) {
	h.Libp2p.SetStreamHandler(p, func(s network.Stream) {
		stream := newStream(s, s)
		defer stream.Close()
		if key, err := KeyOf(s.Conn().RemotePeer()); err == nil {
			handle(stream, key)
		}
	})
}

// Close stops listening and ends all connections.
func (h *Host) Close() error { return h.Libp2p.Close() }
