// Package receipt signs many messages at the cost of one: it builds the Merkle
// tree of a batch, and signs for a stated purpose within one swarm.
package receipt

import (
	"crypto/ed25519"
	"crypto/sha256"
	"log/slog"
)

// Hash is a SHA-256 digest.
type Hash [sha256.Size]byte

// PublicKey is an Ed25519 public key.
type PublicKey [ed25519.PublicKeySize]byte

// ParsePublicKey reports whether b has the size of a public key, and returns it.
func ParsePublicKey(b []byte) (PublicKey, bool) {
	if len(b) != ed25519.PublicKeySize {
		return PublicKey{}, false
	}
	return PublicKey(b), true
}

// Key is a private signing key. It prints as a placeholder.
type Key struct {
	// fmt follows one pointer when it reports a bad verb, even in an unexported
	// field, where it cannot call String. It never follows two.
	private **ed25519.PrivateKey
}

// NewKey derives a key from 32 secret, random bytes.
func NewKey(seed [ed25519.SeedSize]byte) Key {
	private := new(ed25519.NewKeyFromSeed(seed[:]))
	return Key{&private}
}

// Public returns the key that verifies k's signatures.
func (k Key) Public() PublicKey { return PublicKey(k.Private()[ed25519.SeedSize:]) }

// Private returns the key itself, for a transport that must sign with it.
func (k Key) Private() ed25519.PrivateKey { return **k.private }

func (Key) String() string { return "[private key]" }

// LogValue keeps the key out of logs.
func (k Key) LogValue() slog.Value { return slog.StringValue(k.String()) }

// Purpose says what a signature or digest is for, so that it is good for
// nothing else. It contains no zero byte.
type Purpose string

// Digest hashes parts for a purpose. All parts but the last must have a size
// that the purpose fixes.
func Digest(p Purpose, parts ...[]byte) Hash {
	h := sha256.New()
	var tag [64]byte
	h.Write(appendTag(tag[:0], p))
	for _, part := range parts {
		h.Write(part)
	}
	var sum Hash
	h.Sum(sum[:0])
	return sum
}

func appendTag(b []byte, p Purpose) []byte {
	return append(append(append(b, "quorate/v1/"...), p...), 0)
}

// Scheme is a signature algorithm. The product uses only [Ed25519]; a simulation
// may put a cheaper stand-in here.
type Scheme interface {
	Sign(key Key, message []byte) []byte
	Verify(key PublicKey, message, signature []byte) bool
}

// Notary makes and checks the signatures of one swarm. Each covers a purpose and
// the swarm's id, so none can be carried to another use or another swarm.
type Notary struct {
	Scheme Scheme
	Swarm  Hash
}

// Sign signs body for a purpose.
func (n Notary) Sign(key Key, p Purpose, body []byte) []byte {
	return n.Scheme.Sign(key, n.message(p, body))
}

// Verify reports whether key signed body for that purpose.
func (n Notary) Verify(key PublicKey, p Purpose, body, signature []byte) bool {
	return n.Scheme.Verify(key, n.message(p, body), signature)
}

func (n Notary) message(p Purpose, body []byte) []byte {
	m := make([]byte, 0, 64+len(n.Swarm)+len(body))
	return append(append(appendTag(m, p), n.Swarm[:]...), body...)
}
