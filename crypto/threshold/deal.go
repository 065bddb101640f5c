package threshold

import (
	"crypto/hkdf"
	"crypto/sha512"
	"fmt"
	"slices"
)

// MaxShares is the greatest number of key shares, and so the greatest [Index].
const MaxShares = 64

// An Index names a key share. It runs from 1 to [MaxShares].
type Index uint8

func (i Index) check() error {
	if i < 1 || i > MaxShares {
		return fmt.Errorf("share index %d is outside 1 to %d", i, MaxShares)
	}
	return nil
}

// A Seed is the recovery secret. It must be drawn uniformly at random, and
// whoever holds it can open every capsule.
type Seed [32]byte

// Deal splits the seed's swarm key into n shares, with indexes 1 to n, of which
// any q open a capsule. The same arguments always give the same shares, and the
// swarm key depends on the seed alone.
func Deal(seed Seed, q, n int) (*PublicKey, []*KeyShare, error) {
	if q < 1 || q > n || n > MaxShares {
		return nil, nil, fmt.Errorf("cannot deal %d of %d shares: need 1 <= q <= n <= %d", q, n, MaxShares)
	}
	polynomial := []*scalar{seed.derive(purposeSwarmKey)}
	for degree := 1; degree < q; degree++ {
		// Dealings of different shapes share no coefficient but the constant.
		// Otherwise a node's two shares would differ by known terms, and
		// fewer than q nodes could solve for the key.
		polynomial = append(polynomial, seed.derive(purposeCoefficient, byte(q), byte(n), byte(degree)))
	}

	indexes := make([]Index, n)
	for i := range indexes {
		indexes[i] = Index(i + 1)
	}
	key, shares := evaluate(polynomial, indexes)
	return key, shares, nil
}

// evaluate returns the commitments to a polynomial, and its values at the indexes.
func evaluate(polynomial []*scalar, indexes []Index) (*PublicKey, []*KeyShare) {
	commitments := make([]*point, len(polynomial))
	for degree, coefficient := range polynomial {
		commitments[degree] = baseMult(coefficient)
	}
	shares := make([]*KeyShare, len(indexes))
	for i, index := range indexes {
		x, y := indexScalar(index), newScalar()
		for _, coefficient := range slices.Backward(polynomial) {
			y.Add(y.Mul(y, x), coefficient)
		}
		shares[i] = newKeyShare(index, y)
	}
	return newPublicKey(commitments), shares
}

func (s Seed) derive(p purpose, position ...byte) *scalar {
	wide := must(hkdf.Key(sha512.New, s[:], []byte(p), string(position), 64))
	return must(newScalar().SetBytesModOrderWide(wide))
}
