package caller

import (
	"errors"

	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/wire"
)

// ErrBadCapsule reports a capsule that no shares will ever open.
var ErrBadCapsule = errors.New("the capsule was made wrongly")

// Open returns the secret in a capsule that was made for a name, from a quorum's shares
// and on their record. The nodes decide by its label which right that takes, and answer
// only its recipient if it names one. The port's roster must have reached the label's epoch.
func (c *Caller) Open(port Port, name string, capsule *threshold.Capsule) ([]byte, error) {
	label, err := history.CheckLabel(port.Roster(), name, capsule)
	if err != nil {
		return nil, fault.New(fault.ErrCorrupt, "%w: %w", ErrBadCapsule, err)
	}
	if key := c.Key.Public(); len(label.To) > 0 && string(label.To) != string(key[:]) {
		return nil, fault.New(fault.ErrDenied, "denied: this key of %q was made for another user alone", name)
	}
	// A capsule by itself is a version zero, and its own body.
	digest := history.CapsuleDigest(capsule.Bytes())
	v := version{
		mark: new(wire.Mark), record: history.Record{Hist: &wire.Hist{Body: digest, Capsule: digest}},
		sealed: history.Sealed{Capsule: capsule}, action: history.OpenedBy(label.Kind),
	}
	secret, err := v.key(c.call(port, name))
	if errors.Is(err, ErrBadCapsule) {
		return nil, fault.New(fault.ErrCorrupt, "%w: true shares do not open it", ErrBadCapsule)
	}
	return secret, err
}
