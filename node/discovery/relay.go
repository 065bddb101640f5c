package discovery

import (
	"errors"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/relay"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	reservationLasts = time.Hour
	passTimeout      = 10 * time.Second
	// newcomerFor is how long an admin's call lets a node that is no member take a place.
	newcomerFor = time.Minute
	maxPlaces   = 2 * quorum.MaxNodes
	maxPasses   = 8192
)

// gate decides whom the relay serves. Members and users get circuits to members. An
// admin also gets one to a node that it is about to make a member.
type gate struct {
	*Service
	users     *lru.Cache[peer.ID, receipt.PublicKey] // who certified each connection's key
	newcomers *lru.Cache[peer.ID, time.Time]         // when an admin last asked for each
}

// startRelay lifts libp2p's limits of two minutes and 128 KiB for a circuit: a hold
// may last for days, and an object be of any size.
func (s *Service) startRelay() (_ *relay.Relay, err error) {
	g := &gate{Service: s}
	if g.users, err = lru.New[peer.ID, receipt.PublicKey](maxPasses); err != nil {
		return nil, err
	}
	if g.newcomers, err = lru.New[peer.ID, time.Time](quorum.MaxNodes); err != nil {
		return nil, err
	}
	s.host.Serve(swarm.PassProtocol, g.serve)
	return relay.New(s.host.Libp2p, relay.WithACL(g), relay.WithResources(relay.Resources{
		ReservationTTL: reservationLasts, MaxCircuits: swarm.MaxCircuits, BufferSize: 32 << 10,
		MaxReservations: maxPlaces, MaxReservationsPerIP: maxPlaces, MaxReservationsPerASN: maxPlaces,
	}))
}

func (g *gate) standing(key receipt.PublicKey) (user, admin bool) {
	r := g.roster()
	if r == nil {
		admin = key == g.config.Admin && key != receipt.PublicKey{}
		return admin, admin
	}
	u := r.User(key)
	return u != nil, u != nil && u.Admin
}

func (g *gate) serve(stream *swarm.Stream, connection receipt.PublicKey) {
	var pass wire.Pass
	stream.Within(passTimeout)
	if stream.Receive(&pass, swarm.MaxPass) != nil {
		return
	}
	newcomer, err := g.admit(&pass, connection)
	passage := &wire.Passage{Newcomer: newcomer}
	if err != nil {
		passage.Refusal = err.Error()
	}
	_ = stream.Send(passage) // the client dials again
}

func (g *gate) admit(pass *wire.Pass, connection receipt.PublicKey) (newcomer bool, err error) {
	// An empty node's admin may be founding any swarm.
	notary := receipt.Notary{Scheme: receipt.Ed25519{}}
	copy(notary.Swarm[:], pass.Hello.GetSwarm())
	if r := g.roster(); r != nil {
		notary = r.Notary()
	}
	key, err := journal.CheckHello(notary, pass.Hello, connection)
	if err != nil {
		return false, err
	}
	node, named := receipt.ParsePublicKey(pass.Node)
	user, admin := g.standing(key)
	switch newcomer = !g.serves(node); {
	case !user:
		return false, errors.New("it serves only the swarm's users")
	case !named || newcomer && !admin:
		return false, errors.New("it relays only to members")
	case newcomer:
		g.newcomers.Add(swarm.PeerID(node), time.Now())
	}
	g.users.Add(swarm.PeerID(connection), key)
	return newcomer, nil
}

func (g *gate) isNewcomer(p peer.ID) bool {
	asked, ok := g.newcomers.Peek(p)
	return ok && time.Since(asked) < newcomerFor
}

// AllowReserve implements [relay.ACLFilter].
func (g *gate) AllowReserve(p peer.ID, _ ma.Multiaddr) bool { return g.isMember(p) || g.isNewcomer(p) }

// AllowConnect implements [relay.ACLFilter].
func (g *gate) AllowConnect(from peer.ID, _ ma.Multiaddr, to peer.ID) bool {
	var user, admin bool
	if key, ok := g.users.Get(from); ok {
		user, admin = g.standing(key)
	}
	allowed := g.isMember(to) && (user || g.isMember(from)) || admin && g.isNewcomer(to)
	return allowed && g.host.MakeRoomForCircuits(to) == nil
}
