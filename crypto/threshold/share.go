package threshold

import (
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
)

// ErrFalseShare reports a share that is malformed or that its proof does not
// support. The fault lies with whoever vouched for the two.
var ErrFalseShare = errors.New("false share")

// Share returns this node's part in opening c, in time independent of the key
// share. Any q such parts reveal the secret, so they must be kept as secret.
//
// [PublicKey.CheckCapsule] must have passed on the same bytes at some time.
// Otherwise c may be another capsule under a false label, and the share would
// open that one.
func (s *KeyShare) Share(c *Capsule) ([]byte, error) {
	_, value, err := s.apply(c)
	if err != nil {
		return nil, err
	}
	return encodePoint(value), nil
}

// Prove returns a proof that share is this node's share of c. It refuses any
// other value, so that an honest node never vouches for a proof that fails.
// It has the precondition of [KeyShare.Share].
func (s *KeyShare) Prove(rand io.Reader, c *Capsule, share []byte) ([]byte, error) {
	ephemeral, value, err := s.apply(c)
	if err != nil {
		return nil, err
	}
	if subtle.ConstantTimeCompare(share, encodePoint(value)) != 1 {
		return nil, fmt.Errorf("%w: not what key share %d gives for this capsule", ErrFalseShare, s.index)
	}
	return shareClaim(c, s.index, s.public, ephemeral, value).prove(rand, s.secret)
}

// CheckShare returns [ErrFalseShare] unless proof shows that share is what key
// share i gives for c. Any other error is the fault of c or i, and says nothing
// against the node.
func (k *PublicKey) CheckShare(c *Capsule, i Index, share, proof []byte) error {
	if err := i.check(); err != nil {
		return err
	}
	ephemeral, err := c.pointAt(ephemeralAt)
	if err != nil {
		return err
	}
	value, err := parsePoint(share)
	if err == nil {
		err = shareClaim(c, i, k.publicShare(i), ephemeral, value).verify(proof)
	}
	if err != nil {
		return fmt.Errorf("%w from index %d: %w", ErrFalseShare, i, err)
	}
	return nil
}

// apply multiplies c's ephemeral point by the key share.
func (s *KeyShare) apply(c *Capsule) (ephemeral, value *point, err error) {
	ephemeral, err = c.pointAt(ephemeralAt)
	if err != nil {
		return nil, nil, err
	}
	return ephemeral, newPoint().Mul(ephemeral, s.secret), nil
}

func shareClaim(c *Capsule, i Index, public, ephemeral, value *point) equalLogs {
	return equalLogs{
		purpose:   purposeShareProof,
		statement: [][]byte{c.encoded, {byte(i)}, encodePoint(public), encodePoint(value)},
		base:      base{point: ephemeral},
		a:         public,
		b:         value,
	}
}
