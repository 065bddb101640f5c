package history

import (
	"bytes"
	"errors"

	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

var errLabel = errors.New("the capsule was made for something else")

// Label returns what binds a capsule to a name of this swarm and, unless to is empty,
// to the one user with that key.
func Label(r *roster.Roster, kind wire.Label_Kind, name string, to []byte) []byte {
	swarm := r.Swarm()
	return wire.Encode(&wire.Label{Swarm: swarm[:], Kind: kind, Name: name, Epoch: uint64(r.Epoch()), To: to})
}

// OpenedBy returns the action that opens a kind of capsule, and so decides the right that it takes.
func OpenedBy(kind wire.Label_Kind) wire.Action {
	switch kind {
	case wire.Label_OBJECT, wire.Label_AGE_FILE:
		return wire.Action_READ
	case wire.Label_TOPIC:
		return wire.Action_SUBSCRIBE
	}
	return wire.Action_ACTION_UNSPECIFIED
}

// CheckLabel verifies that a capsule was made for this name of this swarm, and returns
// its label. No share may be given for one that has not passed: its proof is what stops
// a user from moving it under a name that they may read.
func CheckLabel(r *roster.Roster, name string, c *threshold.Capsule) (*wire.Label, error) {
	label, swarm := new(wire.Label), r.Swarm()
	switch {
	case label.UnmarshalVT(c.Label()) != nil || !bytes.Equal(label.Swarm, swarm[:]) || label.Name != name || OpenedBy(label.Kind) == wire.Action_ACTION_UNSPECIFIED:
		return nil, errLabel
	case label.Epoch > uint64(r.Epoch()):
		return nil, errors.New("the capsule is from a later epoch")
	}
	return label, r.Key().CheckCapsule(c)
}

// CheckCapsule is [CheckLabel] for the capsule of an object.
func CheckCapsule(r *roster.Roster, name string, c *threshold.Capsule) error {
	label, err := CheckLabel(r, name, c)
	if err == nil && (label.Kind != wire.Label_OBJECT || len(label.To) > 0) {
		return errLabel
	}
	return err
}
