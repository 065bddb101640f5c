package swarm

import (
	"errors"
	"slices"
	"strings"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"
	libp2pswarm "github.com/libp2p/go-libp2p/p2p/net/swarm"
	ma "github.com/multiformats/go-multiaddr"
	madns "github.com/multiformats/go-multiaddr-dns"
	mafmt "github.com/multiformats/go-multiaddr-fmt"
	manet "github.com/multiformats/go-multiaddr/net"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/fault"
)

var resolver = libp2pswarm.ResolverFromMaDNS{Resolver: madns.DefaultResolver}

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
	where, id, found := strings.Cut(strings.TrimSpace(text), "/p2p/")
	if !found {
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
	address, err := parseTCP(text)
	if err != nil {
		return "", err
	}
	if manet.IsIPUnspecified(address) {
		return "", fault.New(fault.ErrInvalid, "nobody can dial %s: give the machine's own address or name", address)
	}
	return address.String(), nil
}

func parseTCP(text string) (ma.Multiaddr, error) {
	address, err := ma.NewMultiaddr(text)
	if err != nil || !mafmt.TCP.Matches(address) {
		return nil, fault.New(fault.ErrInvalid, "%.200q is not a TCP multiaddr such as /ip4/192.0.2.1/tcp/7400", text)
	}
	return address, nil
}

// Listening returns the addresses that the host is bound to, with their real ports.
func (h *Host) Listening() []string {
	var list []string
	for _, address := range h.network.ListenAddresses() {
		list = append(list, address.String())
	}
	slices.Sort(list)
	return list
}

// Reachable returns an address of the host, and prefers one that other machines can dial.
func (h *Host) Reachable() (string, error) {
	addresses, err := h.network.InterfaceListenAddresses()
	if err != nil || len(addresses) == 0 {
		return "", errors.Join(errors.New("the node has no address: pass --announce"), err)
	}
	slices.SortFunc(addresses, ma.Multiaddr.Compare)
	outward := slices.IndexFunc(addresses, func(a ma.Multiaddr) bool { return !manet.IsIPLoopback(a) && !manet.IsIP6LinkLocal(a) })
	return addresses[max(outward, 0)].String(), nil
}
