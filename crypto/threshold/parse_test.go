package threshold

import (
	"bytes"
	"errors"
	"slices"
	"testing"
)

func TestBadPointsAreRefusedEverywhere(t *testing.T) {
	f := newFixture(Seed{1}, 2, 2)
	proof := must(f.keyShares[0].Prove(seeded(), f.capsule, f.shares[0].Value))
	for name, bad := range map[string][]byte{
		"identity":    make([]byte, pointSize),
		"field prime": unhex("edffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f"),
		"negative":    unhex("0100000000000000000000000000000000000000000000000000000000000000"),
		"not square":  unhex("26948d35ca62e643e26a83177332e6b6afeb9d08e4268b650f1f5bbd8d81d371"),
		"top bit set": flipped(f.shares[0].Value, 255),
	} {
		if _, err := ParsePublicKey(slices.Concat(f.key.swarmKey(), bad)); err == nil {
			t.Errorf("%s: accepted as a commitment", name)
		}
		if err := f.key.CheckShare(f.capsule, 1, bad, proof); !errors.Is(err, ErrFalseShare) {
			t.Errorf("%s as a share: %v", name, err)
		}
		if _, err := f.key.Combine(f.capsule, []Share{{1, bad}, f.shares[1]}); !errors.Is(err, ErrWrongShares) {
			t.Errorf("%s combined: %v", name, err)
		}
		c := must(ParseCapsule(slices.Replace(f.capsule.Bytes(), ephemeralAt, twinAt, bad...)))
		_, shareErr := f.keyShares[0].Share(c)
		for _, err := range []error{shareErr, f.key.CheckCapsule(c), f.key.CheckShare(c, 1, f.shares[0].Value, proof)} {
			if !errors.Is(err, ErrInvalidCapsule) || errors.Is(err, ErrFalseShare) {
				t.Errorf("%s as an ephemeral key: %v", name, err)
			}
		}
	}
}

func TestParseRefuses(t *testing.T) {
	f := newFixture(Seed{1}, 1, 1)
	key, share, capsule := f.key.Bytes(), f.keyShares[0].Bytes(), f.capsule.Bytes()
	orderPlusOne := unhex("eed3f55c1a631258d69cf7a2def9de1400000000000000000000000000000010")
	for name, err := range map[string]error{
		"empty key":           errOf(ParsePublicKey(nil)),
		"ragged key":          errOf(ParsePublicKey(append(key, 0))),
		"65 commitments":      errOf(ParsePublicKey(bytes.Repeat(key, MaxShares+1))),
		"empty key share":     errOf(ParseKeyShare(nil)),
		"long key share":      errOf(ParseKeyShare(append(share, 0))),
		"key share version 2": errOf(ParseKeyShare(slices.Concat([]byte{2, 1}, share[2:]))),
		"index 0":             errOf(ParseKeyShare(slices.Concat([]byte{1, 0}, share[2:]))),
		"index 65":            errOf(ParseKeyShare(slices.Concat([]byte{1, MaxShares + 1}, share[2:]))),
		"zero key share":      errOf(ParseKeyShare(slices.Concat(share[:2], make([]byte, scalarSize)))),
		"unreduced key share": errOf(ParseKeyShare(slices.Concat(share[:2], orderPlusOne))),
		"empty capsule":       errOf(ParseCapsule(nil)),
		"short capsule":       errOf(ParseCapsule(capsule[:labelAt-1])),
		"long capsule":        errOf(ParseCapsule(slices.Concat(capsule[:labelAt], make([]byte, MaxLabelSize+1)))),
		"capsule version 2":   errOf(ParseCapsule(slices.Concat([]byte{2}, capsule[1:]))),
	} {
		if err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func errOf[T any](_ T, err error) error { return err }

// fuzzParse checks that whatever parses encodes to the same bytes, in memory of
// its own, and then passes it to use.
func fuzzParse[T interface{ Bytes() []byte }](f *testing.F, seed T, parse func([]byte) (T, error), use func(*testing.T, T)) {
	f.Add(must(parse(seed.Bytes())).Bytes())
	f.Fuzz(func(t *testing.T, b []byte) {
		input := bytes.Clone(b)
		v, err := parse(input)
		if err != nil {
			return
		}
		clear(input)
		if !bytes.Equal(v.Bytes(), b) {
			t.Fatalf("%x encodes as %x", b, v.Bytes())
		}
		use(t, v)
	})
}

func FuzzParsePublicKey(f *testing.F) {
	good := newFixture(Seed{1}, 3, 4)
	fuzzParse(f, good.key, ParsePublicKey, func(t *testing.T, k *PublicKey) {
		if (k.CheckCapsule(good.capsule) == nil) != bytes.Equal(k.swarmKey(), good.key.swarmKey()) {
			t.Error("want the capsule to pass under its own swarm key alone")
		}
	})
}

func FuzzParseKeyShare(f *testing.F) {
	good := newFixture(Seed{1}, 3, 4)
	fuzzParse(f, good.keyShares[0], ParseKeyShare, func(t *testing.T, s *KeyShare) {
		dealt := slices.ContainsFunc(good.keyShares, func(d *KeyShare) bool { return bytes.Equal(d.Bytes(), s.Bytes()) })
		if (good.key.CheckKeyShare(s) == nil) != dealt {
			t.Error("want only dealt key shares to pass")
		}
	})
}

func FuzzParseCapsule(f *testing.F) {
	good := newFixture(Seed{1}, 3, 4)
	fuzzParse(f, good.capsule, ParseCapsule, func(t *testing.T, c *Capsule) {
		if (good.key.CheckCapsule(c) == nil) != bytes.Equal(c.Bytes(), good.capsule.Bytes()) {
			t.Error("want only the true capsule to pass")
		}
	})
}
