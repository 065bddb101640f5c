package home

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"filippo.io/age"
	"filippo.io/age/armor"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/fault"
)

// PassphraseVariable names a file with the passphrase of a protected identity.
const PassphraseVariable = "QUORATE_PASSPHRASE_FILE"

// maxWorkFactor keeps a damaged file from asking scrypt for more than 1 GiB. Age writes 18.
const maxWorkFactor = 20

// Protected is an identity file that is encrypted with a passphrase, as by `age -p -a`.
type Protected struct {
	Path string
	text []byte
}

// Digest tells one such file from another.
func (p Protected) Digest() receipt.Hash { return receipt.Digest("protected identity", p.text) }

// Open returns the key. A wrong passphrase is [fault.ErrDenied].
func (p Protected) Open(passphrase string) (receipt.Key, error) {
	wrong := fault.New(fault.ErrDenied, "that is not the passphrase of %s", p.Path)
	if strings.TrimSpace(passphrase) != passphrase {
		wrong = fmt.Errorf("%w; a space at its start or end counts as a part of it", wrong)
	}
	identity, err := age.NewScryptIdentity(passphrase)
	if err != nil {
		return receipt.Key{}, wrong // it is empty
	}
	identity.SetMaxWorkFactor(maxWorkFactor)
	plain, err := age.Decrypt(armor.NewReader(bytes.NewReader(p.text)), identity)
	if _, is := errors.AsType[*age.NoIdentityMatchError](err); is {
		return receipt.Key{}, wrong
	}
	var text []byte
	if err == nil {
		text, err = io.ReadAll(plain)
	}
	if err != nil {
		return receipt.Key{}, fault.New(fault.ErrCorrupt, "%s is damaged (%v): put a copy of it in its place", p.Path, err)
	}
	return parseIdentity(p.Path, text)
}

// OpenFromEnvironment opens it with the file that [PassphraseVariable] names.
func (p Protected) OpenFromEnvironment() (receipt.Key, error) {
	path := os.Getenv(PassphraseVariable)
	if path == "" {
		return receipt.Key{}, fault.New(fault.ErrDenied, "%s has a passphrase, and there is nobody to ask: set %s to a file that holds it", p.Path, PassphraseVariable)
	}
	passphrase, err := ReadPassphrase(path)
	if err != nil {
		return receipt.Key{}, err
	}
	return p.Open(passphrase)
}

// ReadPassphrase returns the one line of a file, which may be a pipe.
func ReadPassphrase(path string) (string, error) {
	const most = 4096
	file, err := os.Open(path)
	var text []byte
	if err == nil {
		text, err = io.ReadAll(io.LimitReader(file, most+1))
		err = cmp.Or(err, file.Close())
	}
	if err != nil {
		// It is not wrapped, or it would pass for a missing identity.
		return "", fault.New(fault.ErrInvalid, "read the passphrase: %v", err)
	}
	line := bytes.Trim(bytes.TrimPrefix(text, byteOrderMark), "\r\n")
	if len(line) == 0 || len(text) > most || bytes.ContainsAny(line, "\r\n\x00") {
		return "", fault.New(fault.ErrInvalid, "%s must hold the passphrase alone, as one line of UTF-8 of at most %d bytes", path, most)
	}
	return string(line), nil
}

// SaveIdentity replaces the identity file with the key under a passphrase or, if that is empty, in the clear.
func (h Home) SaveIdentity(key receipt.Key, passphrase string) error {
	text, err := encodeIdentity(key, passphrase)
	if err != nil {
		return err
	}
	// To replace a link would leave the key as it was, at the other end.
	path, err := filepath.EvalSymlinks(h.identity)
	if err == nil {
		err = WriteFile(path, text)
	}
	if err != nil {
		return fmt.Errorf("save the identity: %w", err)
	}
	return nil
}

func protect(text []byte, passphrase string) ([]byte, error) {
	recipient, err := age.NewScryptRecipient(passphrase)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	armored := armor.NewWriter(&out)
	w, err := age.Encrypt(armored, recipient)
	if err != nil {
		return nil, err
	}
	_, err = w.Write(text)
	err = errors.Join(err, w.Close(), armored.Close())
	return out.Bytes(), err
}
