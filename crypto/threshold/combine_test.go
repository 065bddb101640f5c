package threshold

import (
	"bytes"
	"errors"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

// withThreshold returns the fixture as seen by someone who interpolates q shares.
func (f fixture) withThreshold(q int) fixture {
	f.key = newPublicKey(f.key.commitments[:q])
	return f
}

func TestEverySubsetOfASmallSwarm(t *testing.T) {
	for n := 1; n <= 7; n++ {
		for q := 1; q <= n; q++ {
			f := newFixture(Seed{1}, q, n)
			for set := range indexSet(1 << n) {
				shares := slices.DeleteFunc(slices.Clone(f.shares), func(s Share) bool { return !set.has(s.Index) })
				if got := f.opens(shares); got != (len(shares) >= q) {
					t.Errorf("%d of %d: shares %b open = %v", q, n, set, got)
				}
				if q > 1 && len(shares) == q-1 && f.withThreshold(q-1).opens(shares) {
					t.Errorf("%d of %d: shares %b interpolate to the key", q, n, set)
				}
			}
		}
	}
}

func TestAnyQSharesOpenAndFewerDoNot(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 16).Draw(t, "n")
		q := rapid.IntRange(1, n).Draw(t, "q")
		f := newFixture(Seed{rapid.Byte().Draw(t, "seed")}, q, n)
		shares := rapid.Permutation(f.shares).Draw(t, "order")[:q]
		if !f.opens(shares) || f.opens(shares[:q-1]) {
			t.Fatal("want q shares to open, and q-1 not to")
		}
		guess := hashToScalar("guess", rapid.SliceOf(rapid.Byte()).Draw(t, "guess"))
		shares[q-1].Value = encodePoint(baseMult(guess))
		if _, err := f.key.Combine(f.capsule, shares); !errors.Is(err, ErrWrongShares) {
			t.Fatalf("q-1 shares and a guess: %v", err)
		}
	})
}

func TestLargestSwarm(t *testing.T) {
	f := newFixture(Seed{1}, 43, MaxShares)
	if !f.opens(f.shares[:43]) || !f.opens(f.shares[MaxShares-43:]) || f.withThreshold(42).opens(f.shares) {
		t.Error("want 43 shares of 64 to open, and 42 not to")
	}
}

func TestCombineRefusesBadShares(t *testing.T) {
	f := newFixture(Seed{1}, 3, 4)
	other := must(f.key.Encapsulate(seeded(), []byte("another label"), testSecret))
	for name, third := range map[string]Share{
		"repeated":        f.shares[0],
		"index 0":         {0, f.shares[2].Value},
		"index 65":        {MaxShares + 1, f.shares[2].Value},
		"another's index": {4, f.shares[2].Value},
		"no value":        {3, nil},
		"another capsule": sharesOf(other, f.keyShares)[2],
	} {
		if secret, err := f.key.Combine(f.capsule, []Share{f.shares[0], f.shares[1], third}); secret != nil || !errors.Is(err, ErrWrongShares) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if f.opens(sharesOf(other, f.keyShares)) {
		t.Error("the shares of one capsule open another")
	}
	if !f.opens(append(f.shares[:3:3], Share{})) {
		t.Error("a bad share after the first q was not ignored")
	}
}

func TestDeal(t *testing.T) {
	for _, shape := range [][2]int{{0, 1}, {-1, 4}, {3, 2}, {1, MaxShares + 1}} {
		if _, _, err := Deal(Seed{1}, shape[0], shape[1]); err == nil {
			t.Errorf("dealt %d of %d", shape[0], shape[1])
		}
	}
	small, large := newFixture(Seed{1}, 3, 4), newFixture(Seed{1}, 3, 5)
	if !large.opens(sharesOf(small.capsule, large.keyShares)) || large.key.CheckCapsule(small.capsule) != nil {
		t.Error("a capsule does not survive a new dealing of its seed")
	}
	for i, s := range small.keyShares {
		if small.key.CheckKeyShare(s) != nil || large.key.CheckKeyShare(s) == nil {
			t.Errorf("key share %d does not belong to its own dealing alone", i+1)
		}
	}
	if small.key.commitments[1].Equal(large.key.commitments[1]) == 1 {
		t.Error("dealings of different shapes share a coefficient")
	}
}

func TestSmallIntegerWeightsAgreeWithScalars(t *testing.T) {
	values := newFixture(Seed{1}, 20, 20).key.commitments
	// The weights of 1 to k are binomials, which outgrow 16 bits at k = 19.
	sets := []indexSet{1<<18 - 1, 1<<19 - 1, 1 << 63, 1<<63 | 1<<62}
	for set := indexSet(1); set < 1<<7; set++ {
		sets = append(sets, set)
	}
	for _, set := range sets {
		w := newWeights(set)
		values := values[:len(w.scalars)]
		if w.interpolate(values).Equal(weights{scalars: w.scalars}.interpolate(values)) != 1 {
			t.Errorf("indexes %b: the integers %v give another point", set, w.integers)
		}
	}
	if got := newWeights(0b111).integers; !slices.Equal(got, []int{3, -3, 1}) {
		t.Errorf("weights of 1, 2 and 3 = %v", got)
	}
	if newWeights(1<<18-1).integers == nil || newWeights(1<<19-1).integers != nil || newWeights(0b101).integers != nil {
		t.Error("want integers for whole weights of up to 16 bits, and no others")
	}
}

func TestWeightCacheIsBoundedAndShared(t *testing.T) {
	var cache weightCache
	var wg sync.WaitGroup
	for range 2 {
		wg.Go(func() {
			for set := indexSet(1); set <= maxCachedSets+10; set++ {
				if got := len(cache.of(set).scalars); got != set.rank(MaxShares) {
					t.Errorf("indexes %b have %d weights", set, got)
				}
			}
		})
	}
	wg.Wait()
	if len(cache.sets) > maxCachedSets {
		t.Errorf("the cache holds %d sets", len(cache.sets))
	}
}

// Cloudflare's circl v1.6.5 has its own ristretto255 and its own Shamir and Feldman
// schemes. It made this 3-of-4 dealing, and each share of our capsule under it.
func TestArithmeticAgreesWithCircl(t *testing.T) {
	const (
		commitments = `
			1e8bf823729dc1478fbe7fedcc296151f599233f4cb8edfa205ac6153417a222
			6a8ee5111e7711a854018f4a991b7249eac01a0ff9e86c82099f56f60efea97e
			aeed6e975733085b6298981585ae80f662d1c8c0aa31d11630230440410c880f`
		capsule = `
			01ee8436850ccceff1322cbf068104cfe203b469b0be7ec64840327840ea2a0a
			66605afd37a8a38586ed844f9f6d3085d24f3b62a3e220e78293de46da829fd5
			6bdfd8df2ca0aef2e2072366bd3e07c1f6be8b55d81f03d915a087d7b382de46
			0cd796ce9817162e2c004924b9c21e3b7a7b782dd47c10a0c7b9af0b7b9c6d6b
			61e5d0ca8f1d6014c6677cacf87049a576b8c4ef71df4ad111433d1552264da2
			0cf5d8135e815750fb9c68d81a7a5bbb3cd43f524f6298a92c3af625d0345668
			0b6f626a6563742070726f642f6462`
	)
	f := fixture{key: must(ParsePublicKey(unhex(commitments))), capsule: must(ParseCapsule(unhex(capsule)))}
	for i, circl := range []struct{ keyShare, share string }{
		{"444765e59cdaa33a8f147d6825307eb80b94ed2d3cee92b785fde2fe34efe106", "665b6bb9d74d9a2ba115c0f97ea8748c99853359e7293061641e042e454a172b"},
		{"035339521ce7a050ac6ccf594d90c8daf85b46c975bc77cbee268af93e280307", "2c654a2aa14bf8cc588dcc7f8e716225f3b9813c22849f07ca6e0cf772efcd46"},
		{"3e9b8eccef2a4f1d0328b49a5bcb10f415297709173e3455b9468285461f7306", "ae34e53d66cd8c5c55db27b0b94e0ac1d193fbe429df8c9d22a0cc68076f965d"},
		{"f51f655417a6aea093462b2b50e1560463fb7fee1f73c854e55ccba24bd43105", "b8ea6f17d12fc28aeff62bbf566026d9367997f4588f0ba9bbbbf3bb2bc7df03"},
	} {
		s := must(ParseKeyShare(slices.Concat([]byte{keyShareVersion, byte(i + 1)}, unhex(circl.keyShare))))
		if err := f.key.CheckKeyShare(s); err != nil {
			t.Error(err)
		}
		if !bytes.Equal(must(s.Share(f.capsule)), unhex(circl.share)) {
			t.Errorf("circl computes another share %d", s.Index())
		}
		f.shares = append(f.shares, Share{s.Index(), unhex(circl.share)})
	}
	if !f.opens(f.shares[:3]) || !f.opens(f.shares[1:]) {
		t.Error("circl's shares do not open the capsule")
	}
}
