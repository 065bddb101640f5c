package cheat

import "github.com/quorate/quorate/protocols/wire"

const endOfTime = 1 << 62

// listings are the lies of a node that acknowledges events like any other.
var listings = map[string]func(*wire.EventFrame){
	// It says that there are none, and never will be.
	"hide-events": func(frame *wire.EventFrame) { frame.Parcels, frame.More, frame.Closed = nil, false, endOfTime },
	// It alters their content, and says that all have expired.
	"bad-events": func(frame *wire.EventFrame) {
		frame.Forgotten = endOfTime
		for _, p := range frame.Parcels {
			if len(p.Payload) > 0 {
				p.Payload[len(p.Payload)-1] ^= 1
			}
		}
	},
}
