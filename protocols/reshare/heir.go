package reshare

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// Heir is a new member's part in one change. Its keys are never stored, so sub-shares
// that were overheard open for nobody once it is gone.
type Heir struct {
	// Offer is what dealers need of it.
	Offer *wire.Signed

	self    quorum.Node
	inboxes map[quorum.Node]threshold.Inbox
}

// NewHeir draws a member's keys for the change that is under way.
func NewHeir(r *roster.Roster, self quorum.Node, key receipt.Key, rand io.Reader) (*Heir, error) {
	h := &Heir{self: self, inboxes: map[quorum.Node]threshold.Inbox{}}
	offer := &wire.Offer{Epoch: uint64(r.Changing()), Node: uint32(self)}
	for dealer := range r.Quorums().Old.Nodes() {
		inbox, err := threshold.NewInbox(rand)
		if err != nil {
			return nil, err
		}
		h.inboxes[dealer], offer.Keys = inbox, append(offer.Keys, inbox.Address())
	}
	h.Offer = sign(r, key, offerPurpose, offer)
	return h, nil
}

// Inheritance is what a quorum's dealings leave an heir: a share, or else complaints.
type Inheritance struct {
	Share      *threshold.KeyShare
	Sharing    *threshold.PublicKey
	Complaints []*wire.Complaint
}

// Accept opens the heir's sub-shares.
func (h *Heir) Accept(r *roster.Roster, signed []*wire.Signed) (in Inheritance, err error) {
	index, unused := r.ShareIndex(h.self), r.Quorums().Old
	var dealings []dealing
	subShares := map[threshold.Index]*threshold.KeyShare{}
	for _, s := range signed {
		d, err := openDealing(r, unused, s)
		if err != nil {
			return Inheritance{}, fmt.Errorf("a dealing is bad: %w", err)
		}
		unused &^= quorum.Only(d.dealer)
		inbox, mine := h.inboxes[d.dealer], d.to(r, h.self)
		// A complaint about this would give away the key of an honest dealer's next dealing.
		if !bytes.Equal(mine.GetKey(), inbox.Address()) {
			return Inheritance{}, errors.New("a dealing answers another offer than the node's last")
		}
		if subShares[r.ShareIndex(d.dealer)], err = inbox.Open(mine.Sealed, d.commitments, index); err != nil {
			in.Complaints = append(in.Complaints, &wire.Complaint{Dealer: uint32(d.dealer), PrivateKey: inbox.Reveal()})
		}
		dealings = append(dealings, d)
	}
	if len(in.Complaints) > 0 {
		return in, nil
	}
	if in.Sharing, err = sharingOf(r, dealings); err != nil {
		return Inheritance{}, err
	}
	in.Share = threshold.Gather(index, subShares)
	return in, in.Sharing.CheckKeyShare(in.Share)
}
