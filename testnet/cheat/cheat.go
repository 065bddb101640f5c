// Package cheat makes real nodes lie on the wire.
package cheat

import (
	"maps"
	"slices"
	"strings"

	"github.com/gtank/ristretto255"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/node/access"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/wire"
)

var kinds = map[string]func() access.Hooks{
	"wrong-number": onGrant(func(_ *wire.Reply, g *wire.Grant) { g.WriteNumber, g.ReadNumber = 2*g.WriteNumber, 2*g.ReadNumber }),
	"stale-data":   staleData,
	"double-grant": doubleGrant,
	"false-busy": onGrant(func(r *wire.Reply, g *wire.Grant) {
		phantom := &wire.Rival{Session: make([]byte, len(journal.Session{})), Id: 1, User: "admin", Ahead: true}
		r.Kind, r.Share = &wire.Reply_Wait{Wait: &wire.Wait{Round: g.Round, Stamp: g.Stamp, Rival: phantom}}, nil
	}),
	"deny-grant": denyGrant,
	"reorder":    reorder,
	"bad-share":  func() access.Hooks { return access.Hooks{Reply: BadShare} },
	"false-list": func() access.Hooks { return access.Hooks{Reply: falseList} },
	"inflate-clock": func() access.Hooks {
		return access.Hooks{Started: func(s *access.Service) { s.Observe(1 << 62) }}
	},
	"silent": func() access.Hooks {
		return access.Hooks{Hear: func(journal.Session, []journal.Incoming) bool { return false }}
	},
}

// Kinds lists the ways to lie.
func Kinds() []string {
	names := slices.Concat(slices.Collect(maps.Keys(kinds)), slices.Collect(maps.Keys(Dealings)), slices.Collect(maps.Keys(listings)))
	slices.Sort(names)
	return append(names, badResult+"[:B,C]")
}

// Apply makes the node of that configuration lie.
func Apply(kind string, config *node.Config) error {
	if config.Deal, config.List = Dealings[kind], listings[kind]; config.Deal != nil || config.List != nil {
		return nil
	}
	if name, _, _ := strings.Cut(kind, ":"); name == badResult {
		return forgeResults(kind, config)
	}
	hooks, ok := kinds[kind]
	if !ok {
		return fault.New(fault.ErrInvalid, "%q is not a cheat: choose from %s", kind, strings.Join(Kinds(), ", "))
	}
	config.Hooks = hooks()
	return nil
}

// ownGrant returns a reply's grant as a copy that may be changed, since the node's
// lock table goes on using the original.
func ownGrant(r *wire.Reply) *wire.Grant {
	g := proto.CloneOf(r.GetGrant())
	if g != nil {
		r.Kind = &wire.Reply_Grant{Grant: g}
	}
	return g
}

func onGrant(lie func(*wire.Reply, *wire.Grant)) func() access.Hooks {
	return func() access.Hooks {
		return access.Hooks{Reply: func(r *wire.Reply, _ *wire.Extra) {
			if g := ownGrant(r); g != nil {
				lie(r, g)
			}
		}}
	}
}

// BadShare gives a share that is well formed, signed and wrong.
func BadShare(_ *wire.Reply, extra *wire.Extra) {
	if share, err := ristretto255.NewIdentityElement().SetCanonicalBytes(extra.GetShare()); err == nil {
		extra.Share = share.Add(share, ristretto255.NewGeneratorElement()).Bytes()
	}
}

// falseList puts a made-up name in the place of every tenth in a listing.
func falseList(_ *wire.Reply, extra *wire.Extra) {
	for i, listed := range extra.GetListing() {
		var h wire.Hist
		if i%10 == 0 && h.UnmarshalVT(listed.Record.GetBody()) == nil {
			h.Name += "-invented"
			record := &wire.Signed{Body: wire.Encode(&h), Signature: listed.Record.GetSignature()}
			hash := history.HashOf(record)
			extra.Listing[i] = &wire.Listed{Name: h.Name, Head: &wire.Mark{Version: h.Version, Hash: hash[:], Fence: h.Fence}, Record: record}
		}
	}
}

// staleData serves the head that it had before its latest, or none.
func staleData() access.Hooks {
	type head struct {
		mark     *wire.Mark
		evidence *wire.Evidence
	}
	heads := map[string][2]head{} // the one before, and the latest
	return access.Hooks{Reply: func(r *wire.Reply, extra *wire.Extra) {
		g := ownGrant(r)
		if g.GetHead() == nil {
			return
		}
		if !heads[r.Name][1].mark.Same(g.Head) {
			heads[r.Name] = [2]head{heads[r.Name][1], {g.Head, extra.Evidence}}
		}
		old := heads[r.Name][0]
		g.Head, extra.Evidence, extra.Body, extra.Share, r.Share = old.mark, old.evidence, nil, nil, nil
	}}
}

// denyGrant shows the audit log and its peers a second journal, in which nothing happens.
func denyGrant() access.Hooks {
	var second *journal.Writer
	return access.Hooks{Keep: func(s *access.Service, told journal.Sealed) journal.Sealed {
		head, r := told.Head, s.Keeper.Roster()
		records := [][]byte{wire.Encode(&wire.Record{Kind: &wire.Record_Tick{Tick: &wire.Tick{}}})}
		if second == nil {
			second, records = journal.NewWriter(r.Notary(), s.Key, s.Self, head.Incarnation), told.Batch.Records
		}
		return second.Seal(records, head.Clock, head.Wall, r.Epoch(), false)
	}}
}
