package seal

import (
	"bytes"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"

	"filippo.io/age"
	"golang.org/x/crypto/chacha20poly1305"
)

// lastLine starts the line that ends an age header, and no other.
const lastLine = "---"

// split returns the header of a body, and what follows that.
func split(body []byte) (header, rest []byte) {
	_, rest, _ = bytes.Cut(body, []byte("\n"+lastLine))
	_, rest, _ = bytes.Cut(rest, []byte("\n"))
	return body[:len(body)-len(rest)], rest
}

// openBlock decrypts a payload of one block, as age-encryption.org/v1 lays it down. The age
// library takes a buffer for a whole block each time, which is most of the cost of a small read.
func openBlock(header, payload, fileKey []byte) ([]byte, error) {
	if _, err := age.DecryptHeader(header, age.NewInjectedFileKeyIdentity(fileKey)); err != nil {
		return nil, err
	}
	if len(payload) < nonceSize {
		return nil, errors.New("it ends after its header")
	}
	key, err := hkdf.Key(sha256.New, fileKey, payload[:nonceSize], "payload", chacha20poly1305.KeySize)
	if err != nil {
		return nil, err
	}
	cipher, err := chacha20poly1305.New(key)
	if err != nil {
		return nil, err
	}
	firstAndLast := [chacha20poly1305.NonceSize]byte{chacha20poly1305.NonceSize - 1: 1}
	return cipher.Open([]byte{}, firstAndLast[:], payload[nonceSize:], nil)
}
