// Package seal encrypts the bodies of objects. A body is an ordinary age file
// with one recipient stanza, whose type is "quorate" and whose body is a
// [threshold.Capsule] that holds the file key.
package seal

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"filippo.io/age"

	"github.com/quorate/quorate/crypto/threshold"
)

// age adds a tag to each block of plaintext.
const (
	BlockSize = 64 << 10
	TagSize   = 16
)

// Seal encrypts plaintext under a fresh file key. It returns the body, and the
// capsule that the body's header carries.
func Seal(key *threshold.PublicKey, label, plaintext []byte) (body []byte, c *threshold.Capsule, err error) {
	size := headerBound(len(label)) + len(plaintext) + (len(plaintext)/BlockSize+1)*TagSize
	out := bytes.NewBuffer(make([]byte, 0, size))
	to := &recipient{key: key, label: label}
	w, err := age.Encrypt(out, to)
	if err != nil {
		return nil, nil, fmt.Errorf("seal body: %w", err)
	}
	_, err = w.Write(plaintext)
	if err := errors.Join(err, w.Close()); err != nil {
		return nil, nil, fmt.Errorf("seal body: %w", err)
	}
	return out.Bytes(), to.capsule, nil
}

// Open decrypts a body with the secret of its capsule. It returns no plaintext
// unless the header and every chunk are authentic.
func Open(body, fileKey []byte) ([]byte, error) {
	if len(fileKey) != threshold.SecretSize {
		return nil, fmt.Errorf("open body: file key is %d bytes, want %d", len(fileKey), threshold.SecretSize)
	}
	var plaintext []byte
	var err error
	if header, payload := split(body); len(payload) <= nonceSize+BlockSize+TagSize {
		plaintext, err = openBlock(header, payload, fileKey)
	} else {
		plaintext, err = openBlocks(body, fileKey)
	}
	if err != nil {
		return nil, fmt.Errorf("open body: %w", err)
	}
	return plaintext, nil
}

func openBlocks(body, fileKey []byte) ([]byte, error) {
	// DecryptReaderAt needs one chunk buffer in all, and Decrypt one for each chunk.
	r, size, err := age.DecryptReaderAt(bytes.NewReader(body), int64(len(body)), age.NewInjectedFileKeyIdentity(fileKey))
	if err != nil {
		return nil, err
	}
	plaintext := make([]byte, size)
	_, err = io.ReadFull(io.NewSectionReader(r, 0, size), plaintext)
	return plaintext, err
}
