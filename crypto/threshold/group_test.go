package threshold

import (
	"bytes"
	"testing"

	"github.com/gtank/ristretto255"
)

// Capsules of earlier releases were made with the other library, which shares no code with ours.
func FuzzGroupAgreesWithAnotherLibrary(f *testing.F) {
	for i := range 200 {
		random := digest("seed", []byte{byte(i)})
		f.Add(random[:pointSize])
		f.Add(encodePoint(must(newPoint().SetUniformBytes(random))))
		f.Add(encodeScalar(hashToScalar("seed", random)))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		wide := digest("fuzz", b)
		s, theirS := hashToScalar("fuzz", b), must(ristretto255.NewScalar().SetUniformBytes(wide))
		hashed, theirs := must(newPoint().SetUniformBytes(wide)), must(ristretto255.NewIdentityElement().SetUniformBytes(wide))
		product, generated := ristretto255.NewIdentityElement().ScalarMult(theirS, theirs), ristretto255.NewIdentityElement().ScalarBaseMult(theirS)
		for name, pair := range map[string][2][]byte{
			"hashing":       {encodePoint(hashed), theirs.Bytes()},
			"inverting":     {encodeScalar(newScalar().Invert(s)), ristretto255.NewScalar().Invert(theirS).Bytes()},
			"multiplying":   {encodePoint(newPoint().Mul(hashed, s)), product.Bytes()},
			"a table":       {encodePoint(newBase(hashed).times(s)), product.Bytes()},
			"no table":      {encodePoint(base{point: hashed}.times(s)), product.Bytes()},
			"the generator": {encodePoint(baseMult(s)), generated.Bytes()},
		} {
			if !bytes.Equal(pair[0], pair[1]) {
				t.Errorf("%s differs", name)
			}
		}
		_, ours := parsePoint(b)
		if p, err := ristretto255.NewIdentityElement().SetCanonicalBytes(b); (ours == nil) != (err == nil && p.Equal(ristretto255.NewIdentityElement()) == 0) {
			t.Errorf("as a point: %v, and for the other %v", ours, err)
		}
		_, ours = parseScalar(b)
		if _, err := ristretto255.NewScalar().SetCanonicalBytes(b); (ours == nil) != (err == nil) {
			t.Errorf("as a scalar: %v, and for the other %v", ours, err)
		}
	})
}
