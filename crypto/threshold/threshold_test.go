package threshold

import (
	"bytes"
	"flag"
	"io"
	"math/rand/v2"
	"testing"
)

// TestMain fixes rapid's seed. Pass -rapid.seed=0 to explore with a random one.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

var (
	testLabel  = []byte("object prod/db")
	testSecret = []byte("sixteen byte key")
)

func seeded() io.Reader { return rand.NewChaCha8([32]byte{}) }

// A fixture is a dealing, a capsule of testSecret, and everyone's share of it.
type fixture struct {
	key       *PublicKey
	keyShares []*KeyShare
	capsule   *Capsule
	shares    []Share
}

func newFixture(seed Seed, q, n int) fixture {
	key, keyShares, err := Deal(seed, q, n)
	c := must(must(key, err).Encapsulate(seeded(), testLabel, testSecret))
	return fixture{key, keyShares, c, sharesOf(c, keyShares)}
}

func sharesOf(c *Capsule, keyShares []*KeyShare) []Share {
	var shares []Share
	for _, s := range keyShares {
		shares = append(shares, Share{s.Index(), must(s.Share(c))})
	}
	return shares
}

func (f fixture) opens(shares []Share) bool {
	secret, err := f.key.Combine(f.capsule, shares)
	if err == nil && !bytes.Equal(secret, testSecret) {
		panic("Combine returned a false secret")
	}
	return err == nil
}

func flipped(b []byte, bit int) []byte {
	b = bytes.Clone(b)
	b[bit/8] ^= 1 << (bit % 8)
	return b
}

func BenchmarkThreeOfFour(b *testing.B) {
	f, random := newFixture(Seed{1}, 3, 4), seeded()
	proof := must(f.keyShares[0].Prove(random, f.capsule, f.shares[0].Value))
	for _, step := range []struct {
		name string
		run  func() (any, error)
	}{
		{"Encapsulate", func() (any, error) { return f.key.Encapsulate(random, testLabel, testSecret) }},
		{"CheckCapsule", func() (any, error) { return nil, f.key.CheckCapsule(f.capsule) }},
		{"Share", func() (any, error) { return f.keyShares[0].Share(f.capsule) }},
		{"Combine", func() (any, error) { return f.key.Combine(f.capsule, f.shares) }},
		{"Prove", func() (any, error) { return f.keyShares[0].Prove(random, f.capsule, f.shares[0].Value) }},
		{"CheckShare", func() (any, error) { return nil, f.key.CheckShare(f.capsule, 1, f.shares[0].Value, proof) }},
	} {
		b.Run(step.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				must(step.run())
			}
		})
	}
}
