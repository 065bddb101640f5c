package threshold

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"sync"
)

// An indexSet has bit i-1 set for each index i in it.
type indexSet uint64

func (s indexSet) has(i Index) bool { return s>>(i-1)&1 == 1 }

func (s indexSet) with(i Index) indexSet { return s | 1<<(i-1) }

// rank returns how many members are less than i.
func (s indexSet) rank(i Index) int { return bits.OnesCount64(uint64(s) & (1<<(i-1) - 1)) }

// weights are the Lagrange coefficients at zero for a set of indexes, in
// ascending order of index. They are public, so time may depend on them.
type weights struct {
	scalars []*scalar
	// integers holds the same values if all are small, as they are for most
	// quorums of a small swarm, and is nil otherwise.
	integers []int
}

func newWeights(set indexSet) weights {
	var xs []*scalar
	for i := Index(1); i <= MaxShares; i++ {
		if set.has(i) {
			xs = append(xs, indexScalar(i))
		}
	}
	var w weights
	for _, x := range xs {
		numerator, denominator := indexScalar(1), indexScalar(1)
		for _, other := range xs {
			if other != x {
				numerator.Mul(numerator, other)
				denominator.Mul(denominator, newScalar().Sub(other, x))
			}
		}
		weight := newScalar().Mul(numerator, newScalar().Invert(denominator))
		w.scalars = append(w.scalars, weight)
		if n, ok := smallInteger(weight); ok {
			w.integers = append(w.integers, n)
		}
	}
	if len(w.integers) != len(xs) {
		w.integers = nil
	}
	return w
}

// smallInteger returns s as an integer, if its magnitude fits in 16 bits.
func smallInteger(s *scalar) (int, bool) {
	for sign, magnitude := range map[int]*scalar{1: s, -1: newScalar().Neg(s)} {
		if b := encodeScalar(magnitude); len(bytes.TrimRight(b, "\x00")) <= 2 {
			return sign * int(binary.LittleEndian.Uint16(b)), true
		}
	}
	return 0, false
}

// interpolate returns the weighted sum of the values.
func (w weights) interpolate(values []*point) *point {
	if w.integers == nil {
		return newPoint().MultiscalarMulVartime(w.scalars, values)
	}
	// The library doubles 256 times however small the scalars are.
	sum, largest := newPoint(), max(slices.Max(w.integers), -slices.Min(w.integers))
	for bit := bits.Len(uint(largest)) - 1; bit >= 0; bit-- {
		sum.Add(sum, sum)
		for i, n := range w.integers {
			switch {
			case n > 0 && n>>bit&1 == 1:
				sum.Add(sum, values[i])
			case n < 0 && -n>>bit&1 == 1:
				sum.Sub(sum, values[i])
			}
		}
	}
	return sum
}

// maxCachedSets covers every quorum of up to 10 nodes.
const maxCachedSets = 256

// A weightCache saves a scalar inversion for each share of each read. When it
// is full it starts afresh.
type weightCache struct {
	mu   sync.Mutex
	sets map[indexSet]weights
}

func (c *weightCache) of(set indexSet) weights {
	c.mu.Lock()
	w, ok := c.sets[set]
	c.mu.Unlock()
	if ok {
		return w
	}
	w = newWeights(set)

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sets == nil || len(c.sets) >= maxCachedSets {
		c.sets = make(map[indexSet]weights)
	}
	c.sets[set] = w
	return w
}
