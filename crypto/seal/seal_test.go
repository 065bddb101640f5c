package seal

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/quorate/quorate/crypto/threshold"
)

type sealed struct {
	plaintext, body, fileKey []byte
	capsule                  *threshold.Capsule
}

// sealRandom seals that many bytes, and recovers the file key as a reader would.
func sealRandom(t testing.TB, label []byte, size int) sealed {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("label of %d bytes, body of %d: %v", len(label), size, err)
		}
	}
	key, shares, err := threshold.Deal(threshold.Seed{1}, 1, 1)
	check(err)
	s := sealed{plaintext: make([]byte, size)}
	_, err = rand.NewChaCha8([32]byte{}).Read(s.plaintext)
	check(err)
	s.body, s.capsule, err = Seal(key, label, s.plaintext)
	check(err)
	c, err := Capsule(s.body)
	check(err)
	check(key.CheckCapsule(c))
	if !bytes.Equal(c.Bytes(), s.capsule.Bytes()) || !bytes.Equal(c.Label(), label) {
		t.Fatal("the body carries another capsule than Seal returned")
	}
	share, err := shares[0].Share(c)
	check(err)
	s.fileKey, err = key.Combine(c, []threshold.Share{{Index: 1, Value: share}})
	check(err)
	return s
}

func TestRoundTrip(t *testing.T) {
	for _, size := range []int{0, 1, BlockSize - 1, BlockSize, BlockSize + 1, 1 << 20} {
		s := sealRandom(t, []byte("label"), size)
		if got, err := Open(s.body, s.fileKey); err != nil || !bytes.Equal(got, s.plaintext) {
			t.Errorf("%d bytes open to %d, %v", size, len(got), err)
		}
		r, err := age.Decrypt(bytes.NewReader(s.body), age.NewInjectedFileKeyIdentity(s.fileKey))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(r); err != nil || !bytes.Equal(got, s.plaintext) {
			t.Errorf("age decrypts %d bytes to %d, %v", size, len(got), err)
		}
	}
}

func TestLabelSizes(t *testing.T) {
	// 48 bytes fill a line of the stanza, so these meet every way it can end.
	for size := threshold.MaxLabelSize - 48; size <= threshold.MaxLabelSize; size++ {
		if header := len(sealRandom(t, make([]byte, size), 0).body) - TagSize; header > headerBound(size) {
			t.Errorf("label of %d bytes: header of %d, over the bound of %d", size, header, headerBound(size))
		}
	}
	key, _, err := threshold.Deal(threshold.Seed{1}, 1, 1)
	if err != nil {
		t.Fatal(err)
	}
	if _, _, err := Seal(key, make([]byte, threshold.MaxLabelSize+1), nil); err == nil {
		t.Error("sealed under a label over the limit")
	}
}

func TestOpenRefusesAnyChangeToASmallBody(t *testing.T) {
	for _, size := range []int{0, 5} {
		s := sealRandom(t, nil, size)
		for i := range s.body {
			if got, err := Open(s.body[:i], s.fileKey); err == nil || got != nil {
				t.Fatalf("%d bytes: opened when cut at %d", size, i)
			}
			flipped := bytes.Clone(s.body)
			flipped[i] ^= 1 << (i % 8)
			if got, err := Open(flipped, s.fileKey); err == nil || got != nil {
				t.Fatalf("%d bytes: opened with byte %d changed", size, i)
			}
		}
	}
}

func TestOpenRefusesRearrangedChunks(t *testing.T) {
	const stride = BlockSize + TagSize
	s := sealRandom(t, nil, 3*BlockSize)
	header, chunks := s.body[:len(s.body)-3*stride], s.body[len(s.body)-3*stride:]
	a, b, c := chunks[:stride], chunks[stride:2*stride], chunks[2*stride:]
	for name, parts := range map[string][][]byte{
		"last dropped":   {header, a, b},
		"middle dropped": {header, a, c},
		"swapped":        {header, b, a, c},
		"middle zeroed":  {header, a, make([]byte, stride), c},
		"byte appended":  {header, a, b, c, {0}},
		"tag appended":   {header, a, b, c, make([]byte, TagSize)},
	} {
		if got, err := Open(bytes.Join(parts, nil), s.fileKey); err == nil || got != nil {
			t.Errorf("%s: opened to %d bytes, %v", name, len(got), err)
		}
	}
}

func TestOpenRefusesAnotherKey(t *testing.T) {
	s := sealRandom(t, nil, 5)
	for _, key := range [][]byte{nil, s.fileKey[:15], append(bytes.Clone(s.fileKey), 0), sealRandom(t, nil, 5).fileKey} {
		if _, err := Open(s.body, key); err == nil {
			t.Errorf("opened with another key of %d bytes", len(key))
		}
	}
}

// stanzas is a recipient that writes a fixed header.
type stanzas []*age.Stanza

func (s stanzas) Wrap([]byte) ([]*age.Stanza, error) { return s, nil }

func TestCapsuleRefusesOtherHeaders(t *testing.T) {
	capsule := sealRandom(t, nil, 0).capsule.Bytes()
	ours := &age.Stanza{Type: stanzaType, Body: capsule}
	for _, tc := range []struct {
		header stanzas
		want   string
	}{
		{stanzas{ours, ours}, "2 recipient stanzas"},
		{stanzas{ours, {Type: "X25519"}}, "2 recipient stanzas"},
		{stanzas{{Type: "X25519", Body: capsule}}, `type "X25519"`},
		{stanzas{{Type: stanzaType, Args: []string{"x"}, Body: capsule}}, "1 arguments"},
		{stanzas{{Type: stanzaType, Body: capsule[:100]}}, "invalid capsule"},
		{stanzas{{Type: stanzaType, Body: make([]byte, 1<<16)}}, "at most"},
	} {
		var body bytes.Buffer
		if _, err := age.Encrypt(&body, tc.header); err != nil {
			t.Fatal(err)
		}
		if _, err := Capsule(body.Bytes()); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("got %v, want an error with %q", err, tc.want)
		}
	}
	noStanzas := "age-encryption.org/v1\n--- " + strings.Repeat("A", 43) + "\n"
	for _, body := range []string{"", "plain text", noStanzas} {
		if _, err := Capsule([]byte(body)); err == nil || errors.Is(err, errStanzasRead) {
			t.Errorf("Capsule(%q) = %v", body, err)
		}
	}
}

// A capsule has one spelling in a header.
func FuzzCapsule(f *testing.F) {
	f.Add(sealRandom(f, nil, 0).body)
	f.Add(sealRandom(f, []byte("label"), 20).body)
	f.Fuzz(func(t *testing.T, body []byte) {
		c, err := Capsule(body)
		if err != nil {
			return
		}
		var again bytes.Buffer
		if _, err := age.Encrypt(&again, stanzas{{Type: stanzaType, Body: c.Bytes()}}); err != nil {
			t.Fatal(err)
		}
		if want, _, _ := bytes.Cut(again.Bytes(), []byte("\n--- ")); !bytes.HasPrefix(body, want) {
			t.Errorf("accepted %q, which is spelled %q", body, want)
		}
	})
}

func FuzzOpenAgreesWithAge(f *testing.F) {
	s := sealRandom(f, []byte("label"), 10)
	header, payload := split(s.body)
	for _, body := range [][]byte{s.body, header, s.body[:len(header)+nonceSize], s.body[:len(s.body)-1], append(bytes.Clone(s.body), 0), payload} {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		ours, err := Open(body, s.fileKey)
		if theirs, theirErr := openBlocks(body, s.fileKey); (err == nil) != (theirErr == nil) || !bytes.Equal(ours, theirs) {
			t.Errorf("got %q, %v; and from age %q, %v", ours, err, theirs, theirErr)
		}
	})
}
