package discovery

import (
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/discovery/mdns"
	ma "github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"
)

const (
	mdnsService = "_quorate._udp"
	// neighbourFor is how long a member is dialed where the local network said it is.
	neighbourFor = time.Hour
)

func (s *Service) startMDNS() error {
	service := mdns.NewMdnsService(s.host.Libp2p, mdnsService, neighbours{s})
	s.closers = append(s.closers, service)
	return service.Start()
}

// neighbours takes what mDNS finds. Anyone on the network can send that, so it counts
// only as a guess at a member's address on a private network, which the handshake tests.
type neighbours struct{ *Service }

// HandlePeerFound implements [mdns.Notifee].
func (n neighbours) HandlePeerFound(found peer.AddrInfo) {
	if n.isMember(found.ID) {
		n.host.Suggest(found.ID, ma.FilterAddrs(found.Addrs, manet.IsPrivateAddr), neighbourFor)
	}
}
