package threshold

import (
	"errors"
	"testing"
)

func TestCheckShareNamesExactlyTheFalseShare(t *testing.T) {
	f := newFixture(Seed{1}, 3, 4)
	for liar := range 3 {
		// The liar's share and proof agree, but come from another key share.
		keyShares := append([]*KeyShare(nil), f.keyShares...)
		keyShares[liar] = newKeyShare(Index(liar+1), hashToScalar("lie"))
		shares := sharesOf(f.capsule, keyShares)
		if _, err := f.key.Combine(f.capsule, shares); !errors.Is(err, ErrWrongShares) {
			t.Fatalf("Combine with a false share: %v", err)
		}
		var passed []Share
		for i, share := range shares {
			err := f.key.CheckShare(f.capsule, share.Index, share.Value, must(keyShares[i].Prove(seeded(), f.capsule, share.Value)))
			if errors.Is(err, ErrFalseShare) != (i == liar) {
				t.Errorf("share %d, when %d lies: %v", i+1, liar+1, err)
			}
			if err == nil {
				passed = append(passed, share)
			}
		}
		if !f.opens(passed) {
			t.Error("the shares that passed do not open the capsule")
		}
	}
}

func TestProofIsGoodForOneShare(t *testing.T) {
	f := newFixture(Seed{1}, 3, 4)
	node, share, wrong := f.keyShares[0], f.shares[0].Value, f.shares[1].Value
	proof := must(node.Prove(seeded(), f.capsule, share))
	relabelled := must(ParseCapsule(append(f.capsule.Bytes(), 'x')))
	// A node that knows its key share still cannot prove another value.
	forged := must(shareClaim(f.capsule, 1, node.public, must(f.capsule.pointAt(ephemeralAt)), must(parsePoint(wrong))).prove(seeded(), node.secret))
	_, refusal := node.Prove(seeded(), f.capsule, wrong)
	for name, err := range map[string]error{
		"another index":       f.key.CheckShare(f.capsule, 2, share, proof),
		"another value":       f.key.CheckShare(f.capsule, 1, wrong, proof),
		"another capsule":     f.key.CheckShare(relabelled, 1, share, proof),
		"forged proof":        f.key.CheckShare(f.capsule, 1, wrong, forged),
		"no proof":            f.key.CheckShare(f.capsule, 1, share, nil),
		"long proof":          f.key.CheckShare(f.capsule, 1, share, append(proof[:proofSize:proofSize], 0)),
		"proving a falsehood": refusal,
	} {
		if !errors.Is(err, ErrFalseShare) {
			t.Errorf("%s: %v", name, err)
		}
	}
	for bit := range 8 * proofSize {
		if err := f.key.CheckShare(f.capsule, 1, share, flipped(proof, bit)); !errors.Is(err, ErrFalseShare) {
			t.Errorf("bit %d flipped: %v", bit, err)
		}
	}
	for _, i := range []Index{0, MaxShares + 1} {
		if err := f.key.CheckShare(f.capsule, i, share, proof); err == nil || errors.Is(err, ErrFalseShare) {
			t.Errorf("index %d: got %v, want an error that blames no node", i, err)
		}
	}
}

func TestBadlyWrappedCapsuleConvictsNoNode(t *testing.T) {
	f := newFixture(Seed{1}, 3, 4)
	r := hashToScalar("author")
	ephemeral, twin := baseMult(r), secondGenerator.times(r)
	c := must(ParseCapsule(f.capsule.Bytes()))
	copy(c.encoded[ephemeralAt:], append(encodePoint(ephemeral), encodePoint(twin)...))
	copy(c.encoded[proofAt:], must(f.key.capsuleClaim(c, ephemeral, twin).prove(seeded(), r)))
	if err := f.key.CheckCapsule(c); err != nil {
		t.Fatal(err)
	}
	shares := sharesOf(c, f.keyShares)
	if _, err := f.key.Combine(c, shares); !errors.Is(err, ErrWrongShares) {
		t.Errorf("Combine: %v", err)
	}
	for i, s := range shares {
		if err := f.key.CheckShare(c, s.Index, s.Value, must(f.keyShares[i].Prove(seeded(), c, s.Value))); err != nil {
			t.Error(err)
		}
	}
}
