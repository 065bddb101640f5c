package receipt

import (
	"encoding/binary"
	"sync"

	"github.com/oasisprotocol/curve25519-voi/primitives/ed25519"
	"github.com/oasisprotocol/curve25519-voi/primitives/ed25519/extra/cache"
)

// Ed25519 makes and accepts the very signatures that the standard library does, in less time.
type Ed25519 struct{}

var (
	// verifier keeps the keys that it meets in a form that is quicker to use.
	verifier   = cache.NewVerifier(cache.NewLRUCache(256))
	asStandard = &ed25519.Options{Verify: ed25519.VerifyOptionsStdLib}

	// accepted has digests of good signatures that were met lately. A node meets many twice:
	// in a request, and in the journal of another node, which it audits.
	accepted struct {
		sync.Mutex
		slots [4096]Hash
	}
)

// Sign implements [Scheme].
func (Ed25519) Sign(key Key, message []byte) []byte {
	return ed25519.Sign(ed25519.PrivateKey(key.Private()), message)
}

// Verify implements [Scheme].
func (Ed25519) Verify(key PublicKey, message, signature []byte) bool {
	if len(signature) != ed25519.SignatureSize {
		return false
	}
	digest := Digest("accepted", key[:], signature, message)
	slot := &accepted.slots[int(binary.BigEndian.Uint16(digest[:]))%len(accepted.slots)]
	accepted.Lock()
	known := *slot == digest
	accepted.Unlock()
	if !known && !verifier.VerifyWithOptions(key[:], message, signature, asStandard) {
		return false
	}
	accepted.Lock()
	defer accepted.Unlock()
	*slot = digest
	return true
}
