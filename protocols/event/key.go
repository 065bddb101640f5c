package event

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash"
	"time"
)

// KeyLife is how long a publisher uses one key. Whoever loses a ticket can read no
// further than that.
const KeyLife = 50 * time.Second

const nonceSize = 12

// Key encrypts and hashes the events of one stream for a while. It is not safe for
// concurrent use.
type Key struct {
	aead  cipher.AEAD
	salts hash.Hash // keyed
	used  uint64    // nonces; an event's number may be used again after a refusal
}

// NewKey derives a key from the secret of a capsule. It is bound to the stream, so
// nobody can pass off another publisher's ciphertext as their own.
func NewKey(secret []byte, stream Stream) (*Key, error) {
	const size = 32
	material, err := hkdf.Key(sha256.New, secret, stream[:], "quorate event key 1", 2*size)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(material[:size])
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCM(block)
	return &Key{aead: aead, salts: hmac.New(sha256.New, material[size:])}, err
}

// Salt returns the secret under which one event is hashed. With the body it proves a
// hash to a third party, and tells nothing about any other event.
func (k *Key) Salt(seq uint64) []byte {
	k.salts.Reset()
	k.salts.Write(binary.BigEndian.AppendUint64(nil, seq))
	return k.salts.Sum(nil)
}

// Hash returns the HMAC-SHA256 of a body under a salt.
func Hash(salt, body []byte) []byte {
	mac := hmac.New(sha256.New, salt)
	mac.Write(body)
	return mac.Sum(nil)
}

func (k *Key) encrypt(seq uint64, body []byte) []byte {
	nonce := make([]byte, nonceSize, nonceSize+len(body)+k.aead.Overhead())
	k.used++
	binary.BigEndian.PutUint64(nonce, k.used)
	return k.aead.Seal(nonce, nonce, body, binary.BigEndian.AppendUint64(nil, seq))
}

func (k *Key) decrypt(seq uint64, sealed []byte) ([]byte, error) {
	if len(sealed) < nonceSize {
		return nil, errors.New("the ciphertext is cut short")
	}
	return k.aead.Open(nil, sealed[:nonceSize], sealed[nonceSize:], binary.BigEndian.AppendUint64(nil, seq))
}
