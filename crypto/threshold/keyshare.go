package threshold

import (
	"errors"
	"fmt"
)

const (
	keyShareVersion = 1
	keyShareSize    = 2 + scalarSize
)

// A KeyShare is one node's Shamir share of the swarm key.
type KeyShare struct {
	index  Index
	secret *scalar
	public *point
}

func newKeyShare(index Index, secret *scalar) *KeyShare {
	return &KeyShare{index: index, secret: secret, public: baseMult(secret)}
}

// ParseKeyShare decodes the output of [KeyShare.Bytes]. Use
// [PublicKey.CheckKeyShare] to learn whether it is the right share.
func ParseKeyShare(b []byte) (*KeyShare, error) {
	if len(b) > 0 && b[0] != keyShareVersion {
		return nil, fmt.Errorf("key share has format version %d, and this release reads version %d: it is damaged, or else upgrade quorate", b[0], keyShareVersion)
	}
	if len(b) != keyShareSize {
		return nil, fmt.Errorf("key share is %d bytes, want %d", len(b), keyShareSize)
	}
	index := Index(b[1])
	if err := index.check(); err != nil {
		return nil, fmt.Errorf("key share: %w", err)
	}
	secret, err := parseScalar(b[2:])
	if err != nil {
		return nil, fmt.Errorf("key share: %w", err)
	}
	if secret.Equal(newScalar()) == 1 {
		return nil, errors.New("key share is zero")
	}
	return newKeyShare(index, secret), nil
}

// Bytes returns a version byte, the index and the secret share in the clear.
func (s *KeyShare) Bytes() []byte {
	return append([]byte{keyShareVersion, byte(s.index)}, encodeScalar(s.secret)...)
}

// Index returns the point at which the polynomial was evaluated.
func (s *KeyShare) Index() Index { return s.index }
