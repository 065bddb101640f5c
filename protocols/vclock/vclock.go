// Package vclock orders events without a time server. Each node keeps one
// logical counter, and a vector holds one entry for each node.
package vclock

import (
	"time"

	"github.com/quorate/quorate/protocols/quorum"
)

// Vector has an entry for each seat; zero means "not heard from".
// Entries must come from statements that the node itself signed.
type Vector []uint64

// Observe moves a node's entry forward.
func (v Vector) Observe(n quorum.Node, counter uint64) { v[n] = max(v[n], counter) }

// Rank returns the (f+1)-th largest entry. Some honest node has counted that far,
// so liars cannot inflate it; and if a quorum has entries, it is no lower than
// the lowest honest one, so they cannot deflate it.
func (v Vector) Rank(quorums quorum.System) uint64 { return quorum.Vouched(quorums, v) }

// Instant is a reading of the physical clocks, which cores are given and never
// take. Neither reading orders any request.
type Instant struct {
	// Mono measures leases. It never jumps, and counts on through a suspend.
	Mono time.Duration
	// Wall, in Unix microseconds, ends tickets, caps fences and dates records.
	Wall int64
}
