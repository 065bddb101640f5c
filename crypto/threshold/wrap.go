package threshold

import (
	"crypto/subtle"

	"golang.org/x/crypto/chacha20poly1305"
)

// Zeros precede the secret so that the ciphertext commits to its key (the
// padding fix of Albertini et al., "How to Abuse and Fix Authenticated
// Encryption Without Key Commitment"). Poly1305 alone would let a capsule's
// author and one lying node make it open to a second secret.
const (
	paddingSize = 32
	wrappedSize = paddingSize + SecretSize + chacha20poly1305.Overhead
)

var (
	padding [paddingSize]byte
	// A wrapping key encrypts one message, so its nonce can be fixed.
	wrapNonce [chacha20poly1305.NonceSize]byte
)

// wrappingKey derives c's key from its Diffie-Hellman value with the swarm key.
func (k *PublicKey) wrappingKey(c *Capsule, shared *point) []byte {
	return digest(purposeWrap, k.swarmKey(), c.encoded[:wrappedAt], c.encoded[labelAt:], encodePoint(shared))[:chacha20poly1305.KeySize]
}

func wrap(key, secret []byte) []byte {
	return must(chacha20poly1305.New(key)).Seal(nil, wrapNonce[:], append(padding[:], secret...), nil)
}

func unwrap(key, wrapped []byte) (secret []byte, ok bool) {
	padded, err := must(chacha20poly1305.New(key)).Open(nil, wrapNonce[:], wrapped, nil)
	if err != nil || subtle.ConstantTimeCompare(padded[:paddingSize], padding[:]) != 1 {
		return nil, false
	}
	return padded[paddingSize:], true
}
