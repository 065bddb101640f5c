package seal

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"

	"filippo.io/age"

	"github.com/quorate/quorate/crypto/threshold"
)

const stanzaType = "quorate"

// headerBound is an upper bound on what precedes a body's first chunk.
func headerBound(labelSize int) int {
	const (
		columns = 64
		framing = 128 // the version line, the stanza's first line, the MAC line and the nonce
	)
	encoded := base64.RawStdEncoding.EncodedLen(threshold.MaxCapsuleSize - threshold.MaxLabelSize + labelSize)
	return framing + encoded + encoded/columns + 1
}

// Capsule returns the capsule in a body's header, which must have exactly one
// stanza. It is safe on untrusted input, and reads only the first few KiB. The
// capsule has yet to pass [threshold.PublicKey.CheckCapsule], and only [Open]
// can tell whether the rest of the body is sound.
func Capsule(body []byte) (*threshold.Capsule, error) {
	var found stanzaReader
	header := body[:min(len(body), headerBound(threshold.MaxLabelSize))]
	if _, err := age.DecryptHeader(header, &found); !errors.Is(err, errStanzasRead) {
		return nil, fmt.Errorf("body does not start with an age header of at most %d bytes: %w", headerBound(threshold.MaxLabelSize), err)
	}
	if len(found.stanzas) != 1 {
		return nil, fmt.Errorf("body has %d recipient stanzas, want 1", len(found.stanzas))
	}
	stanza := found.stanzas[0]
	if stanza.Type != stanzaType {
		return nil, fmt.Errorf("body's recipient stanza has type %.32q, want %q", stanza.Type, stanzaType)
	}
	if len(stanza.Args) != 0 {
		return nil, fmt.Errorf("body's recipient stanza has %d arguments, want none", len(stanza.Args))
	}
	return threshold.ParseCapsule(stanza.Body)
}

// A recipient puts one file key in a capsule, and remembers the capsule.
type recipient struct {
	key     *threshold.PublicKey
	label   []byte
	capsule *threshold.Capsule
}

func (r *recipient) Wrap(fileKey []byte) (_ []*age.Stanza, err error) {
	if r.capsule, err = r.key.Encapsulate(rand.Reader, r.label, fileKey); err != nil {
		return nil, err
	}
	return []*age.Stanza{{Type: stanzaType, Body: r.capsule.Bytes()}}, nil
}

var errStanzasRead = errors.New("stanzas read")

// A stanzaReader is an identity that keeps the stanzas and stops, since age
// shows a parsed header to identities only.
type stanzaReader struct {
	stanzas []*age.Stanza
}

func (r *stanzaReader) Unwrap(stanzas []*age.Stanza) ([]byte, error) {
	r.stanzas = stanzas
	return nil, errStanzasRead
}
