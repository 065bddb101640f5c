package history

import (
	"math"

	"github.com/quorate/quorate/protocols/names"
)

// versionOverhead is roughly what a version takes on a disk beside its content.
const versionOverhead = 1 << 10

// Charge returns what a version with that many bytes counts for against its author's quota.
// The record of a once-only run is free: to refuse it would have the command run again.
func Charge(name string, size uint64) uint64 {
	if _, key := names.SplitMarker(name); key != "" && size == 0 {
		return 0
	}
	return min(size, math.MaxUint64-versionOverhead) + versionOverhead
}

// Charge returns what the version counts for. It depends on the signed record alone, so all nodes agree.
func (r Record) Charge() uint64 {
	if r.Deleted() {
		return 0
	}
	return Charge(r.Name, r.Size)
}
