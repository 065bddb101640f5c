package swarm

import (
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	rcmgr "github.com/libp2p/go-libp2p/p2p/host/resource-manager"
	"github.com/libp2p/go-libp2p/x/rate"
)

// Each client process is one connection, and many may share an address. libp2p's
// defaults of 8 for an address and one new one in 5 s would stop a simple script.
const (
	maxConnections    = 8192
	maxFromOneAddress = 1024
	newPerSecond      = 500
	maxStreamsPerPeer = 64
	maxConnsPerPeer   = 8

	// MaxCircuits is how many connections a relay carries to one node.
	MaxCircuits = maxFromOneAddress
)

// newLimits returns limits that are the same on every machine.
func newLimits() (network.ResourceManager, error) {
	limits := rcmgr.PartialLimitConfig{
		System:      rcmgr.ResourceLimits{ConnsInbound: maxConnections},
		Transient:   rcmgr.ResourceLimits{ConnsInbound: maxFromOneAddress},
		PeerDefault: rcmgr.ResourceLimits{ConnsInbound: maxConnsPerPeer, StreamsInbound: maxStreamsPerPeer, Memory: 64 << 20},
	}.Build(rcmgr.InfiniteLimits)
	const oneIPv4, oneIPv6Site = 32, 56
	pace := rate.Limit{RPS: newPerSecond, Burst: maxFromOneAddress}
	return rcmgr.NewResourceManager(rcmgr.NewFixedLimiter(limits), rcmgr.WithMetricsDisabled(),
		rcmgr.WithLimitPerSubnet(
			[]rcmgr.ConnLimitPerSubnet{{PrefixLength: oneIPv4, ConnCount: maxFromOneAddress}},
			[]rcmgr.ConnLimitPerSubnet{{PrefixLength: oneIPv6Site, ConnCount: maxFromOneAddress}}),
		rcmgr.WithConnRateLimiters(&rate.Limiter{SubnetRateLimiter: rate.SubnetLimiter{
			IPv4SubnetLimits: []rate.SubnetLimit{{PrefixLength: oneIPv4, Limit: pace}},
			IPv6SubnetLimits: []rate.SubnetLimit{{PrefixLength: oneIPv6Site, Limit: pace}},
			GracePeriod:      time.Minute,
		}}))
}

// MakeRoomForCircuits raises the limits of a connected peer that is a relay, or is
// behind this one. Each circuit is a stream with a window of its own, and they must
// not crowd out the peer's other streams.
func (h *Host) MakeRoomForCircuits(p peer.ID) error {
	return h.network.ResourceManager().ViewPeer(p, func(scope network.PeerScope) error {
		wide := rcmgr.ResourceLimits{ConnsInbound: maxConnsPerPeer, StreamsInbound: MaxCircuits + maxStreamsPerPeer, Memory: 512 << 20}
		scope.(rcmgr.ResourceScopeLimiter).SetLimit(wide.Build(rcmgr.NewFixedLimiter(rcmgr.InfiniteLimits).GetSystemLimits()))
		return nil
	})
}
