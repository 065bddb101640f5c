package threshold

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/crypto/chacha20poly1305"
)

const (
	purposeCustody purpose = "quorate/threshold/v1 custody key"
	lockedSeedSize         = len(Seed{}) + chacha20poly1305.Overhead
)

// A Part is what one custodian holds of a [Seed]. A seed is larger than a scalar, so it
// is encrypted under a key of its own, and a part is a share of that key. It carries
// the commitments, so a false share is found out without any other.
type Part struct {
	share  *KeyShare
	public *PublicKey
	locked []byte
}

// Split returns n parts, of which any q give the seed back. Parts from two calls do not mix.
func (s Seed) Split(rand io.Reader, q, n int) ([]Part, error) {
	var custody Seed
	if _, err := io.ReadFull(rand, custody[:]); err != nil {
		return nil, fmt.Errorf("read randomness: %w", err)
	}
	public, shares, err := Deal(custody, q, n)
	if err != nil {
		return nil, err
	}
	key, nonce := custodyKey(custody.derive(purposeSwarmKey))
	locked := must(chacha20poly1305.New(key)).Seal(nil, nonce, s[:], nil)
	parts := make([]Part, n)
	for i, share := range shares {
		parts[i] = Part{share, public, locked}
	}
	return parts, nil
}

// custodyKey encrypts one message only, so its nonce is zero.
func custodyKey(secret *scalar) (key, nonce []byte) {
	return digest(purposeCustody, encodeScalar(secret))[:chacha20poly1305.KeySize], make([]byte, chacha20poly1305.NonceSize)
}

// Bytes returns the part, with its secret in the clear.
func (p Part) Bytes() []byte { return slices.Concat(p.share.Bytes(), p.locked, p.public.Bytes()) }

// ParsePart decodes the output of [Part.Bytes], and checks its share.
func ParsePart(b []byte) (Part, error) {
	if len(b) < keyShareSize+lockedSeedSize {
		return Part{}, errors.New("the part is cut short")
	}
	share, shareErr := ParseKeyShare(b[:keyShareSize])
	public, publicErr := ParsePublicKey(b[keyShareSize+lockedSeedSize:])
	if err := errors.Join(shareErr, publicErr); err != nil {
		return Part{}, err
	}
	return Part{share, public, bytes.Clone(b[keyShareSize:][:lockedSeedSize])}, public.CheckKeyShare(share)
}

// Index tells the parts of one split apart.
func (p Part) Index() Index { return p.share.index }

// Needed returns how many parts give the seed.
func (p Part) Needed() int { return p.public.Threshold() }

// Matches reports whether both parts come from one split.
func (p Part) Matches(other Part) bool {
	return bytes.Equal(p.locked, other.locked) && bytes.Equal(p.public.Bytes(), other.public.Bytes())
}

// Join undoes [Seed.Split], given enough different parts of it.
func Join(first Part, others ...Part) (Seed, error) {
	parts := append([]Part{first}, others...)
	var set indexSet
	for _, p := range parts {
		set = set.with(p.Index())
	}
	secret, weights := newScalar(), newWeights(set).scalars
	for _, p := range parts {
		secret.Add(secret, newScalar().Mul(weights[set.rank(p.Index())], p.share.secret))
	}
	key, nonce := custodyKey(secret)
	seed, err := must(chacha20poly1305.New(key)).Open(nil, nonce, first.locked, nil)
	if err != nil {
		return Seed{}, errors.New("the parts do not make up a key")
	}
	return Seed(seed), nil
}
