package history

import "math"

// versionOverhead is roughly what a version takes on a disk beside its content.
const versionOverhead = 1 << 10

// Charge returns what a version with that many bytes counts for against its author's quota.
func Charge(size uint64) uint64 { return min(size, math.MaxUint64-versionOverhead) + versionOverhead }

// Charge returns what the version counts for. It depends on the signed record alone, so all nodes agree.
func (r Record) Charge() uint64 {
	if r.Deleted() {
		return 0
	}
	return Charge(r.Size)
}
