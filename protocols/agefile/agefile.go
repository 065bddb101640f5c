// Package agefile is the format of a Quorate recipient for age. A file's key goes in a
// capsule whose label names the swarm, and the name that tickets are checked against.
package agefile

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// Plugin is the name under which age knows Quorate, and the type of its stanzas.
const Plugin = "quorate"

// A recipient is the format's number, the swarm's key, the swarm's id and then the name.
const (
	format  = 1
	keyAt   = 1
	swarmAt = keyAt + 32
	nameAt  = swarmAt + len(receipt.Hash{})
)

// ErrOtherSwarm reports a file that was encrypted to another swarm.
var ErrOtherSwarm = errors.New("the file was encrypted to another Quorate swarm than this home's")

// Recipient is all that it takes to encrypt to a name. It has nothing of the swarm's
// nodes, and nothing that resharing changes.
type Recipient struct {
	key   *threshold.PublicKey
	swarm receipt.Hash
	name  string
}

// For returns the recipient of a clean name.
func For(r *roster.Roster, name string) Recipient { return Recipient{r.Key(), r.Swarm(), name} }

// Bytes returns the recipient's encoding.
func (r Recipient) Bytes() []byte {
	return slices.Concat([]byte{format}, r.key.Bytes()[:swarmAt-keyAt], r.swarm[:], []byte(r.name))
}

// ParseRecipient undoes [Recipient.Bytes].
func ParseRecipient(data []byte) (Recipient, error) {
	if len(data) > 0 && data[0] > format {
		return Recipient{}, fault.New(fault.ErrInvalid, "%w", fault.CheckFormat("the recipient", uint32(data[0]), format))
	}
	if len(data) > nameAt && data[0] == format && isName(string(data[nameAt:])) {
		key, err := threshold.ParsePublicKey(data[keyAt:swarmAt])
		// Anybody could open what was encrypted to the neutral element, which is all zeros.
		if err == nil && !bytes.Equal(key.Bytes(), make([]byte, swarmAt-keyAt)) {
			return Recipient{key, receipt.Hash(data[swarmAt:nameAt]), string(data[nameAt:])}, nil
		}
	}
	return Recipient{}, fault.New(fault.ErrInvalid, "the recipient is damaged; get one with `quorate age recipient NAME`")
}

func isName(text string) bool {
	clean, err := names.Clean(text)
	return err == nil && clean == text
}

// Wrap puts a file's key in a capsule. Its label has no epoch, so every roster of the swarm accepts it.
func (r Recipient) Wrap(rand io.Reader, fileKey []byte) (*threshold.Capsule, error) {
	return r.key.Encapsulate(rand, wire.Encode(&wire.Label{Swarm: r.swarm[:], Kind: wire.Label_AGE_FILE, Name: r.name}), fileKey)
}

// NameOf returns the name that a file's capsule claims. It refuses the capsule of an object
// or a topic, so that nobody is led to open one of those as a file.
func NameOf(swarm receipt.Hash, c *threshold.Capsule) (string, error) {
	var label wire.Label
	switch {
	case label.UnmarshalVT(c.Label()) != nil || label.Kind != wire.Label_AGE_FILE || !isName(label.Name):
		return "", fault.New(fault.ErrCorrupt, "the file's header is damaged, or was not made for a recipient from `quorate age recipient`")
	case !bytes.Equal(label.Swarm, swarm[:]):
		return "", ErrOtherSwarm
	}
	return label.Name, nil
}
