package history

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/quorate/quorate/crypto/seal"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/wire"
)

// put seals the plaintext and signs it as the object's first version.
func (w *world) put(t testing.TB, plaintext []byte) (Record, Sealed) {
	t.Helper()
	sealed, err := Seal(w.Roster, object, plaintext)
	if err != nil {
		t.Fatal(err)
	}
	h := &wire.Hist{Name: object, Version: 1, Fence: 1, Size: uint64(len(plaintext))}
	h.Body, h.Capsule = sealed.Digests()
	return Sign(w.Roster.Notary(), w.alice, h), sealed
}

func TestAQuorumOpensWhatWasWritten(t *testing.T) {
	w := newWorld(4)
	for _, size := range []int{0, 1, MaxSize} {
		plaintext := bytes.Repeat([]byte{'x'}, size)
		written, sent := w.put(t, plaintext)
		record, err := ParseAt(object, written.Mark().Under(9), written.Signed)
		if err != nil || !record.Authentic(w.Roster.Notary()) || record.AuthorKey() != w.alice.Public() || record.Deleted() {
			t.Fatalf("%d bytes: the record is %v, %v", size, record.Hist, err)
		}
		sealed, err := record.Match(sent.Body)
		if err != nil {
			t.Fatal(err)
		}
		if err := CheckCapsule(w.Roster, object, sealed.Capsule); err != nil {
			t.Fatal(err)
		}
		var shares []threshold.Share
		for _, s := range w.Shares[1:] {
			if _, err := w.Roster.Key().Combine(sealed.Capsule, shares); err == nil {
				t.Fatalf("%d shares open it", len(shares))
			}
			value, err := s.Share(sealed.Capsule)
			if err != nil {
				t.Fatal(err)
			}
			shares = append(shares, threshold.Share{Index: s.Index(), Value: value})
		}
		key, keyErr := w.Roster.Key().Combine(sealed.Capsule, shares)
		if got, err := seal.Open(sealed.Body, key); err != nil || !bytes.Equal(got, plaintext) {
			t.Errorf("%d bytes open to %d: %v, %v", size, len(got), keyErr, err)
		}
	}
}

func TestCapsuleIsGoodForOneObject(t *testing.T) {
	w := newWorld(4)
	_, sealed := w.put(t, []byte("secret"))
	for _, name := range []string{"test/db", "prod/", "prod/db2", ""} {
		if CheckCapsule(w.Roster, name, sealed.Capsule) == nil {
			t.Errorf("accepted under the name %q", name)
		}
	}
	moved, err := threshold.ParseCapsule(bytes.Replace(sealed.Capsule.Bytes(), []byte(object), []byte("test/db"), 1))
	if err != nil {
		t.Fatal(err)
	}
	if err := CheckCapsule(w.Roster, "test/db", moved); !errors.Is(err, threshold.ErrInvalidCapsule) {
		t.Errorf("with its label rewritten: %v", err)
	}

	swarm, epoch := w.Roster.Swarm(), uint64(w.Roster.Epoch())
	for name, tc := range map[string]struct {
		label *wire.Label
		ok    bool
	}{
		"an earlier epoch": {&wire.Label{Swarm: swarm[:], Kind: wire.Label_OBJECT, Name: object, Epoch: 1}, true},
		"a later epoch":    {&wire.Label{Swarm: swarm[:], Kind: wire.Label_OBJECT, Name: object, Epoch: epoch + 1}, false},
		"another kind":     {&wire.Label{Swarm: swarm[:], Name: object, Epoch: epoch}, false},
		"another swarm":    {&wire.Label{Swarm: make([]byte, 32), Kind: wire.Label_OBJECT, Name: object, Epoch: epoch}, false},
	} {
		_, capsule, err := seal.Seal(w.Roster.Key(), wire.Encode(tc.label), nil)
		if err != nil {
			t.Fatal(err)
		}
		if err := CheckCapsule(w.Roster, object, capsule); (err == nil) != tc.ok {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestMatchRefusesAnyOtherBody(t *testing.T) {
	w := newWorld(4)
	record, sealed := w.put(t, []byte("secret"))
	_, again := w.put(t, []byte("secret"))
	large, largeSealed := w.put(t, make([]byte, MaxSize+1))
	understated, understatedSealed := w.put(t, make([]byte, 2*maxOverhead))
	understated.Size = 1
	falseCapsule, falseSealed := w.put(t, nil)
	falseCapsule.Capsule = record.Capsule
	deletion := w.write(w.alice, record.Mark(), 2)
	if s, err := deletion.Match(nil); err != nil || s.Capsule != nil || !deletion.Before().SameVersion(record.Mark()) {
		t.Errorf("a deletion: %v", err)
	}
	for name, tc := range map[string]struct {
		record Record
		body   []byte
	}{
		"no body":                  {record, nil},
		"not an age file":          {record, []byte("secret")},
		"cut short":                {record, sealed.Body[:len(sealed.Body)-1]},
		"the same text, resealed":  {record, again.Body},
		"a body for a deletion":    {deletion, sealed.Body},
		"over the limit":           {large, largeSealed.Body},
		"larger than declared":     {understated, understatedSealed.Body},
		"another capsule declared": {falseCapsule, falseSealed.Body},
	} {
		if _, err := tc.record.Match(tc.body); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	w := newWorld(4)
	for name, edit := range map[string]func(*wire.Hist){
		"another name":              func(h *wire.Hist) { h.Name = "test/db" },
		"version zero":              func(h *wire.Hist) { h.Version, h.Prev = 0, []byte{1} },
		"a first with a forerunner": func(h *wire.Hist) { h.Prev = []byte{1} },
		"a second without":          func(h *wire.Hist) { h.Version = 2 },
		"a short author":            func(h *wire.Hist) { h.Author = h.Author[1:] },
		"a newer format":            func(h *wire.Hist) { h.Format++ },
		"too many bytes":            func(h *wire.Hist) { h.Clock = make([]uint64, maxRecord) },
	} {
		h := w.write(w.alice, nil, 1).Hist
		edit(h)
		if _, err := Parse(object, &wire.Signed{Body: wire.Encode(h)}); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

// Readers check a record's hash in place of its signature, so the hash must cover both.
func FuzzParse(f *testing.F) {
	w := newWorld(4)
	want := w.write(w.alice, nil, 1)
	f.Add(want.Signed.Body, want.Signed.Signature)
	f.Add(want.Signed.Body, make([]byte, 64))
	f.Add(w.write(w.alice, nil, 2).Signed.Body, want.Signed.Signature)
	f.Fuzz(func(t *testing.T, body, signature []byte) {
		signed := &wire.Signed{Body: body, Signature: signature}
		same := slices.Equal(body, want.Signed.Body) && slices.Equal(signature, want.Signed.Signature)
		if _, err := ParseAt(object, want.Mark(), signed); (err == nil) != same {
			t.Fatalf("the same record: %v, but ParseAt says %v", same, err)
		}
		if r, err := Parse(object, signed); err == nil && r.AuthorKey() == w.alice.Public() && r.Authentic(w.Roster.Notary()) != same {
			t.Fatalf("the same record: %v, but Authentic disagrees", same)
		}
	})
}
