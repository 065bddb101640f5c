package lock

import (
	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/wire"
)

// Anchors says when a journal must give the digest of its table's state. A verdict
// starts from the last such anchor, which keeps it small.
type Anchors struct{ since, stateSize int }

// Count takes the size of each record after the last anchor.
func (a *Anchors) Count(size int) { a.since += size }

// Due reports whether a batch that ends here must end with an anchor.
func (a *Anchors) Due() bool { return a.since >= max(4<<10, 4*a.stateSize) }

// Set takes an encoded [wire.State] as the last anchor, and returns its record.
func (a *Anchors) Set(state []byte) []byte {
	a.since, a.stateSize = 0, len(state)
	digest := receipt.Digest("lock state", state)
	return wire.Encode(&wire.Record{Kind: &wire.Record_State{State: digest[:]}})
}
