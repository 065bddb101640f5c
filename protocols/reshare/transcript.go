package reshare

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// transcript is the part of whoever carries the messages. It sorts out bad dealers, and
// gathers the consents.
type transcript struct {
	roster   *roster.Roster
	offers   []*wire.Signed
	dealings []dealing // not known to be bad; the first q are put to the heirs
}

// newTranscript starts from every new member's offer, in order.
func newTranscript(r *roster.Roster, offers []*wire.Signed) *transcript {
	return &transcript{roster: r, offers: offers}
}

// Lie is a dealing that its dealer should not have sent.
type Lie struct {
	Dealer quorum.Node
	text   string
}

func (l *Lie) Error() string { return l.text }

func (t *transcript) lie(dealer quorum.Node, format string, args ...any) *Lie {
	return &Lie{dealer, "node " + t.roster.Members()[dealer].Name + " " + fmt.Sprintf(format, args...)}
}

// add takes an old member's one answer to the offers, unless that is a lie.
func (t *transcript) add(dealer quorum.Node, signed *wire.Signed) *Lie {
	d, err := openDealing(t.roster, quorum.Only(dealer), signed)
	if err != nil {
		return t.lie(dealer, "sent a bad dealing: %v", err)
	}
	keys, err := addresses(t.roster, dealer, t.offers)
	if err != nil || !slices.EqualFunc(d.subShares, keys, func(s *wire.SubShare, key []byte) bool { return bytes.Equal(s.GetKey(), key) }) {
		return t.lie(dealer, "sent a bad dealing: it is not sealed to the new members' keys")
	}
	t.dealings = append(t.dealings, d)
	return nil
}

func (t *transcript) chosen() []dealing {
	if q := t.roster.Key().Threshold(); len(t.dealings) >= q {
		return t.dealings[:q]
	}
	return nil
}

// toPut returns those to put to every new member, or nil if there are too few.
func (t *transcript) toPut() (signed []*wire.Signed) {
	for _, d := range t.chosen() {
		signed = append(signed, d.signed)
	}
	return signed
}

// hear takes every new member's answer to toPut. With neither lies nor an
// error, it returns the change that ends the resharing. After lies, put the dealings again.
func (t *transcript) hear(answers map[quorum.Node]*wire.StepAnswer) (_ *wire.Handover, lies []*Lie, err error) {
	r, chosen := t.roster, slices.Clone(t.chosen())
	for n := range r.Quorums().New.Nodes() {
		for _, d := range chosen {
			if slices.ContainsFunc(answers[n].GetComplaints(), func(c *wire.Complaint) bool { return d.convictedBy(r, n, c) }) {
				lies = append(lies, t.lie(d.dealer, "dealt node %s a false sub-share", r.Members()[n].Name))
				t.dealings = slices.DeleteFunc(t.dealings, func(o dealing) bool { return o.dealer == d.dealer })
			}
		}
	}
	if len(lies) > 0 {
		return nil, lies, nil
	}
	sharing, err := sharingOf(r, chosen)
	if err != nil {
		return nil, nil, err
	}
	handover := &wire.Handover{Commitments: sharing.Bytes()}
	for n := range r.Quorums().New.Nodes() {
		consent := answers[n].GetConsent()
		if handover.Consents = append(handover.Consents, consent); !r.Consents(n, sharing, consent) {
			err = errors.Join(err, fmt.Errorf("node %s neither consents nor has a true complaint", r.Members()[n].Name))
		}
	}
	return handover, nil, err
}

func (d dealing) convictedBy(r *roster.Roster, heir quorum.Node, c *wire.Complaint) bool {
	inbox, err := threshold.ParseInbox(c.GetPrivateKey())
	mine := d.to(r, heir)
	if err != nil || c.Dealer != uint32(d.dealer) || !bytes.Equal(inbox.Address(), mine.GetKey()) {
		return false
	}
	_, err = inbox.Open(mine.Sealed, d.commitments, r.ShareIndex(heir))
	return err != nil
}
