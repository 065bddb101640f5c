package swarm

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
	mafmt "github.com/multiformats/go-multiaddr-fmt"
	manet "github.com/multiformats/go-multiaddr/net"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/fault"
)

var (
	hostName    = mafmt.Or(mafmt.IP, mafmt.DNS)
	tcpAddress  = mafmt.And(hostName, mafmt.Base(ma.P_TCP))
	quicAddress = mafmt.And(hostName, mafmt.Base(ma.P_UDP), mafmt.Base(ma.P_QUIC_V1))
)

// PeerID returns the libp2p form of a key. Its text is the id that people exchange.
func PeerID(key receipt.PublicKey) peer.ID {
	public, err := crypto.UnmarshalEd25519PublicKey(key[:])
	if err != nil {
		panic(err) // only for a wrong length
	}
	id, err := peer.IDFromPublicKey(public)
	if err != nil {
		panic(err)
	}
	return id
}

// KeyOf undoes [PeerID].
func KeyOf(id peer.ID) (receipt.PublicKey, error) {
	public, err := id.ExtractPublicKey()
	if err != nil {
		return receipt.PublicKey{}, err
	}
	raw, err := public.Raw()
	if key, ok := receipt.ParsePublicKey(raw); ok && err == nil && public.Type() == crypto.Ed25519 {
		return key, nil
	}
	return receipt.PublicKey{}, errors.New("it is not an Ed25519 key")
}

// ParseID reads the output of `quorate id`.
func ParseID(text string) (key receipt.PublicKey, err error) {
	id, err := peer.Decode(strings.TrimSpace(text))
	if err == nil {
		key, err = KeyOf(id)
	}
	if err != nil {
		return key, fault.New(fault.ErrInvalid, "%.80q is not an id: pass what `quorate id` prints", text)
	}
	return key, nil
}

// ParseAddress splits what `quorate node` prints into where the node is and its key.
func ParseAddress(text string) (address string, key receipt.PublicKey, err error) {
	text = strings.TrimSpace(text)
	where, id, ok := strings.CutLast(text, "/p2p/")
	if !ok {
		return "", key, fault.New(fault.ErrInvalid, "the address %.200q does not end in /p2p/ID: pass what `quorate node` prints", text)
	}
	if address, err = CleanAddress(where); err != nil {
		return "", key, err
	}
	key, err = ParseID(id)
	return address, key, err
}

// CleanAddress checks an address at which others are to reach a node.
func CleanAddress(text string) (string, error) {
	address, err := parseDialable(text)
	if err != nil {
		return "", err
	}
	return address.String(), nil
}

// CheckListen checks an address on which a node is to listen.
func CheckListen(text string) error {
	if address, err := ma.NewMultiaddr(text); err != nil || !isDirect(address) || !manet.IsThinWaist(address) {
		return fault.New(fault.ErrInvalid, "%.200q is not a multiaddr to listen on, such as /ip4/0.0.0.0/tcp/7400 or /ip4/0.0.0.0/udp/7400/quic-v1", text)
	}
	return nil
}

func parseDialable(text string) (ma.Multiaddr, error) {
	const longest = 400 // a relay with the longest DNS name fits
	address, err := ma.NewMultiaddr(text)
	where, _, _ := splitCircuit(address)
	switch {
	case err != nil || !isDirect(where) || len(text) > longest || strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, fault.New(fault.ErrInvalid, "%.200q is not a TCP or QUIC multiaddr such as /ip4/192.0.2.1/tcp/7400 or /dns4/a.example.com/udp/7400/quic-v1", text)
	case manet.IsIPUnspecified(address):
		return nil, fault.New(fault.ErrInvalid, "nobody can dial %s: give the machine's own address or name", address)
	}
	return address, nil
}

// Through returns the address of a node that is reached through a relay.
func Through(relay receipt.PublicKey, address string) string {
	return address + "/p2p/" + PeerID(relay).String() + "/p2p-circuit"
}

// splitCircuit undoes [Through]. Any other address comes back whole.
func splitCircuit(a ma.Multiaddr) (where ma.Multiaddr, relay receipt.PublicKey, ok bool) {
	if n := len(a); n > 2 && IsCircuit(a) && a[n-2].Code() == ma.P_P2P {
		if relay, err := KeyOf(peer.ID(a[n-2].RawValue())); err == nil {
			return a[:n-2], relay, true
		}
	}
	return a, relay, false
}

// IsRelayed reports whether an address leads through a relay.
func IsRelayed(address string) bool { return strings.HasSuffix(address, "/p2p-circuit") }

// IsCircuit is [IsRelayed] for a parsed address.
func IsCircuit(a ma.Multiaddr) bool { return len(a) > 0 && a[len(a)-1].Code() == ma.P_CIRCUIT }

// IsQUIC reports whether an address is reached by QUIC, with no relay.
func IsQUIC(a ma.Multiaddr) bool { return quicAddress.Matches(a) }

func isDirect(a ma.Multiaddr) bool { return tcpAddress.Matches(a) || IsQUIC(a) }

func isLinkLocal(a ma.Multiaddr) bool {
	ip, err := manet.ToIP(a)
	return err == nil && ip.IsLinkLocalUnicast()
}

// texts keeps the order of the addresses.
func texts(addresses []ma.Multiaddr) (list []string) {
	for _, a := range addresses {
		list = append(list, a.String())
	}
	return list
}

// tcpFirst sorts addresses, and drops the one that stands for all circuits.
func tcpFirst(addresses []ma.Multiaddr) []ma.Multiaddr {
	addresses = ma.FilterAddrs(addresses, isDirect)
	// The address of TCP has two parts, and that of QUIC three.
	slices.SortFunc(addresses, func(a, b ma.Multiaddr) int { return cmp.Or(len(a)-len(b), a.Compare(b)) })
	return addresses
}

// Listening returns the addresses that the host is bound to, with their real ports.
func (h *Host) Listening() []string { return texts(tcpFirst(h.network.ListenAddresses())) }

// Reachable returns the addresses of the host that other machines can dial or, if it
// has none, those on loopback.
func (h *Host) Reachable() ([]string, error) {
	addresses, err := h.network.InterfaceListenAddresses()
	if addresses = tcpFirst(addresses); err != nil || len(addresses) == 0 {
		return nil, errors.Join(errors.New("the node has no address: pass --announce"), err)
	}
	if outward := ma.FilterAddrs(addresses, func(a ma.Multiaddr) bool { return !manet.IsIPLoopback(a) && !isLinkLocal(a) }); len(outward) > 0 {
		addresses = outward
	}
	return texts(addresses[:min(len(addresses), MaxAddresses)]), nil
}
