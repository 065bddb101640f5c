// Package reshare moves the swarm key to new members, or refreshes its shares, without
// ever assembling it.
//
// Each new member makes an offer of one-time keys. A quorum of the old members each deal
// their share to those keys. A new member then either complains of a dealing, in a way
// that anyone can check, or stores its new share and consents. Whoever carries these
// messages learns nothing, and can at worst keep the change from ending.
package reshare

import (
	"errors"
	"fmt"
	"io"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	offerPurpose   receipt.Purpose = "resharing offer"
	dealingPurpose receipt.Purpose = "resharing dealing"

	// maxSigned is more than an offer or a dealing in the largest swarm takes.
	maxSigned = 16 << 10
)

// place returns how many of the members come before one.
func place(members quorum.Set, n quorum.Node) int { return (members & quorum.First(int(n))).Len() }

func sign(r *roster.Roster, key receipt.Key, purpose receipt.Purpose, m wire.Encodable) *wire.Signed {
	body := wire.Encode(m)
	return &wire.Signed{Body: body, Signature: r.Notary().Sign(key, purpose, body)}
}

// statement is an offer or a dealing.
type statement interface {
	wire.Decodable
	GetEpoch() uint64
	GetNode() uint32
}

// open checks that one of the members signed a statement, for the change under way.
func open(r *roster.Roster, members quorum.Set, purpose receipt.Purpose, signed *wire.Signed, m statement) (quorum.Node, error) {
	if signed.SizeVT() > maxSigned || m.UnmarshalVT(signed.GetBody()) != nil || r.Changing() == 0 || m.GetEpoch() != uint64(r.Changing()) {
		return 0, errors.New("it is malformed, or not for the change that is under way")
	}
	n := quorum.Node(m.GetNode())
	if !members.Has(n) || !r.Notary().Verify(r.Members()[n].Key, purpose, signed.Body, signed.Signature) {
		return 0, errors.New("it is not signed by a member")
	}
	return n, nil
}

// CheckOffer says what is wrong, if anything, with a new member's offer.
func CheckOffer(r *roster.Roster, from quorum.Node, signed *wire.Signed) error {
	_, err := openOffer(r, from, signed)
	return err
}

func openOffer(r *roster.Roster, from quorum.Node, signed *wire.Signed) (*wire.Offer, error) {
	offer := new(wire.Offer)
	_, err := open(r, quorum.Only(from), offerPurpose, signed, offer)
	if err == nil && len(offer.Keys) != r.Quorums().Old.Len() {
		err = errors.New("it lacks a key for each dealer")
	}
	if err != nil {
		return nil, fmt.Errorf("the offer of node %s is bad: %w", r.Members()[from].Name, err)
	}
	return offer, nil
}

// addresses returns the keys to which a dealer must seal, given every new member's offer in order.
func addresses(r *roster.Roster, dealer quorum.Node, offers []*wire.Signed) (keys [][]byte, err error) {
	quorums := r.Quorums()
	if len(offers) != quorums.New.Len() || !quorums.Old.Has(dealer) {
		return nil, errors.New("it takes an old member, and an offer from each new one")
	}
	for n := range quorums.New.Nodes() {
		offer, err := openOffer(r, n, offers[len(keys)])
		if err != nil {
			return nil, err
		}
		keys = append(keys, offer.Keys[place(quorums.Old, dealer)])
	}
	return keys, nil
}

// Dealer is an old member.
type Dealer struct {
	Self  quorum.Node
	Key   receipt.Key
	Share *threshold.KeyShare
	// Tamper, if set, may rewrite a dealing before it is signed. It is how a test makes a
	// node lie.
	Tamper func(*wire.Dealing)
}

// Deal splits the dealer's share among the new members, given their offers in order.
func (d Dealer) Deal(r *roster.Roster, offers []*wire.Signed, rand io.Reader) (*wire.Signed, error) {
	keys, err := addresses(r, d.Self, offers)
	if err != nil {
		return nil, err
	}
	target := r.Quorums().New
	var indexes []threshold.Index
	for n := range target.Nodes() {
		indexes = append(indexes, r.ShareIndex(n))
	}
	commitments, subShares, err := d.Share.Split(rand, target.Q(), indexes)
	if err != nil {
		return nil, err
	}
	dealing := &wire.Dealing{Epoch: uint64(r.Changing()), Node: uint32(d.Self), Commitments: commitments.Bytes()}
	for n := range target.Nodes() {
		i := place(target, n)
		sealed, err := subShares[i].Seal(keys[i])
		if err != nil {
			return nil, fmt.Errorf("node %s offered a bad key: %w", r.Members()[n].Name, err)
		}
		dealing.SubShares = append(dealing.SubShares, &wire.SubShare{Key: keys[i], Sealed: sealed})
	}
	if d.Tamper != nil {
		d.Tamper(dealing)
	}
	return sign(r, d.Key, dealingPurpose, dealing), nil
}

// dealing is one that has passed the checks that need no secret.
type dealing struct {
	signed      *wire.Signed
	dealer      quorum.Node
	commitments *threshold.PublicKey
	subShares   []*wire.SubShare
}

func openDealing(r *roster.Roster, among quorum.Set, signed *wire.Signed) (dealing, error) {
	var m wire.Dealing
	dealer, err := open(r, among, dealingPurpose, signed, &m)
	if err != nil {
		return dealing{}, err
	}
	commitments, err := threshold.ParsePublicKey(m.Commitments)
	if err != nil {
		return dealing{}, err
	}
	target := r.Quorums().New
	if len(m.SubShares) != target.Len() {
		return dealing{}, errors.New("it lacks a sub-share for each new member")
	}
	return dealing{signed, dealer, commitments, m.SubShares}, r.Key().CheckDealing(r.ShareIndex(dealer), commitments, target.Q())
}

func (d dealing) to(r *roster.Roster, n quorum.Node) *wire.SubShare {
	return d.subShares[place(r.Quorums().New, n)]
}

func sharingOf(r *roster.Roster, dealings []dealing) (*threshold.PublicKey, error) {
	byDealer := map[threshold.Index]*threshold.PublicKey{}
	for _, d := range dealings {
		byDealer[r.ShareIndex(d.dealer)] = d.commitments
	}
	return r.Key().Reshared(byDealer)
}
