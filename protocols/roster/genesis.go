package roster

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// formatVersion is the version of the roster's rules and encoding.
const formatVersion = 1

// SignGenesis makes the first change of a new swarm.
func SignGenesis(scheme receipt.Scheme, admin receipt.Key, g *wire.Genesis, wall int64) *wire.SignedChange {
	g.Format = formatVersion
	body := wire.Encode(&wire.Change{Time: wall, Kind: &wire.Change_Genesis{Genesis: g}})
	return approve(receipt.Notary{Scheme: scheme, Swarm: receipt.Digest(changePurpose, body)}, admin, body)
}

// Found checks a genesis and returns the roster at epoch 1. The caller must
// still decide whether this is the swarm, or the admin, that it expects.
func Found(scheme receipt.Scheme, genesis *wire.SignedChange) (*Roster, error) {
	var change wire.Change
	if err := change.UnmarshalVT(genesis.GetChange()); err != nil || change.GetGenesis() == nil || genesis.SizeVT() > maxChange {
		return nil, fault.New(fault.ErrCorrupt, "the roster does not start with a genesis")
	}
	g := change.GetGenesis()
	if g.Format != formatVersion {
		return nil, cmp.Or(fault.CheckFormat("the roster", g.Format, formatVersion), fault.New(fault.ErrCorrupt, "the roster has no format"))
	}
	id := HashOf(genesis)
	r := &Roster{
		notary:  receipt.Notary{Scheme: scheme, Swarm: id},
		epoch:   1,
		changes: []*wire.SignedChange{genesis},
		hashes:  []receipt.Hash{id},
		users:   map[receipt.PublicKey]*User{},
		keys:    map[string]receipt.PublicKey{},
		names:   map[receipt.PublicKey]string{},
	}
	var err error
	if r.members, err = ParseMembers(g.Members); err != nil {
		return nil, err
	}
	founders := quorum.First(len(r.members))
	r.served, r.terms = founders, []Term{{Quorums: quorum.Of(founders)}}
	if r.Owners() == 0 {
		return nil, errNoOwner
	}
	key, err := threshold.ParsePublicKey(g.Commitments)
	if err != nil || key.Threshold() != founders.Q() {
		return nil, fault.New(fault.ErrCorrupt, "the genesis has no swarm key that takes %d shares", founders.Q())
	}
	r.sharings = []Sharing{{Key: key, Holders: founders}}
	r.recovery, _ = receipt.ParsePublicKey(g.Recovery)
	d := r.draft()
	if err := d.addAdmin(g.Admin); err != nil {
		return nil, err
	}
	if _, err := d.signer(genesis, &change, true); err != nil {
		return nil, err
	}
	return new(d.Roster), nil
}

// ParseMembers checks a list of nodes.
func ParseMembers(list []*wire.Member) ([]Member, error) {
	if len(list) == 0 || len(list) > quorum.MaxNodes {
		return nil, fault.New(fault.ErrInvalid, "a swarm has 1 to %d nodes, not %d", quorum.MaxNodes, len(list))
	}
	members := make([]Member, 0, len(list))
	for _, m := range list {
		if err := names.CheckWord("node", m.GetName()); err != nil {
			return nil, err
		}
		key, ok := receipt.ParsePublicKey(m.Key)
		if !ok {
			return nil, fault.New(fault.ErrCorrupt, "node %s has a malformed key", m.Name)
		}
		if i := slices.IndexFunc(members, func(o Member) bool { return o.Name == m.Name || o.Key == key }); i >= 0 {
			return nil, fault.New(fault.ErrInvalid, "nodes %s and %s have the same name or identity: list each node once", members[i].Name, m.Name)
		}
		members = append(members, Member{Name: m.Name, Key: key, Address: m.Address, Owner: m.Owner})
	}
	return members, nil
}
