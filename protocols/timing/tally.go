package timing

import (
	"math/bits"

	"github.com/quorate/quorate/protocols/wire"
)

// precision is how many leading bits of a latency choose its bucket. So a percentile
// is never too low, and less than 1% too high.
const precision = 8

// tally is one node's service. The counts and the maximum are exact.
type tally struct {
	requests, unanswered, breaches, max uint64
	buckets                             [64 << (precision - 1)]uint64
}

// add counts a node's part in a request. Its latency is the time to its first answer,
// even if that was to wait. Without an answer, it is only known to exceed the time
// that the user stayed for, and that may be short because others made a quorum.
func (t *tally) add(s served, returned, limit uint64) {
	t.requests++
	waited := min(s.answered, returned) - s.asked
	if waited > limit {
		t.breaches++
	}
	if s.answered == never {
		t.unanswered++
		return
	}
	t.max = max(t.max, waited)
	t.buckets[bucketOf(waited)]++
}

func bucketOf(latency uint64) int {
	shift := max(bits.Len64(latency)-precision, 0)
	return shift<<(precision-1) + int(latency>>shift)
}

// highestIn returns the greatest latency that falls into a bucket.
func highestIn(bucket int) uint64 {
	shift := max(bucket>>(precision-1)-1, 0)
	return uint64(bucket-shift<<(precision-1)+1)<<shift - 1
}

// percentile returns the least latency within which that share of the answers came.
func (t *tally) percentile(percent uint64) uint64 {
	rank := ((t.requests-t.unanswered)*percent + 99) / 100
	bucket := 0
	for count := t.buckets[0]; count < rank; count += t.buckets[bucket] {
		bucket++
	}
	return min(highestIn(bucket), t.max)
}

func (t *tally) report() *wire.NodeService {
	return &wire.NodeService{
		Requests: t.requests, Unanswered: t.unanswered, Breaches: t.breaches,
		P50: t.percentile(50), P90: t.percentile(90), P99: t.percentile(99), Max: t.max,
	}
}
