package agefile

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/wire"
)

var (
	swarm   = receipt.Hash{1}
	fileKey = []byte("sixteen bytes ok")
)

func recipient(t testing.TB, q, n int) Recipient {
	key, _, err := threshold.Deal(threshold.Seed{7}, q, n)
	if err != nil {
		t.Fatal(err)
	}
	return Recipient{key, swarm, "backups/db"}
}

func TestParsedRecipientMakesCapsulesForTheWholeKey(t *testing.T) {
	whole := recipient(t, 3, 4)
	parsed, err := ParseRecipient(whole.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	capsule, err := parsed.Wrap(rand.NewChaCha8([32]byte{}), fileKey)
	if err != nil || whole.key.CheckCapsule(capsule) != nil {
		t.Fatalf("the capsule does not hold: %v", err)
	}
	if name, err := NameOf(swarm, capsule); name != whole.name || err != nil {
		t.Errorf("the name is %q: %v", name, err)
	}
	if _, err := NameOf(receipt.Hash{2}, capsule); !errors.Is(err, ErrOtherSwarm) {
		t.Errorf("another swarm got %v", err)
	}
}

func TestCapsuleOfAnObjectIsNoFile(t *testing.T) {
	label := wire.Encode(&wire.Label{Swarm: swarm[:], Kind: wire.Label_OBJECT, Name: "a"})
	capsule, err := recipient(t, 3, 4).key.Encapsulate(rand.NewChaCha8([32]byte{}), label, fileKey)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := NameOf(swarm, capsule); !errors.Is(err, fault.ErrCorrupt) {
		t.Errorf("got %v", err)
	}
}

func TestBadRecipientsAreRefused(t *testing.T) {
	good := recipient(t, 3, 4).Bytes()
	neutral, later := bytes.Clone(good), bytes.Clone(good)
	clear(neutral[keyAt:swarmAt])
	later[0]++
	for _, data := range [][]byte{nil, good[:nameAt], neutral, later, append(bytes.Clone(good), '/')} {
		if _, err := ParseRecipient(data); !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("%x: got %v", data, err)
		}
	}
}

func FuzzParseRecipient(f *testing.F) {
	f.Add(recipient(f, 3, 4).Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		if r, err := ParseRecipient(data); err == nil && !bytes.Equal(r.Bytes(), data) {
			t.Errorf("%x is a second encoding of %x", data, r.Bytes())
		}
	})
}
