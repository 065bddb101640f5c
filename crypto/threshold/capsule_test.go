package threshold

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/crypto/chacha20poly1305"
)

func unhex(s string) []byte { return must(hex.DecodeString(strings.Join(strings.Fields(s), ""))) }

// Stored objects, key shares, recovery files and evidence depend on these bytes.
// Never regenerate them: a new format needs a new version and a second test.
func TestKnownAnswer(t *testing.T) {
	const (
		publicKey = `
			d86875fde3e4ccf9b056c615ad5504a319aeeed2153cb143a34142d2d6caf653
			a2db760fcf0b28060f211aaa41343d83ed277cb8cf5cdae0e2947fb11482c351
			f8a3f4ecdf94f3f6367f6e9cde5d501e381a9a342b635139f7ed999a963ae17b`
		keyShare2 = `01023b16062f3ffba6737e553f8ffd9b1bf89d1ff2ee733ab3046d55c3a5de47c50a`
		capsule   = `
			01b4f61fb79f3e49ff4ed50fe681a9e08ffa0929965f6c0c447fe1879f6f2838
			19fcd69939ba230999997338110c4bac17100b3eac9913641040375e77e8d74a
			2e50a5761c13208735c79f18e10253627a93238099e8e12ac12a622585bc705e
			d849a0c956226190010a193ec53332800f9be0c43bc594d9df9f9d4faba30c6d
			1f7a5236baf2c8b713b35cb8f649379f18a6eca3d682423a63b1f312f591618f
			03c428af17cf910d5618efdb609dd7aeb0c958ae5fd4fc36fb8eb1f97d4d5019
			0e6f626a6563742070726f642f6462`
		share2 = `c0f9e4d98f1ad92c085bfc92e123ecce62398508ec869aed5bf99ae6c73c364b`
		proof2 = `
			cf14a49b889a41e0b3bec6338239343fcada2f657d9652a5255aab00705a0201
			46d4c9a731f0bcabadde604ad5d4d6d0fc675065a22addd3834174220fabbf00`
	)
	key, keyShares, err := Deal(Seed([]byte("quorate known-answer test seed 1")), 3, 4)
	if err != nil || !bytes.Equal(key.Bytes(), unhex(publicKey)) || !bytes.Equal(keyShares[1].Bytes(), unhex(keyShare2)) {
		t.Fatalf("the seed gives another dealing: %v", err)
	}
	c := must(ParseCapsule(unhex(capsule)))
	if err := errors.Join(key.CheckCapsule(c), key.CheckShare(c, 2, unhex(share2), unhex(proof2))); err != nil {
		t.Error(err)
	}
	secret, err := key.Combine(c, sharesOf(c, keyShares[1:]))
	if err != nil || string(secret) != "sixteen byte key" || string(c.Label()) != "object prod/db" {
		t.Errorf("opened to %q under %q, %v", secret, c.Label(), err)
	}
}

func TestAlteredCapsuleFailsItsCheck(t *testing.T) {
	f := newFixture(Seed{1}, 3, 4)
	good := f.capsule.Bytes()
	check := func(b []byte) error {
		c, err := ParseCapsule(b)
		if err != nil {
			return err
		}
		return f.key.CheckCapsule(c)
	}
	if err := check(good); err != nil {
		t.Fatal(err)
	}
	for bit := range 8 * len(good) {
		if err := check(flipped(good, bit)); !errors.Is(err, ErrInvalidCapsule) {
			t.Errorf("bit %d flipped: %v", bit, err)
		}
	}
	for _, label := range []string{"", "object prod/d", "object prod/db\x00", "object test/db"} {
		if err := check(append(good[:labelAt:labelAt], label...)); !errors.Is(err, ErrInvalidCapsule) {
			t.Errorf("relabelled %q: %v", label, err)
		}
	}
	if err := check(newFixture(Seed{2}, 3, 4).capsule.Bytes()); !errors.Is(err, ErrInvalidCapsule) {
		t.Errorf("another swarm's capsule: %v", err)
	}
}

func TestEncapsulateLimits(t *testing.T) {
	key := newFixture(Seed{1}, 1, 1).key
	for _, tc := range []struct {
		label, secret int
		ok            bool
	}{
		{0, SecretSize, true},
		{MaxLabelSize, SecretSize, true},
		{MaxLabelSize + 1, SecretSize, false},
		{0, SecretSize - 1, false},
		{0, SecretSize + 1, false},
	} {
		c, err := key.Encapsulate(seeded(), make([]byte, tc.label), make([]byte, tc.secret))
		if err == nil {
			err = key.CheckCapsule(must(ParseCapsule(c.Bytes())))
		}
		if (err == nil) != tc.ok {
			t.Errorf("label of %d bytes, secret of %d: %v", tc.label, tc.secret, err)
		}
	}
	broken := errors.New("no entropy")
	for _, available := range []int64{0, 32} {
		random := io.MultiReader(io.LimitReader(seeded(), available), iotest.ErrReader(broken))
		if _, err := key.Encapsulate(random, nil, testSecret); !errors.Is(err, broken) {
			t.Errorf("with %d random bytes: %v", available, err)
		}
	}
}

func TestRepeatedRandomnessGivesDistinctEphemeralKeys(t *testing.T) {
	f := newFixture(Seed{1}, 1, 1)
	other := must(f.key.Encapsulate(seeded(), testLabel, []byte("another file key")))
	if bytes.Equal(other.encoded[:twinAt], f.capsule.encoded[:twinAt]) {
		t.Error("two secrets have one ephemeral key")
	}
}

func TestUnwrapNeedsThePadding(t *testing.T) {
	key := make([]byte, chacha20poly1305.KeySize)
	padded := flipped(make([]byte, paddingSize+SecretSize), 0)
	if _, ok := unwrap(key, must(chacha20poly1305.New(key)).Seal(nil, wrapNonce[:], padded, nil)); ok {
		t.Error("a good tag was enough")
	}
}
