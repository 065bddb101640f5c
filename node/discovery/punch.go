package discovery

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/event"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/protocol/holepunch"
	ma "github.com/multiformats/go-multiaddr"
	"golang.org/x/time/rate"

	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/quorum"
)

// punchFor is how long the addresses that a member gave for a hole punch are dialed.
const punchFor = 15 * time.Second

// puncher lets two members that are both behind NAT leave their relay. Only QUIC can:
// a TCP hole needs a shared port, on which a second node could listen unnoticed.
type puncher struct {
	*Service
	pace *rate.Limiter // of punches, since each has the node send to addresses of the other's choice

	mu   sync.Mutex
	seen map[peer.ID]ma.Multiaddr // where each member or relay sees this node's QUIC port
}

// goBehindNAT has the node reached through relays, and through holes where it can.
func (s *Service) goBehindNAT() error {
	p := &puncher{Service: s, pace: rate.NewLimiter(1, quorum.MaxNodes), seen: map[peer.ID]ma.Multiaddr{}}
	identified, err := s.host.Libp2p.EventBus().Subscribe(new(event.EvtPeerIdentificationCompleted))
	if err != nil {
		return err
	}
	s.workers.Go(func() { p.observe(identified) })
	service, err := holepunch.NewService(s.host.Libp2p, s.host.Libp2p.IDService(), p.addresses, holepunch.WithAddrFilter(p))
	if err != nil {
		return fmt.Errorf("start hole punching: %w", err)
	}
	s.closers = append(s.closers, service)
	return s.host.AcceptCircuits()
}

func (p *puncher) observe(identified event.Subscription) {
	defer func() { _ = identified.Close() }()
	for {
		select {
		case <-p.ctx.Done():
			return
		case e := <-identified.Out():
			// Only peers that the node chose to dial are heard.
			if e := e.(event.EvtPeerIdentificationCompleted); e.Conn.Stat().Direction == network.DirOutbound && swarm.IsQUIC(e.ObservedAddr) {
				p.mu.Lock()
				p.seen[e.Peer] = e.ObservedAddr
				p.mu.Unlock()
			}
		}
	}
}

// addresses returns where the node is seen from outside, and then where it listens,
// for a member behind the same NAT.
func (p *puncher) addresses() (addresses []ma.Multiaddr) {
	p.mu.Lock()
	for observer, address := range p.seen {
		if p.host.Libp2p.Network().Connectedness(observer) == network.Connected && !slices.ContainsFunc(addresses, address.Equal) {
			addresses = append(addresses, address)
		}
	}
	p.mu.Unlock()
	return append(addresses, ma.FilterAddrs(p.host.Libp2p.Addrs(), swarm.IsQUIC)...)
}

// FilterLocal implements [holepunch.AddrFilter].
func (p *puncher) FilterLocal(with peer.ID, addresses []ma.Multiaddr) []ma.Multiaddr {
	if !p.isMember(with) {
		return nil
	}
	return addresses
}

// FilterRemote implements [holepunch.AddrFilter].
func (p *puncher) FilterRemote(with peer.ID, addresses []ma.Multiaddr) []ma.Multiaddr {
	if !p.isMember(with) || !p.pace.Allow() {
		return nil
	}
	return p.host.Suggest(with, ma.FilterAddrs(addresses, swarm.IsQUIC), punchFor)
}
