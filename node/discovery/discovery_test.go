package discovery

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/libp2p/go-libp2p-kad-dht/pb"
	record "github.com/libp2p/go-libp2p-record"
	"github.com/libp2p/go-libp2p/core/peer"
	circuit "github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/client"
	ma "github.com/multiformats/go-multiaddr"
	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

const echoProtocol = "/test/echo"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// world is a swarm whose roster has no addresses, so its nodes know only what they
// are told, and what they find.
type world struct {
	*rostertest.Swarm
	t *testing.T
}

func newWorld(t *testing.T) world {
	t.Parallel()
	return world{rostertest.New(receipt.Ed25519{}, 4), t}
}

func (w world) host(name string) *swarm.Host {
	h, err := swarm.Listen(rostertest.Key(name), []string{"/ip4/127.0.0.1/tcp/0"})
	check(w.t, err)
	w.t.Cleanup(func() { check(w.t, h.Close()) })
	h.Serve(echoProtocol, func(s *swarm.Stream, _ receipt.PublicKey) {
		var message wire.Signed
		if s.Receive(&message, wire.MaxFrame) == nil {
			_ = s.Send(&message)
		}
	})
	return h
}

func (w world) empty(name string, options Options) *Service {
	s, err := Start(Config{
		Options: options, Host: w.host(name), Key: rostertest.Key(name), Admin: w.Admin.Public(),
		Home: home.At(w.t.TempDir()), Log: slog.New(slog.DiscardHandler),
	})
	check(w.t, err)
	w.t.Cleanup(func() { check(w.t, s.Close()) })
	return s
}

func (w world) member(name string, options Options) *Service {
	disk, err := store.Open(w.t.TempDir(), slog.New(slog.DiscardHandler))
	check(w.t, err)
	w.t.Cleanup(func() { check(w.t, disk.Close()) })
	k, err := keeper.Found(disk, w.Roster)
	check(w.t, err)
	s := w.empty(name, options)
	check(w.t, s.Join(k, func() {}))
	return s
}

func (s *Service) asMember() roster.Member {
	return roster.Member{Key: s.config.Key.Public(), Address: s.address}
}

// echo sends a message to a node and back, from a new process of a user or of nobody.
func (w world) echo(user string, to *Service, size int) error {
	d, err := swarm.NewDialer(home.NewKey())
	check(w.t, err)
	w.t.Cleanup(func() { check(w.t, d.Close()) })
	if user != "" {
		d.ActFor(w.Roster.Notary(), rostertest.Key(user))
	}
	stream, err := d.Open(w.t.Context(), to.asMember(), echoProtocol)
	if err != nil {
		return err
	}
	conn, err := d.Connect(w.t.Context(), to.asMember())
	if check(w.t, err); conn.Stat().Limited || !swarm.IsCircuit(conn.RemoteMultiaddr()) {
		w.t.Errorf("the connection to %s is %+v", conn.RemoteMultiaddr(), conn.Stat())
	}
	check(w.t, stream.Send(&wire.Signed{Body: make([]byte, size)}))
	return stream.Receive(new(wire.Signed), wire.MaxFrame)
}

func refused(t *testing.T, err error, why string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), why) {
		t.Errorf("got %v, want a refusal with %q", err, why)
	}
}

func TestRelayCarriesOnlyMembersAndUsersToMembers(t *testing.T) {
	w := newWorld(t)
	w.AddUser("alice", 0, "")
	relay := w.member("n1", Options{})
	behind := Options{Relays: []string{relay.Address()}}
	hidden, outsider := w.member("n2", behind), w.empty("outsider", behind)
	eventually(t, "the hidden node has a place", func() bool { return len(hidden.circuitAddresses()) == 1 })

	check(t, w.echo("alice", hidden, 3<<20))
	for range 100 { // these stay open, and are more than the streams of an ordinary peer
		check(t, w.echo("alice", hidden, 1))
	}
	refused(t, w.echo("", hidden, 1), "PERMISSION_DENIED")
	refused(t, w.echo("mallory", hidden, 1), "only the swarm's users")
	refused(t, w.echo("alice", outsider, 1), "only to members")
	_, err := circuit.Reserve(t.Context(), outsider.host.Libp2p, peer.AddrInfo{ID: relay.host.Libp2p.ID()})
	refused(t, err, "PERMISSION_DENIED")

	// An admin may bring in a node, but that opens it to nobody else.
	check(t, w.echo("admin", outsider, 1))
	refused(t, w.echo("alice", outsider, 1), "only to members")
	_, err = hidden.host.Connect(t.Context(), outsider.asMember())
	refused(t, err, "PERMISSION_DENIED")

	check(t, relay.keeper.Load().Extend([]*wire.SignedChange{w.Change(&wire.Change{Kind: &wire.Change_RemoveUser{RemoveUser: "alice"}})}))
	refused(t, w.echo("alice", hidden, 1), "only the swarm's users")
}

// put writes a value straight to a node's part of the DHT.
func put(ctx context.Context, from *swarm.Host, to *Service, node receipt.PublicKey, location *wire.Signed) error {
	if _, err := from.Connect(ctx, to.asMember()); err != nil {
		return err
	}
	stream, err := from.Libp2p.NewStream(ctx, to.host.Libp2p.ID(), to.table.Load().protocol)
	if err != nil {
		return err
	}
	defer func() { _ = stream.Reset() }()
	message := pb.NewMessage(pb.Message_PUT_VALUE, []byte(dhtKey(node)), 0)
	message.Record = record.MakePutRecord(dhtKey(node), wire.Encode(location))
	if _, err := protodelim.MarshalTo(stream, message); err != nil {
		return err
	}
	_, err = io.ReadFull(stream, make([]byte, 1))
	return err
}

func TestDHTTakesOnlyAMembersOwnWordFromAMember(t *testing.T) {
	w := newWorld(t)
	node, n3 := w.member("n1", Options{}), w.Nodes[2].Public()
	member, stranger := w.host("n2"), w.host("stranger")
	sign := func(name string) *wire.Signed {
		return swarm.SignLocation(w.Roster.Notary(), rostertest.Key(name), &wire.Location{Sequence: 1, Addresses: stranger.Listening()})
	}
	for what, err := range map[string]error{
		"a stranger's put":          put(t.Context(), stranger, node, n3, sign("n3")),
		"a stranger's location":     put(t.Context(), member, node, rostertest.Key("stranger").Public(), sign("stranger")),
		"one member's as another's": put(t.Context(), member, node, n3, sign("n2")),
		"a forged location":         put(t.Context(), member, node, n3, &wire.Signed{Body: sign("n3").Body, Signature: sign("n2").Signature}),
	} {
		if err == nil || node.host.Location(n3) != nil {
			t.Errorf("the DHT took %s", what)
		}
	}
	if check(t, put(t.Context(), member, node, n3, sign("n3"))); node.host.Location(n3) == nil {
		t.Error("a good put taught the node nothing")
	}
}

func TestRetiredNodeLosesRelayAndDHT(t *testing.T) {
	w := newWorld(t)
	w.Regroup("n1", "n2", "n3", "n4", "n5")
	node, n5 := w.member("n1", Options{}), w.host("n5")
	use := func() (dht, relay error) {
		location := swarm.SignLocation(w.Roster.Notary(), w.Nodes[2], &wire.Location{Addresses: n5.Listening()})
		dht = put(t.Context(), n5, node, w.Nodes[2].Public(), location)
		_, relay = circuit.Reserve(t.Context(), n5.Libp2p, peer.AddrInfo{ID: node.host.Libp2p.ID()})
		return dht, relay
	}
	check(t, errors.Join(use()))
	check(t, node.keeper.Load().Extend([]*wire.SignedChange{w.Change(&wire.Change{Kind: &wire.Change_Abandon{Abandon: true}})}))
	dht, relay := use()
	refused(t, dht, "reset")
	refused(t, relay, "PERMISSION_DENIED")
}

func TestMemberIsLookedUpInTheDHT(t *testing.T) {
	w := newWorld(t)
	first := w.member("n1", Options{})
	// n3 says where it is just once, and before n2 is there to hear it.
	quiet := w.host("n3")
	r := w.Roster
	address := strings.Replace(quiet.Listening()[0], "/ip4/127.0.0.1", "/dns4/localhost", 1)
	location := swarm.SignLocation(r.Notary(), w.Nodes[2], &wire.Location{Sequence: 1, Addresses: []string{address}})
	check(t, put(t.Context(), quiet, first, w.Nodes[2].Public(), location))

	late := w.member("n2", Options{Peers: []string{first.Address()}})
	eventually(t, "n2 has dialed n3", func() bool { return late.host.Connected(r.Members()[2]) })
	eventually(t, "n2 would tell clients, and has stored it", func() bool {
		has := func(s *wire.Signed) bool { return slices.Equal(s.Body, location.Body) }
		return slices.ContainsFunc(late.Moves().Locations, has) && slices.ContainsFunc(late.config.Home.Locations(), has)
	})
}

// No mDNS runs here, and nothing is dialed: the node is only handed what mDNS would find.
func TestMDNSSuggestsOnlyPrivateAddressesOfMembers(t *testing.T) {
	w := newWorld(t)
	node := w.member("n1", Options{})
	check(t, node.Close())
	private := ma.StringCast("/ip4/192.168.0.2/tcp/1")
	for name, want := range map[string][]ma.Multiaddr{"n2": {private}, "stranger": nil} {
		id := swarm.PeerID(rostertest.Key(name).Public())
		neighbours{node}.HandlePeerFound(peer.AddrInfo{ID: id, Addrs: []ma.Multiaddr{ma.StringCast("/ip4/203.0.113.1/tcp/1"), private}})
		if got := node.host.Libp2p.Peerstore().Addrs(id); !slices.EqualFunc(got, want, ma.Multiaddr.Equal) {
			t.Errorf("%s would be dialed at %v", name, got)
		}
	}
}
