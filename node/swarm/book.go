package swarm

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	libp2pswarm "github.com/libp2p/go-libp2p/p2p/net/swarm"
	ma "github.com/multiformats/go-multiaddr"
	madns "github.com/multiformats/go-multiaddr-dns"
	manet "github.com/multiformats/go-multiaddr/net"

	"github.com/quorate/quorate/crypto/receipt"
)

// addressBook decides where a peer is dialed. What libp2p hears by itself, from
// identify or the DHT, goes to the embedded store and is never used.
type addressBook struct {
	certifiedPeerstore
	behindNAT atomic.Bool

	mu      sync.Mutex
	entries map[peer.ID]entry
}

type certifiedPeerstore interface {
	peerstore.Peerstore
	peerstore.CertifiedAddrBook
}

// entry is all the places at which one node may be.
type entry struct {
	rostered ma.Multiaddr   // by the admins
	told     []ma.Multiaddr // by whoever runs this process
	location *Location      // by the node itself
	leads    []ma.Multiaddr // by hole punching or mDNS
	leadsEnd time.Time
}

func (b *addressBook) lookUp(p peer.ID) entry {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.entries[p]
}

func (b *addressBook) update(p peer.ID, change func(*entry)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.entries[p]
	change(&e)
	b.entries[p] = e
}

func (b *addressBook) Addrs(p peer.ID) []ma.Multiaddr {
	e := b.lookUp(p)
	var claimed []ma.Multiaddr
	if e.location != nil {
		claimed = append(claimed, e.location.addresses...)
	}
	if time.Now().Before(e.leadsEnd) {
		claimed = append(claimed, e.leads...)
	}
	// A node on another machine may not point at this one's own services.
	local := manet.IsIPLoopback(e.rostered)
	claimed = slices.DeleteFunc(claimed, func(a ma.Multiaddr) bool { return isLinkLocal(a) || manet.IsIPLoopback(a) && !local })
	all := slices.Concat(e.told, claimed)
	if e.rostered != nil {
		all = append(all, e.rostered)
	}
	if b.behindNAT.Load() {
		// Only a QUIC connection shows which hole the NAT has made for the node, and
		// the roster names one address. Nodes usually have both on one port.
		for _, a := range all {
			if len(a) == 2 && a[1].Code() == ma.P_TCP {
				all = append(all, a[:1:1].Encapsulate(ma.StringCast("/udp/"+a[1].Value()+"/quic-v1")))
			}
		}
	}
	return all
}

func (b *addressBook) PeerInfo(p peer.ID) peer.AddrInfo {
	return peer.AddrInfo{ID: p, Addrs: b.Addrs(p)}
}

// rank tries TCP first, which costs the least, then QUIC, and then one relay after
// another. libp2p skips a delay once all earlier dials have failed.
func (b *addressBook) rank(addresses []ma.Multiaddr) []network.AddrDelay {
	const step = 250 * time.Millisecond
	ranked := make([]network.AddrDelay, len(addresses))
	nextRelay := 2 * step
	for i, a := range addresses {
		ranked[i].Addr = a
		if IsCircuit(a) {
			ranked[i].Delay, nextRelay = nextRelay, nextRelay+step
		} else if IsQUIC(a) != b.behindNAT.Load() {
			ranked[i].Delay = step
		}
	}
	return ranked
}

// Tell adds the address of a node, in the form that `quorate node` prints, to those
// at which it is dialed. It returns the node's key.
func (d *Dialer) Tell(address string) (receipt.PublicKey, error) {
	where, key, err := ParseAddress(address)
	if err == nil {
		d.book.update(PeerID(key), func(e *entry) { e.told = append(e.told, ma.StringCast(where)) })
	}
	return key, err
}

// Suggest has a node dialed at a few more addresses for a while, in place of those
// suggested before. They are passed on to nobody. It returns the ones that it took.
func (h *Host) Suggest(node peer.ID, addresses []ma.Multiaddr, lasting time.Duration) []ma.Multiaddr {
	addresses = ma.FilterAddrs(addresses, func(a ma.Multiaddr) bool { return isDirect(a) && manet.IsThinWaist(a) })
	addresses = addresses[:min(len(addresses), MaxAddresses)]
	h.book.update(node, func(e *entry) { e.leads, e.leadsEnd = addresses, time.Now().Add(lasting) })
	return addresses
}

// resolver keeps a name from standing for many hosts, or for link-local ones.
type resolver struct{ libp2pswarm.ResolverFromMaDNS }

func newResolver() resolver {
	return resolver{libp2pswarm.ResolverFromMaDNS{Resolver: madns.DefaultResolver}}
}

func (r resolver) ResolveDNSComponent(ctx context.Context, name ma.Multiaddr, limit int) ([]ma.Multiaddr, error) {
	found, err := r.ResolverFromMaDNS.ResolveDNSComponent(ctx, name, min(limit, MaxAddresses))
	return slices.DeleteFunc(found, isLinkLocal), err
}
