package swarm

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	ma "github.com/multiformats/go-multiaddr"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// MaxAddresses is how many addresses a node may give for itself.
	MaxAddresses = 8

	maxLocation                     = 4 << 10
	locationPurpose receipt.Purpose = "location"
)

// Location is where a node has said that it is. Its signature has been checked.
type Location struct {
	Node receipt.PublicKey
	// Sequence orders the locations of one node.
	Sequence uint64
	Signed   *wire.Signed

	moved     bool
	texts     []string
	addresses []ma.Multiaddr
}

// SignLocation makes a location the word of a node, whose key it fills in.
func SignLocation(notary receipt.Notary, node receipt.Key, l *wire.Location) *wire.Signed {
	key := node.Public()
	l.Node = key[:]
	body := wire.Encode(l)
	return &wire.Signed{Body: body, Signature: notary.Sign(node, locationPurpose, body)}
}

// Addresses returns the addresses, in the node's own order. Do not modify them.
func (l *Location) Addresses() []string { return l.texts }

// CheckLocation returns a location if its own node signed it, and if that node and
// any relays that it names are known.
func (d *Dialer) CheckLocation(notary receipt.Notary, signed *wire.Signed, known func(receipt.PublicKey) bool) (*Location, error) {
	var body wire.Location
	if signed.SizeVT() > maxLocation || body.UnmarshalVT(signed.GetBody()) != nil || len(body.Addresses) == 0 || len(body.Addresses) > MaxAddresses {
		return nil, errors.New("the location is malformed")
	}
	node, ok := receipt.ParsePublicKey(body.Node)
	if !ok || !known(node) {
		return nil, errors.New("the location is not a member's")
	}
	if have := d.Location(node); have != nil && bytes.Equal(have.Signed.Body, signed.Body) && bytes.Equal(have.Signed.Signature, signed.Signature) {
		return have, nil
	}
	if !notary.Verify(node, locationPurpose, signed.Body, signed.Signature) {
		return nil, errors.New("the location is not signed by its node")
	}
	l := &Location{Node: node, Sequence: body.Sequence, Signed: signed.Detached(), moved: body.Moved, texts: body.Addresses}
	for _, text := range body.Addresses {
		address, err := parseDialable(text)
		if err != nil {
			return nil, err
		}
		if _, relay, relayed := splitCircuit(address); relayed && !known(relay) {
			return nil, fmt.Errorf("the relay in %s is not a member", address)
		}
		l.addresses = append(l.addresses, address)
	}
	return l, nil
}

// Learn adopts those of the locations that pass [Dialer.CheckLocation] and are newer
// than the ones it has. It reports whether there were any.
func (d *Dialer) Learn(notary receipt.Notary, known func(receipt.PublicKey) bool, locations ...*wire.Signed) (news bool) {
	const most = 256 // above any count of nodes, and few enough to verify
	for _, signed := range locations[:min(len(locations), most)] {
		if l, err := d.CheckLocation(notary, signed, known); err == nil && d.Adopt(l) {
			news = true
		}
	}
	return news
}

// Recall is [Dialer.Learn] for locations from a home or a token. Those may be of nodes
// that the roster at hand does not have yet.
func (d *Dialer) Recall(notary receipt.Notary, locations []*wire.Signed) {
	d.Learn(notary, func(receipt.PublicKey) bool { return true }, locations...)
}

// Adopt has a node dialed at a location, unless a newer one is known.
func (d *Dialer) Adopt(l *Location) (news bool) {
	d.book.update(PeerID(l.Node), func(e *entry) {
		if news = e.location == nil || e.location.Sequence < l.Sequence; news {
			e.location = l
		}
	})
	return news
}

// Whereabouts returns the one address that best says where a member is now.
func (d *Dialer) Whereabouts(m roster.Member) string {
	if l := d.Location(m.Key); l != nil && !slices.Contains(l.Addresses(), m.Address) {
		return l.addresses[0].String()
	}
	return m.Address
}

// Moved returns the locations that tell more than the roster: those of members that
// have moved, even back, or that are behind relays, of which the roster names only one.
func (d *Dialer) Moved(r *roster.Roster) (locations []*wire.Signed) {
	for n := range r.Quorums().All().Nodes() {
		m := r.Members()[n]
		if l := d.Location(m.Key); l != nil && (l.moved || IsRelayed(m.Address) || d.Whereabouts(m) != m.Address) {
			locations = append(locations, l.Signed)
		}
	}
	return locations
}

// Location returns the newest location of a node, or nil.
func (d *Dialer) Location(node receipt.PublicKey) *Location {
	return d.book.lookUp(PeerID(node)).location
}

// Locations returns the newest location of every node, in the order of their keys.
func (d *Dialer) Locations() (all []*wire.Signed) {
	d.book.mu.Lock()
	defer d.book.mu.Unlock()
	for _, e := range d.book.entries {
		if e.location != nil {
			all = append(all, e.location.Signed)
		}
	}
	slices.SortFunc(all, func(a, b *wire.Signed) int { return bytes.Compare(a.Body, b.Body) })
	return all
}
