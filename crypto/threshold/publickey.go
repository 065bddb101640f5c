package threshold

import (
	"bytes"
	"fmt"
	"slices"
)

// A PublicKey is the Feldman commitments to a sharing of the swarm key. The
// first is the swarm's encryption key, and the others tell a true share from a
// false one.
type PublicKey struct {
	commitments []*point
	swarm       base // the first of them
	encoded     []byte
	weights     weightCache
}

func newPublicKey(commitments []*point) *PublicKey {
	k := &PublicKey{commitments: commitments, swarm: newBase(commitments[0])}
	for _, commitment := range commitments {
		k.encoded = append(k.encoded, encodePoint(commitment)...)
	}
	return k
}

// ParsePublicKey decodes the output of [PublicKey.Bytes].
func ParsePublicKey(b []byte) (*PublicKey, error) {
	if len(b) == 0 || len(b)%pointSize != 0 || len(b) > MaxShares*pointSize {
		return nil, fmt.Errorf("public key is %d bytes, want 1 to %d commitments of %d bytes", len(b), MaxShares, pointSize)
	}
	var commitments []*point
	for encoded := range slices.Chunk(b, pointSize) {
		commitment, err := parsePoint(encoded)
		if err != nil {
			return nil, fmt.Errorf("public key's commitment %d: %w", len(commitments), err)
		}
		commitments = append(commitments, commitment)
	}
	return newPublicKey(commitments), nil
}

// Bytes returns the q commitments, 32 bytes each, the constant term first.
func (k *PublicKey) Bytes() []byte { return bytes.Clone(k.encoded) }

// Threshold returns q, the number of shares that open a capsule.
func (k *PublicKey) Threshold() int { return len(k.commitments) }

// SameSecret reports whether both are sharings of one key.
func (k *PublicKey) SameSecret(other *PublicKey) bool {
	return bytes.Equal(k.swarmKey(), other.swarmKey())
}

// CheckKeyShare returns an error unless s belongs to this sharing.
func (k *PublicKey) CheckKeyShare(s *KeyShare) error {
	if k.publicShare(s.index).Equal(s.public) != 1 {
		return fmt.Errorf("key share %d does not match the public key's commitments", s.index)
	}
	return nil
}

// swarmKey returns the encoded constant commitment, which resharing preserves.
func (k *PublicKey) swarmKey() []byte { return k.encoded[:pointSize] }

// publicShare evaluates the committed polynomial at i, in the exponent.
func (k *PublicKey) publicShare(i Index) *point {
	x := indexScalar(i)
	powers := []*scalar{indexScalar(1)}
	for len(powers) < len(k.commitments) {
		powers = append(powers, newScalar().Mul(powers[len(powers)-1], x))
	}
	return newPoint().MultiscalarMulVartime(powers, k.commitments)
}
