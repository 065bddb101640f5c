package cheat

import (
	"github.com/gtank/ristretto255"

	"github.com/quorate/quorate/protocols/wire"
)

// Dealings are the ways to lie in a resharing.
var Dealings = map[string]func(*wire.Dealing){
	// The last new member gets what was sealed to the first.
	"bad-sub-share": func(d *wire.Dealing) { d.SubShares[len(d.SubShares)-1].Sealed = d.SubShares[0].Sealed },
	"high-threshold": func(d *wire.Dealing) {
		d.Commitments = append(d.Commitments, ristretto255.NewGeneratorElement().Bytes()...)
	},
}
