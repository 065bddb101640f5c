package seal

import (
	"bytes"
	"fmt"
	"io"

	"filippo.io/age"

	"github.com/quorate/quorate/crypto/threshold"
)

// OpenWith decrypts a body, and the payload that follows it unless that is nil, given what
// opens its capsule. The reader authenticates each block before it returns any of it.
func OpenWith(open func(*threshold.Capsule) ([]byte, error), body []byte, payload io.Reader) (io.Reader, error) {
	capsule, err := Capsule(body)
	if err != nil {
		return nil, err
	}
	fileKey, err := open(capsule)
	if err != nil {
		return nil, fmt.Errorf("open body: %w", err)
	}
	var file io.Reader = bytes.NewReader(body)
	if payload != nil {
		file = io.MultiReader(file, payload)
	}
	return age.Decrypt(file, age.NewInjectedFileKeyIdentity(fileKey))
}
