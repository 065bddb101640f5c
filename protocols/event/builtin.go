package event

import (
	"crypto/hmac"
	"errors"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/policy"
	"github.com/quorate/quorate/protocols/wire"
)

// builtins work through a view like any other extension, but spare its copies.
var builtins = map[string]func(*Trip, *View) error{
	policy.AddHash: func(t *Trip, v *View) error {
		if v.step.Blocks[policy.HashBlock].Write == policy.NoWrite {
			return nil // the check has warned of it
		}
		return v.setBlock(policy.HashBlock, Hash(t.Key.Salt(t.Seq), v.seen.Body))
	},
	policy.Encryption: func(t *Trip, v *View) error {
		return errors.Join(v.setBlock(policy.EncryptedBlock, t.Key.encrypt(t.Seq, v.seen.Body)), v.setBody(nil))
	},
	policy.AccessControl: func(t *Trip, _ *View) error { return t.Barred },
	policy.LogHash: func(t *Trip, v *View) error {
		if hash, present := blockOf(&v.seen, policy.HashBlock); present {
			t.Hashes = append(t.Hashes, hash)
		}
		return nil
	},
	policy.Decryption: func(t *Trip, v *View) error {
		sealed, present := blockOf(&v.seen, policy.EncryptedBlock)
		if !present {
			return nil // only an override lets such an event get here
		}
		body, err := t.Key.decrypt(t.Seq, sealed)
		if err != nil {
			return errors.New("it does not decrypt, so its publisher made it wrongly")
		}
		return errors.Join(v.setBody(body), v.RemoveBlock(policy.EncryptedBlock))
	},
	policy.CheckHash: func(t *Trip, v *View) error {
		if hash, present := blockOf(&v.seen, policy.HashBlock); present && !hmac.Equal(hash, Hash(t.Key.Salt(t.Seq), v.seen.Body)) {
			return errors.New("its body is not the one whose hash is on the record")
		}
		return nil
	},
	policy.NotifyDelivery: func(t *Trip, _ *View) error {
		t.Notify = true
		return nil
	},
}

// Hashes returns those of a payload's events.
func Hashes(payload *wire.Payload) (hashes [][]byte) {
	for _, e := range payload.Events {
		if hash, present := blockOf(e, policy.HashBlock); present {
			hashes = append(hashes, hash)
		}
	}
	return hashes
}

// Root returns what the audit log shows for the hashes of a parcel's events: a lone
// hash itself, or else their RFC 6962 root.
func Root(hashes [][]byte) []byte {
	switch {
	case len(hashes) == 0:
		return nil
	case len(hashes) == 1 && len(hashes[0]) == len(receipt.Hash{}):
		return hashes[0]
	}
	leaves := make([]receipt.Hash, len(hashes))
	for i, hash := range hashes {
		leaves[i] = receipt.Leaf(hash)
	}
	root := receipt.NewTree(leaves).Root()
	return root[:]
}
