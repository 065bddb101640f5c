package swarm

import (
	"slices"
	"testing"
	"time"

	ma "github.com/multiformats/go-multiaddr"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

var testNotary = receipt.Notary{Scheme: receipt.Ed25519{}}

func onlyN1(key receipt.PublicKey) bool { return key == testKey }

func at(sequence uint64, addresses ...string) *wire.Signed {
	return SignLocation(testNotary, rostertest.Key("n1"), &wire.Location{Sequence: sequence, Addresses: addresses})
}

func newTestDialer(t testing.TB) *Dialer {
	d, err := NewDialer(rostertest.Key("alice"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = d.Close() })
	return d
}

func TestOnlyANodesOwnNewestWordCounts(t *testing.T) {
	const here, there = "/ip4/192.0.2.1/tcp/1", "/ip4/192.0.2.2/tcp/1"
	d, stranger := newTestDialer(t), rostertest.Key("stranger")
	if !d.Learn(testNotary, onlyN1, at(5, here)) {
		t.Fatal("a good location was refused")
	}
	for what, signed := range map[string]*wire.Signed{
		"nothing":              nil,
		"older":                at(4, there),
		"as old":               at(5, there),
		"signed by another":    {Body: at(6, there).Body, Signature: testNotary.Sign(stranger, locationPurpose, at(6, there).Body)},
		"of another swarm":     SignLocation(receipt.Notary{Scheme: receipt.Ed25519{}, Swarm: receipt.Hash{1}}, rostertest.Key("n1"), &wire.Location{Sequence: 6, Addresses: []string{there}}),
		"of a stranger":        SignLocation(testNotary, stranger, &wire.Location{Sequence: 6, Addresses: []string{there}}),
		"through a stranger":   at(6, Through(stranger.Public(), there)),
		"with no address":      at(6),
		"with too many":        at(6, slices.Repeat([]string{there}, MaxAddresses+1)...),
		"with a file":          at(6, "/unix/run/socket"),
		"with a list of names": at(6, "/dnsaddr/node.example"),
		"with an escape":       at(6, "/dns4/\x1b[2J/tcp/1"),
	} {
		if d.Learn(testNotary, onlyN1, signed) || !slices.Equal(d.Location(testKey).Addresses(), []string{here}) {
			t.Errorf("a location was taken that is %s", what)
		}
	}
	if !d.Learn(testNotary, onlyN1, at(6, there)) || !slices.Equal(texts(d.book.Addrs(PeerID(testKey))), []string{there}) {
		t.Error("the node was not followed")
	}
}

// Nothing is dialed here: the book only says what would be.
func TestNodeCannotPointOthersAtThemselves(t *testing.T) {
	const rostered, moved = "/ip4/192.0.2.1/tcp/1", "/ip4/192.0.2.2/tcp/1"
	d, id := newTestDialer(t), PeerID(testKey)
	d.book.update(id, func(e *entry) { e.rostered = ma.StringCast(rostered) })
	d.Learn(testNotary, onlyN1, at(1, "/ip4/127.0.0.1/tcp/1", "/ip6/::1/tcp/1", "/ip4/169.254.0.9/tcp/1", moved))
	d.book.AddAddr(id, ma.StringCast("/ip4/192.0.2.3/tcp/1"), time.Hour) // as identify or the DHT would
	if got := texts(d.book.Addrs(id)); !slices.Equal(got, []string{moved, rostered}) {
		t.Errorf("the node would be dialed at %v", got)
	}
}

func FuzzCheckLocation(f *testing.F) {
	f.Add(at(1, goodAddresses...).Body)
	f.Add(at(1, Through(testKey, goodAddresses[0])).Body)
	d := newTestDialer(f)
	f.Fuzz(func(t *testing.T, body []byte) {
		signed := &wire.Signed{Body: body, Signature: testNotary.Sign(rostertest.Key("n1"), locationPurpose, body)}
		if l, err := d.CheckLocation(testNotary, signed, onlyN1); err == nil && (l.Node != testKey || len(l.addresses) == 0 || len(l.addresses) > MaxAddresses) {
			t.Fatalf("took %+v", l)
		}
	})
}
