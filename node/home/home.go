// Package home is the folder with one identity and the swarm that it belongs to.
package home

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"filippo.io/age/armor"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/fault"
)

// The environment variables that say who and where one is.
const (
	DirVariable      = "QUORATE_HOME"
	IdentityVariable = "QUORATE_IDENTITY_FILE"
	SwarmVariable    = "QUORATE_SWARM"
)

const identityBlock = "PRIVATE KEY"

// Home says where an identity and its swarm are kept.
type Home struct {
	// Dir is empty if the environment gave both the identity and the swarm.
	Dir string
	// Open, if set, takes the place of [Protected.OpenFromEnvironment].
	Open     func(Protected) (receipt.Key, error)
	identity string
	token    string
}

// At returns the home in dir, whatever the environment says.
func At(dir string) Home { return Home{Dir: dir, identity: filepath.Join(dir, "identity.key")} }

// Find returns the home in dir or, if that is empty, the one that the environment
// describes. A home that is named takes its identity and swarm from nowhere else.
func Find(dir string) (Home, error) {
	if dir == "" {
		dir = os.Getenv(DirVariable)
	}
	if dir != "" {
		return At(dir), nil
	}
	identity, token := os.Getenv(IdentityVariable), os.Getenv(SwarmVariable)
	if identity != "" && token != "" {
		return Home{identity: identity, token: token}, nil
	}
	config, err := os.UserConfigDir()
	if err != nil {
		return Home{}, fault.New(fault.ErrInvalid, "there is no default home (%v): set %s", err, DirVariable)
	}
	h := At(filepath.Join(config, "quorate"))
	if h.token = token; identity != "" {
		h.identity = identity
	}
	return h, nil
}

// NewKey draws a key.
func NewKey() receipt.Key {
	var seed [ed25519.SeedSize]byte
	rand.Read(seed[:])
	return receipt.NewKey(seed)
}

// Identity returns the home's key.
func (h Home) Identity() (receipt.Key, error) {
	text, err := os.ReadFile(h.identity)
	if errors.Is(err, fs.ErrNotExist) {
		return receipt.Key{}, fault.Because(err, fmt.Sprintf("there is no identity at %s: run `quorate id`, or point %s at your home", h.identity, DirVariable), nil)
	} else if err != nil {
		return receipt.Key{}, fmt.Errorf("read the identity: %w", err)
	}
	text = bytes.TrimPrefix(text, byteOrderMark)
	switch protected := (Protected{h.identity, text}); {
	case !bytes.Contains(text, []byte(armor.Header)):
		return parseIdentity(h.identity, text)
	case h.Open != nil:
		return h.Open(protected)
	default:
		return protected.OpenFromEnvironment()
	}
}

func encodeIdentity(key receipt.Key, passphrase string) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key.Private())
	if err != nil {
		return nil, err
	}
	text := pem.EncodeToMemory(&pem.Block{Type: identityBlock, Bytes: der})
	if passphrase == "" {
		return text, nil
	}
	return protect(text, passphrase)
}

func parseIdentity(path string, text []byte) (receipt.Key, error) {
	if block, _ := pem.Decode(text); block != nil && block.Type == identityBlock {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if private, ok := parsed.(ed25519.PrivateKey); ok {
			return receipt.NewKey([ed25519.SeedSize]byte(private.Seed())), nil
		}
	}
	return receipt.Key{}, fault.New(fault.ErrCorrupt, "%s is not an identity: it must be an Ed25519 key in PEM, with nothing before -----BEGIN on its line", path)
}

// EnsureIdentity returns the home's key, and makes one if there is none. Of
// several callers at once, all get the same.
func (h Home) EnsureIdentity() (receipt.Key, error) {
	if key, err := h.Identity(); !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	text, err := encodeIdentity(NewKey(), "")
	if err == nil {
		err = os.MkdirAll(filepath.Dir(h.identity), 0o700)
	}
	if err == nil {
		err = createFile(h.identity, text)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return receipt.Key{}, fmt.Errorf("make an identity: %w", err)
	}
	return h.Identity()
}
