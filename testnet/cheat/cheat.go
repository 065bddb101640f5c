// Package cheat makes real nodes lie on the wire.
package cheat

import (
	"maps"
	"slices"
	"strings"

	"github.com/gtank/ristretto255"

	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/wire"
)

var kinds = map[string]func(*wire.Reply, *wire.Extra){"bad-share": BadShare}

// Kinds lists the ways to lie.
func Kinds() []string { return slices.Sorted(maps.Keys(kinds)) }

// Apply makes the node of that configuration lie.
func Apply(kind string, config *node.Config) error {
	if config.Tamper = kinds[kind]; config.Tamper == nil {
		return fault.New(fault.ErrInvalid, "%q is not a cheat: choose from %s", kind, strings.Join(Kinds(), ", "))
	}
	return nil
}

// BadShare gives a share that is well formed, signed and wrong.
func BadShare(_ *wire.Reply, extra *wire.Extra) {
	if share, err := ristretto255.NewIdentityElement().SetCanonicalBytes(extra.GetShare()); err == nil {
		extra.Share = share.Add(share, ristretto255.NewGeneratorElement()).Bytes()
	}
}
