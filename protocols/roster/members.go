package roster

import (
	"encoding/binary"
	"slices"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

const consentPurpose receipt.Purpose = "handover"

var errNoOwner = fault.New(fault.ErrInvalid, "a swarm needs at least one owner node")

// Member is a node of the swarm.
type Member struct {
	Name    string
	Key     receipt.PublicKey
	Address string
	Owner   bool
}

// Wire undoes [ParseMembers] for one.
func (m Member) Wire() *wire.Member {
	return &wire.Member{Name: m.Name, Key: m.Key[:], Address: m.Address, Owner: m.Owner}
}

// Term is a stretch of epochs in which the same nodes decide.
type Term struct {
	Quorums quorum.System
	// OldSince and NewSince are the epochs from which every decision has taken a quorum
	// of the old and of the new members. What those said before proves nothing now.
	OldSince, NewSince Epoch

	start Epoch
}

// Sharing is one way in which the swarm key was split. Shares of two do not combine.
type Sharing struct {
	// Epoch is that of its handover, and zero for the genesis.
	Epoch   Epoch
	Key     *threshold.PublicKey
	Holders quorum.Set
}

// membership is the nodes' part of a roster. Its slices are copied before they change.
type membership struct {
	members  []Member
	served   quorum.Set // those that have been in service outside a change
	terms    []Term
	sharings []Sharing
	changing Epoch
	restored Restoration
}

// Term returns the current term.
func (r *Roster) Term() Term { return r.terms[len(r.terms)-1] }

// Terms returns them all, oldest first. Do not modify it.
func (r *Roster) Terms() []Term { return r.terms }

// Quorums returns the swarm's quorum system.
func (r *Roster) Quorums() quorum.System { return r.Term().Quorums }

// QuorumsAt returns the quorum system of an epoch.
func (r *Roster) QuorumsAt(epoch Epoch) quorum.System {
	i := len(r.terms) - 1
	for r.terms[i].start > epoch {
		i--
	}
	return r.terms[i].Quorums
}

// Changing returns the epoch at which a change of members or a resharing began that is
// still under way, or zero.
func (r *Roster) Changing() Epoch { return r.changing }

// Leavers returns the nodes that the last change of members took out of service, until the
// next resharing. They may still hand in their journals.
func (r *Roster) Leavers() quorum.Set {
	// Those that a restore left out have nothing to hand over.
	if start := r.Term().start; r.Sharing().Epoch > start || start == r.restored.Epoch {
		return 0
	}
	return r.terms[max(len(r.terms)-2, 0)].Quorums.All() &^ r.Quorums().All()
}

// Sharing returns the sharing that is in service. The old members hold it.
func (r *Roster) Sharing() Sharing { return r.sharings[len(r.sharings)-1] }

// SharingOf returns the sharing that has that epoch.
func (r *Roster) SharingOf(epoch Epoch) (Sharing, bool) {
	i := slices.IndexFunc(r.sharings, func(s Sharing) bool { return s.Epoch == epoch })
	return r.sharings[max(i, 0)], i >= 0
}

// Key returns the public half of the swarm key.
func (r *Roster) Key() *threshold.PublicKey { return r.Sharing().Key }

// Members returns every node that ever had a seat, indexed by [quorum.Node]. Those in
// service are in [Roster.Quorums]. Do not modify it.
func (r *Roster) Members() []Member { return r.members }

// Member returns the seat of the node that has the key, be it retired or not.
func (r *Roster) Member(key receipt.PublicKey) (quorum.Node, bool) {
	i := slices.IndexFunc(r.members, func(m Member) bool { return m.Key == key })
	return quorum.Node(i), i >= 0
}

// Serving returns the seat of the node that has the key, if it is in service.
func (r *Roster) Serving(key receipt.PublicKey) (quorum.Node, bool) {
	n, ok := r.Member(key)
	return n, ok && r.Quorums().All().Has(n)
}

// Owners returns the nodes that keep the audit log. A newcomer is one only once the
// change of members has ended.
func (r *Roster) Owners() quorum.Set { return r.OwnersAmong(r.Quorums().Old) }

// OwnersAmong returns those of the nodes that are, were or will be owners.
func (r *Roster) OwnersAmong(nodes quorum.Set) (owners quorum.Set) {
	for i, m := range r.members {
		if m.Owner {
			owners |= quorum.Only(quorum.Node(i))
		}
	}
	return owners & nodes
}

// NodeNames returns the names of the nodes in the set.
func (r *Roster) NodeNames(nodes quorum.Set) []string {
	list := make([]string, 0, nodes.Len())
	for n := range (nodes & quorum.First(len(r.members))).Nodes() {
		list = append(list, r.members[n].Name)
	}
	return list
}

// ShareIndex returns the index of a node's share of the swarm key.
func (r *Roster) ShareIndex(n quorum.Node) threshold.Index { return threshold.Index(n + 1) }

func (d *draft) begin(t Term) {
	was := d.Term()
	if t.start = d.epoch; t.Quorums != was.Quorums || t.NewSince != was.NewSince {
		d.terms = append(slices.Clip(d.terms), t)
	}
	// A proposal lists all the members, and would undo this.
	d.dropProposals(func(p Proposal) bool { return p.Change.GetRegroup() != nil })
}

func (d *draft) regroup(g *wire.Regroup) error {
	list, err := ParseMembers(g.GetMembers())
	if err != nil {
		return err
	}
	var target quorum.Set
	for _, m := range list {
		n, err := d.seat(m)
		if err != nil {
			return err
		}
		target |= quorum.Only(n)
	}
	if d.OwnersAmong(target) == 0 {
		return errNoOwner
	}
	t := d.Term()
	if t.Quorums.New, t.NewSince = target, d.epoch; !t.Quorums.Joint() {
		t.NewSince = t.OldSince
	}
	d.begin(t)
	d.changing = d.epoch
	return nil
}

// seat finds or makes a member's seat.
func (d *draft) seat(m Member) (quorum.Node, error) {
	n, known := d.Member(m.Key)
	if known && d.Quorums().Old.Has(n) && d.members[n] == m {
		return n, nil
	}
	for other := range d.served.Nodes() {
		if o := d.members[other]; o.Name == m.Name || o.Key == m.Key {
			return 0, fault.New(fault.ErrInvalid, "the swarm has or had a node %s with that name or identity, and the audit log must tell nodes apart: start the new node in an empty home, under a new name", o.Name)
		}
	}
	switch {
	case d.NameOf(m.Key) != Stranger:
		return 0, fault.New(fault.ErrInvalid, "that id belongs to the user %s, and a node must not hold tickets: give the node a home of its own", d.NameOf(m.Key))
	case known && (d.members[n].Name != m.Name || d.members[n].Owner != m.Owner):
		return 0, fault.New(fault.ErrInvalid, "that node was proposed before as %s, and keeps its name and role: repeat them, or start it in an empty home", d.members[n].Name)
	case known:
		d.members = slices.Clone(d.members)
		d.members[n] = m
		return n, nil
	case len(d.members) == quorum.MaxNodes:
		return 0, fault.New(fault.ErrInvalid, "a swarm can have %d nodes in its whole life, retired ones included, and this one has had them", quorum.MaxNodes)
	}
	d.members = append(slices.Clip(d.members), m)
	return quorum.Node(len(d.members) - 1), nil
}

var errNoChange = fault.New(fault.ErrNotFound, "no change of members is under way")

func (d *draft) abandon() error {
	if d.changing == 0 {
		return errNoChange
	}
	t := d.Term()
	d.begin(Term{Quorums: quorum.Of(t.Quorums.Old), OldSince: t.OldSince, NewSince: t.OldSince})
	d.changing = 0
	return nil
}

func (r *Roster) consent(commitments []byte) []byte {
	return append(binary.BigEndian.AppendUint64(nil, uint64(r.changing)), commitments...)
}

// Consent is a new member's word that it has caught up, and has durably stored its
// share of that sharing.
func (r *Roster) Consent(member receipt.Key, sharing *threshold.PublicKey) []byte {
	return r.notary.Sign(member, consentPurpose, r.consent(sharing.Bytes()))
}

// Consents reports whether a node gave that consent to the change that is under way.
func (r *Roster) Consents(n quorum.Node, sharing *threshold.PublicKey, signature []byte) bool {
	return r.notary.Verify(r.members[n].Key, consentPurpose, r.consent(sharing.Bytes()), signature)
}

func (d *draft) handOver(h *wire.Handover) error {
	if d.changing == 0 {
		return errNoChange
	}
	t := d.Term()
	target := t.Quorums.New
	key, err := threshold.ParsePublicKey(h.GetCommitments())
	if err != nil || key.Threshold() != target.Q() || !key.SameSecret(d.Key()) || len(h.Consents) != target.Len() {
		return fault.New(fault.ErrCorrupt, "the handover is not of the swarm key, to all the new members and with a threshold of %d", target.Q())
	}
	consents := h.Consents
	for n := range target.Nodes() {
		if !d.Consents(n, key, consents[0]) {
			return fault.New(fault.ErrCorrupt, "node %s has not consented to the handover", d.members[n].Name)
		}
		consents = consents[1:]
	}
	d.begin(Term{Quorums: quorum.Of(target), OldSince: t.NewSince, NewSince: t.NewSince})
	d.sharings = append(slices.Clip(d.sharings), Sharing{d.epoch, key, target})
	d.served, d.changing = d.served|target, 0
	return nil
}
