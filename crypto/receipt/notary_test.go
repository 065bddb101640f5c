package receipt

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
)

func TestSignatureIsGoodForOneUse(t *testing.T) {
	key, notary, body := NewKey([32]byte{1}), Notary{Ed25519{}, Hash{1}}, []byte("body")
	public, signature := key.Public(), notary.Sign(key, "grant", body)
	if !notary.Verify(public, "grant", body, signature) {
		t.Fatal("a true signature does not verify")
	}
	for name, accepted := range map[string]bool{
		"another purpose": notary.Verify(public, "grants", body, signature),
		"another swarm":   Notary{Ed25519{}, Hash{2}}.Verify(public, "grant", body, signature),
		"another key":     notary.Verify(NewKey([32]byte{2}).Public(), "grant", body, signature),
		"another body":    notary.Verify(public, "grant", []byte("Body"), signature),
		"short signature": notary.Verify(public, "grant", body, signature[:63]),
		"no signature":    notary.Verify(public, "grant", body, nil),
		"bare signature":  notary.Verify(public, "grant", body, ed25519.Sign(key.Private(), body)),
	} {
		if accepted {
			t.Errorf("%s: accepted", name)
		}
	}
}

// Stored signatures and digests depend on these layouts.
func TestWhatIsSignedAndHashed(t *testing.T) {
	key, swarm := NewKey([32]byte{1}), strings.Repeat("s", 32)
	public, signature := key.Public(), Notary{Ed25519{}, Hash([]byte(swarm))}.Sign(key, "grant", []byte("body"))
	if !ed25519.Verify(public[:], []byte("quorate/v1/grant\x00"+swarm+"body"), signature) {
		t.Error("the signed message has changed")
	}
	for _, p := range []Purpose{"body", Purpose(strings.Repeat("long", 20))} {
		if Digest(p, []byte("ab"), []byte("c")) != sha256.Sum256([]byte("quorate/v1/"+p+"\x00abc")) {
			t.Errorf("the digest for %q has changed", p)
		}
	}
}

func TestParsePublicKey(t *testing.T) {
	for _, size := range []int{0, 31, 32, 33} {
		b := bytes.Repeat([]byte{7}, size)
		if key, ok := ParsePublicKey(b); ok != (size == 32) || ok && !bytes.Equal(key[:], b) {
			t.Errorf("%d bytes give %x, %v", size, key, ok)
		}
	}
}

func TestKeyDoesNotPrint(t *testing.T) {
	key := NewKey([32]byte(bytes.Repeat([]byte{'z'}, 32)))
	for _, v := range []any{key, &key, struct{ Key Key }{key}, struct{ key Key }{key}} {
		var out strings.Builder
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d", "%c"} {
			fmt.Fprintf(&out, verb+"\n", v)
		}
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "key", v)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "key", v)
		for _, spelling := range []string{"zzzz", "z z z", "122 122", "7a7a7a7a", "0x7a, 0x7a", "enp6"} {
			if strings.Contains(out.String(), spelling) {
				t.Errorf("%T shows the key:\n%s", v, &out)
			}
		}
	}
}

// Nodes that judged one signature differently would disagree on what was signed.
func FuzzSchemeAgreesWithTheStandardLibrary(f *testing.F) {
	key, body := NewKey([32]byte{1}), []byte("body")
	public, signature := key.Public(), ed25519.Sign(key.Private(), body)
	f.Add(public[:], body, signature)
	for bit := range 8 * len(signature) {
		flipped := bytes.Clone(signature)
		flipped[bit/8] ^= 1 << (bit % 8)
		f.Add(public[:], body, flipped)
	}
	// Points of small order, and other spellings of them, are where implementations differ.
	zeros, ones := make([]byte, 30), bytes.Repeat([]byte{0xff}, 30)
	var odd [][]byte
	for _, top := range []byte{0, 0x80} {
		odd = append(odd, slices.Concat([]byte{0}, zeros, []byte{top}), slices.Concat([]byte{1}, zeros, []byte{top}))
		for _, low := range []byte{0xec, 0xed, 0xee} {
			odd = append(odd, slices.Concat([]byte{low}, ones, []byte{0x7f | top}))
		}
	}
	for _, a := range odd {
		for _, r := range odd {
			f.Add(a, body, slices.Concat(r, make([]byte, 32)))
		}
	}
	f.Fuzz(func(t *testing.T, public, body, signature []byte) {
		if !bytes.Equal(Ed25519{}.Sign(key, body), ed25519.Sign(key.Private(), body)) {
			t.Error("the signatures differ")
		}
		if parsed, ok := ParsePublicKey(public); ok && (Ed25519{}).Verify(parsed, body, signature) != ed25519.Verify(public, body, signature) {
			t.Error("one accepts what the other refuses")
		}
	})
}
