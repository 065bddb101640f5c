package discovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	dht "github.com/libp2p/go-libp2p-kad-dht"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	namespace = "location"
	// queryFor outlasts the 10 s for which the DHT waits on a silent member.
	queryFor       = 30 * time.Second
	restFor        = 3 * time.Second
	republishEvery = 10 * time.Minute
)

// table is the swarm's Kademlia DHT. It holds one value for each member: the location
// that the member signed. A bucket has room for all members, so a put reaches every
// one that is connected, and no lookup hangs on a few that may all lie.
type table struct {
	*dht.IpfsDHT
	service  *Service
	protocol protocol.ID
}

func dhtPrefix(r *roster.Roster) protocol.ID {
	return protocol.ID(fmt.Sprintf("/quorate/%x", r.Swarm()))
}

func dhtKey(node receipt.PublicKey) string { return "/" + namespace + "/" + string(node[:]) }

func (s *Service) openTable(r *roster.Roster) (t *table, err error) {
	t = &table{service: s, protocol: dhtPrefix(r) + "/kad/1.0.0"}
	t.IpfsDHT, err = dht.New(membersOnly{s.host.Libp2p, s.isMember},
		dht.Mode(dht.ModeServer), dht.ProtocolPrefix(dhtPrefix(r)), dht.BucketSize(quorum.MaxNodes),
		dht.NamespacedValidator(namespace, t), dht.DisableProviders(), dht.DisableAutoRefresh(),
		dht.RoutingTableFilter(func(_ any, p peer.ID) bool { return s.isMember(p) }),
		dht.QueryFilter(func(_ any, p peer.AddrInfo) bool { return s.isMember(p.ID) }),
		dht.AddressFilter(func([]ma.Multiaddr) []ma.Multiaddr { return nil }))
	return t, err
}

// membersOnly is the host as the DHT sees it. The DHT talks only to members, and only
// over the connections that there are: it never dials.
type membersOnly struct {
	host.Host
	isMember func(peer.ID) bool
}

func (h membersOnly) Connect(_ context.Context, p peer.AddrInfo) error {
	if !h.isMember(p.ID) || h.Network().Connectedness(p.ID) != network.Connected {
		return network.ErrNoConn
	}
	return nil
}

func (h membersOnly) NewStream(ctx context.Context, p peer.ID, protocols ...protocol.ID) (network.Stream, error) {
	if err := h.Connect(ctx, peer.AddrInfo{ID: p}); err != nil {
		return nil, err
	}
	return h.Host.NewStream(network.WithNoDial(ctx, "DHT"), p, protocols...)
}

func (h membersOnly) SetStreamHandler(p protocol.ID, handle network.StreamHandler) {
	h.Host.SetStreamHandler(p, func(s network.Stream) { handle(memberStream{s, h.isMember}) })
}

// memberStream checks at each read, since a stream can outlast a membership.
type memberStream struct {
	network.Stream
	isMember func(peer.ID) bool
}

func (s memberStream) Read(p []byte) (int, error) {
	n, err := s.Stream.Read(p)
	if !s.isMember(s.Conn().RemotePeer()) {
		return 0, errors.New("the peer is no member")
	}
	return n, err
}

func (t *table) check(key string, value []byte) (*swarm.Location, error) {
	signed := new(wire.Signed)
	if err := signed.UnmarshalVT(value); err != nil {
		return nil, err
	}
	l, err := t.service.host.CheckLocation(t.service.roster().Notary(), signed, t.service.serves)
	if err == nil && (key != dhtKey(l.Node) || len(value) != l.Signed.SizeVT()) {
		return nil, errors.New("the value is not just the location of the key's node")
	}
	return l, err
}

// Validate sees each value that is put here or found elsewhere, so it is also where
// the node learns of them.
func (t *table) Validate(key string, value []byte) error {
	l, err := t.check(key, value)
	if err == nil {
		t.service.host.Adopt(l)
	}
	return err
}

// Select returns the index of the newest value.
func (t *table) Select(key string, values [][]byte) (best int, _ error) {
	var highest uint64
	for i, value := range values {
		if l, err := t.check(key, value); err == nil && l.Sequence > highest {
			best, highest = i, l.Sequence
		}
	}
	return best, nil
}

// lookUp asks the members where one of them is.
func (t *table) lookUp(ctx context.Context, node receipt.PublicKey) {
	ctx, cancel := context.WithTimeout(ctx, queryFor)
	defer cancel()
	_, _ = t.GetValue(ctx, dhtKey(node)) // Validate has seen whatever was found
}

// publish puts the node's location whenever that changes, or there is someone new to
// hear it.
func (t *table) publish(ctx context.Context) {
	var (
		published *swarm.Location
		heard     []string
		at        time.Time
	)
	s, tries := t.service, backoff{least: look, most: 5 * time.Second}
	for wake.Sleep(ctx, look) {
		t.admit()
		own, audience := s.host.Location(s.config.Key.Public()), t.audience()
		unheard := slices.ContainsFunc(audience, func(conn string) bool { return !slices.Contains(heard, conn) })
		if own == nil || len(audience) == 0 || own == published && !unheard && time.Since(at) < republishEvery {
			tries.reset()
			s.news.Await(ctx, restFor)
			continue
		}
		if !tries.due() {
			continue
		}
		putting, cancel := context.WithTimeout(ctx, queryFor)
		err := t.PutValue(putting, dhtKey(own.Node), wire.Encode(own.Signed))
		if cancel(); err == nil {
			// A member that failed to answer has left the table.
			still := t.audience()
			published, at = own, time.Now()
			heard = slices.DeleteFunc(audience, func(conn string) bool { return !slices.Contains(still, conn) })
		}
	}
}

// admit adds connected members to the routing table. The DHT itself does that only
// when they connect, which may be before the roster has them.
func (t *table) admit() {
	for _, m := range t.service.inService() {
		id := swarm.PeerID(m.Key)
		if speaks, _ := t.Host().Peerstore().FirstSupportedProtocol(id, t.protocol); speaks != "" && t.service.host.Connected(m) {
			_, _ = t.RoutingTable().TryAddPeer(id, true, false) // the next look tries again
		}
	}
}

// audience returns the ids of the connections to the members in the routing table.
func (t *table) audience() (conns []string) {
	for _, p := range t.RoutingTable().ListPeers() {
		for _, conn := range t.Host().Network().ConnsToPeer(p) {
			if t.service.isMember(p) {
				conns = append(conns, conn.ID())
			}
		}
	}
	return conns
}
