package discovery

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	circuit "github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/client"

	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/roster"
)

const dialFor = 5 * time.Second

// The ways in which a member can be connected.
const direct, relayed = "direct", "relayed"

// tendAll runs one [tender] for each other member or, until there are any, for each relay.
func (s *Service) tendAll() {
	tended := map[roster.Member]context.CancelFunc{}
	for {
		wanted, pause := s.inService(), look
		if len(wanted) == 0 {
			wanted, pause = s.relays, look/10 // a new swarm can elect no leader until its nodes connect
		}
		maps.DeleteFunc(tended, func(m roster.Member, stop context.CancelFunc) bool {
			gone := !slices.Contains(wanted, m)
			if gone {
				stop()
			}
			return gone
		})
		for _, m := range wanted {
			if tended[m] == nil && m.Key != s.config.Key.Public() {
				var ctx context.Context
				ctx, tended[m] = context.WithCancel(s.ctx)
				s.workers.Go(func() { (&tender{Service: s, member: m, id: swarm.PeerID(m.Key)}).run(ctx) })
			}
		}
		if !wake.Sleep(s.ctx, pause) {
			return
		}
	}
}

// tender keeps a connection to one member, and says when that comes and goes.
type tender struct {
	*Service
	member roster.Member
	id     peer.ID

	way        string // how it was last connected; empty while it is away
	reservedOn string // the connection over which the node took a place at its relay
	renewAt    time.Time
	refused    bool // by its relay, and the log has said so
}

func (t *tender) run(ctx context.Context) {
	dials := backoff{least: look / 2, most: 2 * time.Second}
	lookUps := backoff{least: time.Second, most: 30 * time.Second}
	shortcuts := backoff{least: 2 * time.Second, most: 5 * time.Minute}
	var dialedWith *swarm.Location
	changed := wake.New()
	ring := func(_ network.Network, conn network.Conn) {
		if conn.RemotePeer() == t.id {
			changed.Ring()
		}
	}
	watcher := &network.NotifyBundle{ConnectedF: ring, DisconnectedF: ring}
	t.host.Libp2p.Network().Notify(watcher)
	defer t.host.Libp2p.Network().StopNotify(watcher)
	for ok := true; ok; ok = wake.Sleep(ctx, look) {
		location := t.host.Location(t.member.Key)
		if location != dialedWith {
			dialedWith = location
			dials.reset()
		}
		if !t.host.Connected(t.member) && !dials.due() {
			continue
		}
		step, cancel := context.WithTimeout(ctx, dialFor)
		conn, err := t.host.Connect(step, t.member)
		if ctx.Err() == nil {
			t.report(conn, err)
		}
		switch {
		case err != nil:
			if table := t.table.Load(); table != nil && lookUps.due() {
				t.workers.Go(func() { table.lookUp(ctx, t.member.Key) })
			}
		case !swarm.IsCircuit(conn.RemoteMultiaddr()):
			dials.reset()
			lookUps.reset()
			shortcuts.reset()
			t.reserve(step, conn)
		case t.host.BehindNAT() && shortcuts.due():
			// The member got here first, through a relay, but may well be dialable itself.
			_, _ = t.host.Libp2p.Network().DialPeer(network.WithForceDirectDial(step, "leave the relay"), t.id)
		}
		if cancel(); t.way == direct && !t.refused {
			t.news.Ring()
			changed.Await(ctx, reservationLasts/8)
		}
	}
}

func (t *tender) report(conn network.Conn, err error) {
	way := ""
	if err == nil {
		if way = direct; swarm.IsCircuit(conn.RemoteMultiaddr()) {
			way = relayed
		}
	}
	switch {
	case way == t.way:
	case err != nil:
		t.config.Log.Warn("a member is away", "member", t.member.Name, "error", err)
	default:
		t.config.Log.Info("connected to a member", "member", t.member.Name, "way", way, "address", conn.RemoteMultiaddr().String())
	}
	if t.way = way; way != direct {
		t.setReserved(t.member.Key, false)
	}
}

// reserve keeps a place at the member's relay, if the node needs one. A place ends
// with the connection, or after an hour.
func (t *tender) reserve(ctx context.Context, conn network.Conn) {
	if !t.host.BehindNAT() || conn.ID() == t.reservedOn && time.Now().Before(t.renewAt) {
		return
	}
	err := t.host.MakeRoomForCircuits(t.id)
	if err == nil {
		_, err = circuit.Reserve(network.WithNoDial(ctx, "it is connected"), t.host.Libp2p, peer.AddrInfo{ID: t.id})
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return // another tender may have taken over
	}
	if err == nil {
		t.reservedOn, t.renewAt = conn.ID(), time.Now().Add(reservationLasts/4)
	} else if !t.refused {
		t.config.Log.Info("a member does not relay for this node yet", "member", t.member.Name, "error", err)
	}
	t.refused = err != nil
	t.setReserved(t.member.Key, err == nil)
}
