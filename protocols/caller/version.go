package caller

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/quorate/quorate/crypto/seal"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/access"
	"github.com/quorate/quorate/protocols/bulk"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/verdict"
	"github.com/quorate/quorate/protocols/wire"
)

// version collects the parts of one version, from whichever nodes have them. The
// mark vouches for the record, and the record for the body.
type version struct {
	mark   *wire.Mark
	record history.Record // Hist is nil while it is missing
	newer  error          // why it is missing, if it is of a later release
	sealed history.Sealed
	shares []share
	action wire.Action // that asks for shares, if it is not a read
}

type share struct {
	node    quorum.Node
	sharing uint64
	*wire.Given
}

func shareIn(e Event) share {
	return share{e.Node, e.Reply.Share.Sharing, &wire.Given{Receipt: e.Receipt, Share: e.Extra.GetShare(), Proof: e.Extra.GetProof()}}
}

func (v *version) exists() bool { return v.mark.GetVersion() > 0 }

func (v *version) described() bool { return !v.exists() || v.record.Hist != nil }

func (v *version) whole() bool {
	return v.described() && (v.record.Deleted() || v.sealed.Capsule != nil)
}

func (v *version) takeRecord(name string, signed *wire.Signed) {
	if !v.described() && signed != nil {
		var err error // a wrong one leaves it missing
		if v.record, err = history.ParseAt(name, v.mark, signed); errors.Is(err, fault.ErrNewer) {
			v.newer = err
		}
	}
}

// take keeps whatever a reply has of this version.
func (v *version) take(c *call, e Event) {
	if records := e.Extra.GetRecords(); len(records) > 0 {
		v.takeRecord(c.name, records[0])
	}
	if v.record.Deleted() {
		return
	}
	if !v.whole() && len(e.Extra.GetBody()) > 0 {
		v.sealed, _ = v.record.Match(e.Extra.Body) // likewise
	}
	if v.dropOutdated(c); v.offersShare(c, e) && !v.sharers().Has(e.Node) {
		v.shares = append(v.shares, shareIn(e))
	}
}

// offersShare reports whether a reply has a share for this version, on the record.
func (v *version) offersShare(c *call, e Event) bool {
	if e.Reply.Share == nil || e.Reply.Share.Sharing != uint64(c.sharing.Epoch) || !c.sharing.Holders.Has(e.Node) || !bytes.Equal(e.Reply.Share.Capsule, v.record.Capsule) {
		return false
	}
	digest := access.ShareDigest(e.Extra)
	return bytes.Equal(e.Reply.Share.Digest, digest[:])
}

// dropOutdated forgets shares from before a resharing, which do not combine with later ones.
func (v *version) dropOutdated(c *call) {
	v.shares = slices.DeleteFunc(v.shares, func(s share) bool { return s.sharing != uint64(c.sharing.Epoch) })
}

func (v *version) hasShares(c *call) bool { return c.sharing.Holders.HasQuorum(v.sharers()) }

func (v *version) sharers() (nodes quorum.Set) {
	for _, s := range v.shares {
		nodes |= quorum.Only(s.node)
	}
	return nodes
}

func (v *version) fetch(c *call, action wire.Action, f *wire.Fetch) *wire.Message {
	f.Version, f.Hash = v.mark.Version, v.mark.Hash
	m := c.message(action)
	m.Kind = &wire.Message_Fetch{Fetch: f}
	return m
}

// describe fetches the record, if it is missing.
func (v *version) describe(c *call) error { return v.obtain(c, false, v.described) }

// complete fetches the record and the body, if they are missing.
func (v *version) complete(c *call) error { return v.obtain(c, true, v.whole) }

func (v *version) obtain(c *call, body bool, have func() bool) error {
	if have() {
		return nil
	}
	if body && c.hold == nil && v.record.GetBulk() == nil {
		leave, err := c.port.Room(int(min(v.record.GetSize(), history.MaxSize)))
		if err != nil {
			return err
		}
		defer leave()
	}
	var without quorum.Set
	err := c.ask(question{message: v.fetch(c, wire.Action_SETTLE, &wire.Fetch{Body: body}), count: 1, hear: func(e Event) progress {
		if v.take(c, e); have() || body && v.described() && v.purged(c) != nil {
			return complete
		}
		// A chosen version is on an honest node of every quorum.
		if without |= quorum.Only(e.Node); c.quorums.IsQuorum(without) {
			return passable
		}
		return lacking
	}})
	if v.newer != nil {
		return v.newer
	}
	if err == nil && !have() {
		if err := v.purged(c); err != nil && body {
			return err
		}
		return fault.New(fault.ErrCorrupt, "no node that answered has an intact copy of version %d of %q; see `quorate status`", v.mark.Version, c.name)
	}
	return err
}

// sound reports whether honest nodes would store a whole version.
func (v *version) sound(c *call) bool {
	return v.sealed.Capsule == nil || history.CheckCapsule(c.port.Roster(), c.name, v.sealed.Capsule) == nil
}

// open returns the version's content. Shares that it lacks it asks for, which
// puts the read on the nodes' record.
func (v *version) open(c *call) (Object, error) {
	if len(v.shares) == 0 && v.exists() && (!v.described() || !v.record.Deleted()) {
		var answered quorum.Set
		err := c.ask(question{message: v.fetch(c, wire.Action_READ, &wire.Fetch{Body: !v.whole(), Share: true}), count: c.aQuorum(), hear: func(e Event) progress {
			v.take(c, e)
			answered |= quorum.Only(e.Node)
			return when(c.quorums.IsQuorum(answered))
		}})
		if err != nil {
			return Object{}, err
		}
	}
	if err := v.complete(c); err != nil {
		return Object{}, err
	}
	if v.record.Deleted() {
		return Object{}, c.notFound(v)
	}
	key, err := v.key(c)
	if err != nil {
		return Object{}, cmp.Or(v.purged(c), err)
	}
	if v.record.Bulk != nil {
		return Object{Record: v.record, Large: &Large{Head: v.sealed.Body, Ref: bulk.RefOf(v.record.Hist).BulkRef, Key: key}}, nil
	}
	data, err := seal.Open(v.sealed.Body, key)
	if err != nil {
		return Object{}, fault.New(fault.ErrCorrupt, "version %d of %q does not decrypt, so its author wrote it wrongly: %v", v.mark.Version, c.name, err)
	}
	return Object{Record: v.record, Data: data}, nil
}

func when(done bool) progress {
	if done {
		return complete
	}
	return lacking
}

func (c *call) notFound(v *version) error {
	if v.exists() {
		return fault.New(fault.ErrNotFound, "%q was deleted in version %d; see `quorate history`", c.name, v.mark.Version)
	}
	return fault.New(fault.ErrNotFound, "there is no object %q; see `quorate ls`", c.name)
}

// key combines a quorum of shares. Proofs are asked for only if that fails.
func (v *version) key(c *call) ([]byte, error) {
	if v.dropOutdated(c); !v.hasShares(c) {
		err := v.askShares(c, false, c.sharing.Holders.Q()-len(v.shares), v.sharers()|^c.sharing.Holders, func(e Event) progress {
			v.take(c, e)
			return when(v.hasShares(c) || v.purged(c) != nil)
		})
		if err := cmp.Or(err, v.purged(c)); err != nil {
			return nil, err
		}
	}
	if key, err := v.combine(c); !errors.Is(err, threshold.ErrWrongShares) {
		return key, err
	}

	r, doubted := c.port.Roster(), v.shares
	v.shares = nil
	var heard quorum.Set
	err := v.askShares(c, true, quorum.MaxNodes, 0, func(e Event) progress {
		heard |= quorum.Only(e.Node)
		if v.offersShare(c, e) {
			s, what := shareIn(e), "gave a false key share for "+quote(c.name)
			honest := c.sharing.Key.CheckShare(v.sealed.Capsule, r.ShareIndex(e.Node), s.Share, s.Proof) == nil
			if honest {
				v.take(c, e)
			}
			switch i := slices.IndexFunc(doubted, func(o share) bool {
				return o.node == e.Node && o.sharing == s.sharing && !bytes.Equal(o.Share, s.Share)
			}); {
			case i >= 0:
				c.accuse(e.Node, what, verdict.TwoShares(doubted[i].Given, s.Given))
			case !honest && len(s.Proof) > 0:
				c.accuse(e.Node, what, verdict.FalseProof(s.Given, v.sealed.Capsule.Bytes()))
			case !honest:
				c.accuse(e.Node, what, nil)
			}
		}
		switch {
		case !v.hasShares(c):
			return lacking
		case heard == c.quorums.All():
			return complete
		}
		return passable
	})
	if err != nil {
		return nil, err
	}
	key, err := v.combine(c)
	if err != nil {
		return nil, fault.Because(fault.ErrCorrupt, fmt.Sprintf("true shares do not open version %d of %q, so its author wrote it wrongly", v.mark.Version, c.name), ErrBadCapsule)
	}
	return key, nil
}

// askShares sends the capsule along, so that nodes without the version can answer.
func (v *version) askShares(c *call, prove bool, count int, skip quorum.Set, hear func(Event) progress) error {
	m := v.fetch(c, cmp.Or(v.action, wire.Action_READ), &wire.Fetch{Share: true, Proof: prove, Capsule: v.record.Capsule})
	err := c.ask(question{message: m, extra: &wire.Extra{Capsule: v.sealed.Capsule.Bytes()}, count: count, skip: skip, hear: hear, forget: func() { v.dropOutdated(c) }})
	if errors.Is(err, errExhausted) {
		return fault.New(fault.ErrCorrupt, "only %d nodes gave a true key share for %q, and it takes %d; see `quorate status`", len(v.shares), c.name, c.sharing.Holders.Q())
	}
	return err
}

func (v *version) combine(c *call) ([]byte, error) {
	r := c.port.Roster()
	shares := make([]threshold.Share, len(v.shares))
	for i, s := range v.shares {
		shares[i] = threshold.Share{Index: r.ShareIndex(s.node), Value: s.Share}
	}
	return c.sharing.Key.Combine(v.sealed.Capsule, shares)
}
