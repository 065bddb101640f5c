package threshold

import (
	"crypto/ecdh"
	"crypto/hpke"
	"fmt"
	"io"
)

// inboxSize is the length of an inbox's key, private or public.
const inboxSize = 32

// An Inbox is a key pair that receives one dealer's sub-share, by HPKE (RFC 9180). If
// that is bad, the private key can be published to show it, and opens nothing else.
type Inbox struct{ key *ecdh.PrivateKey }

// NewInbox draws a key pair.
func NewInbox(rand io.Reader) (Inbox, error) {
	private := make([]byte, inboxSize)
	if _, err := io.ReadFull(rand, private); err != nil {
		return Inbox{}, fmt.Errorf("read randomness: %w", err)
	}
	return ParseInbox(private)
}

// ParseInbox undoes [Inbox.Reveal].
func ParseInbox(private []byte) (Inbox, error) {
	key, err := ecdh.X25519().NewPrivateKey(private)
	return Inbox{key}, err
}

// Reveal returns the private key.
func (i Inbox) Reveal() []byte { return i.key.Bytes() }

// Address returns the public key.
func (i Inbox) Address() []byte { return i.key.PublicKey().Bytes() }

// Seal encrypts a sub-share to an inbox's address.
func (s *KeyShare) Seal(address []byte) ([]byte, error) {
	key, err := hpke.DHKEM(ecdh.X25519()).NewPublicKey(address)
	if err != nil {
		return nil, err
	}
	return hpke.Seal(key, hpke.HKDFSHA256(), hpke.ChaCha20Poly1305(), []byte(purposeSubShare), s.Bytes())
}

// Open returns the sub-share, if it is the dealing's for that index.
func (i Inbox) Open(sealed []byte, dealing *PublicKey, index Index) (*KeyShare, error) {
	key, err := hpke.NewDHKEMPrivateKey(i.key)
	if err != nil {
		return nil, err
	}
	opened, err := hpke.Open(key, hpke.HKDFSHA256(), hpke.ChaCha20Poly1305(), []byte(purposeSubShare), sealed)
	if err != nil {
		return nil, err
	}
	share, err := ParseKeyShare(opened)
	if err != nil {
		return nil, err
	}
	if share.index != index {
		return nil, fmt.Errorf("the sub-share has index %d, and not %d", share.index, index)
	}
	return share, dealing.CheckKeyShare(share)
}
