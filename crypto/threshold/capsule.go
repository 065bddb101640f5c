package threshold

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

const (
	// SecretSize is the length of a capsule's secret, that of an age file key.
	SecretSize = 16
	// MaxLabelSize is the greatest length of a capsule's label.
	MaxLabelSize = 2048
	// MaxCapsuleSize is the greatest length of an encoded capsule.
	MaxCapsuleSize = labelAt + MaxLabelSize
)

// A capsule is a version byte followed by these fields, where r is its
// ephemeral key. The label runs to the end.
const (
	capsuleVersion = 1

	ephemeralAt = 1                       // r·G
	twinAt      = ephemeralAt + pointSize // r·secondGenerator
	wrappedAt   = twinAt + pointSize      // the secret, under a key hashed from r·swarmKey
	proofAt     = wrappedAt + wrappedSize // that both points have the same r
	labelAt     = proofAt + proofSize
)

// ErrInvalidCapsule reports a capsule that is malformed, was altered, or was
// made for another swarm key.
var ErrInvalidCapsule = errors.New("invalid capsule")

// A Capsule is a secret encrypted to the swarm key, with a public label.
type Capsule struct {
	encoded []byte
}

// Encapsulate encrypts a secret of [SecretSize] bytes under a label of at most
// [MaxLabelSize]. The capsule depends on the swarm key and not on how it is
// shared, so it survives resharing.
func (k *PublicKey) Encapsulate(rand io.Reader, label, secret []byte) (*Capsule, error) {
	if len(secret) != SecretSize {
		return nil, fmt.Errorf("secret is %d bytes, want %d", len(secret), SecretSize)
	}
	if len(label) > MaxLabelSize {
		return nil, fmt.Errorf("label is %d bytes, over the limit of %d", len(label), MaxLabelSize)
	}
	r, err := hedgedScalar(rand, purposeEphemeral, k.swarmKey(), label, secret)
	if err != nil {
		return nil, err
	}
	ephemeral := baseMult(r)
	twin := secondGenerator.times(r)
	shared := k.swarm.times(r)

	c := &Capsule{encoded: make([]byte, labelAt+len(label))}
	c.encoded[0] = capsuleVersion
	copy(c.encoded[ephemeralAt:], encodePoint(ephemeral))
	copy(c.encoded[twinAt:], encodePoint(twin))
	copy(c.encoded[labelAt:], label)
	copy(c.encoded[wrappedAt:], wrap(k.wrappingKey(c, shared), secret))
	proof, err := k.capsuleClaim(c, ephemeral, twin).prove(rand, r)
	if err != nil {
		return nil, err
	}
	copy(c.encoded[proofAt:], proof)
	return c, nil
}

// ParseCapsule copies and decodes the output of [Capsule.Bytes]. It checks the
// framing only: nothing in the capsule can be believed before
// [PublicKey.CheckCapsule].
func ParseCapsule(b []byte) (*Capsule, error) {
	if len(b) > 0 && b[0] != capsuleVersion {
		return nil, fmt.Errorf("%w: format version %d, and this release reads version %d: it is damaged, or else upgrade quorate", ErrInvalidCapsule, b[0], capsuleVersion)
	}
	if len(b) < labelAt || len(b) > MaxCapsuleSize {
		return nil, fmt.Errorf("%w: %d bytes, want %d to %d", ErrInvalidCapsule, len(b), labelAt, MaxCapsuleSize)
	}
	return &Capsule{encoded: bytes.Clone(b)}, nil
}

// Bytes returns the capsule's encoding.
func (c *Capsule) Bytes() []byte { return bytes.Clone(c.encoded) }

// Label returns the label that the capsule carries.
func (c *Capsule) Label() []byte { return bytes.Clone(c.encoded[labelAt:]) }

// CheckCapsule returns [ErrInvalidCapsule] unless whoever chose the capsule's
// ephemeral key also chose its label, its wrapped secret and this swarm key.
// It cannot tell whether that author wrapped the secret correctly.
func (k *PublicKey) CheckCapsule(c *Capsule) error {
	ephemeral, err := c.pointAt(ephemeralAt)
	if err != nil {
		return err
	}
	twin, err := c.pointAt(twinAt)
	if err != nil {
		return err
	}
	if err := k.capsuleClaim(c, ephemeral, twin).verify(c.encoded[proofAt:labelAt]); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalidCapsule, err)
	}
	return nil
}

func (k *PublicKey) capsuleClaim(c *Capsule, ephemeral, twin *point) equalLogs {
	return equalLogs{
		purpose:   purposeCapsuleProof,
		statement: [][]byte{k.swarmKey(), c.encoded[:proofAt], c.encoded[labelAt:]},
		base:      secondGenerator,
		a:         ephemeral,
		b:         twin,
	}
}

func (c *Capsule) pointAt(offset int) (*point, error) {
	p, err := parsePoint(c.encoded[offset : offset+pointSize])
	if err != nil {
		return nil, fmt.Errorf("%w: point at byte %d: %w", ErrInvalidCapsule, offset, err)
	}
	return p, nil
}
