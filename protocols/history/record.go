// Package history is the chain of an object's versions: the signed HIST records,
// the certificates that commit them, and the rules by which nodes store a head
// and readers choose one.
//
// Each name runs a form of Paxos in which the fence is the ballot and the value
// is the whole chain. A holder extends only a head that is chosen, so chains fork
// by one version at most, and the highest head in any quorum contains everything
// that was ever chosen.
package history

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/seal"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/bulk"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// smallFormat is the version of the HIST record.
	smallFormat = 1
	// LargeFormat is that of a record with a bulk, which earlier releases must refuse.
	LargeFormat = 2
	// MaxSize is the largest object that travels with its record, in bytes of plaintext.
	MaxSize = 1 << 20

	maxRecord   = 4 << 10
	maxOverhead = 8 << 10 // that age and the capsule add to the largest object

	recordPurpose  receipt.Purpose = "hist"
	bodyPurpose    receipt.Purpose = "body"
	capsulePurpose receipt.Purpose = "capsule"
)

// Record is a parsed HIST record. Parsing does not check its signature: its hash
// covers that, and a node checks it before it stores one.
type Record struct {
	*wire.Hist
	Signed *wire.Signed
	Hash   receipt.Hash
	// Purged is set only in a reader's history, for a version whose content is gone.
	Purged bool
}

// Sign completes a record as its author.
func Sign(notary receipt.Notary, author receipt.Key, h *wire.Hist) Record {
	key := author.Public()
	h.Format, h.Author = formatOf(h), key[:]
	signed := &wire.Signed{Body: wire.Encode(h)}
	signed.Signature = notary.Sign(author, recordPurpose, signed.Body)
	return Record{Hist: h, Signed: signed, Hash: HashOf(signed)}
}

func formatOf(h *wire.Hist) uint32 {
	if h.Bulk != nil {
		return LargeFormat
	}
	return smallFormat
}

// HashOf returns the hash by which marks and later records name a record.
func HashOf(signed *wire.Signed) receipt.Hash {
	signature := receipt.Leaf(signed.GetSignature())
	return receipt.Digest(recordPurpose, signature[:], signed.GetBody())
}

// Parse decodes a record of the named object.
func Parse(name string, signed *wire.Signed) (Record, error) {
	h := new(wire.Hist)
	if signed.SizeVT() > maxRecord || h.UnmarshalVT(signed.GetBody()) != nil || len(h.Author) != len(receipt.PublicKey{}) || h.Format != formatOf(h) {
		return Record{}, cmp.Or(fault.CheckFormat(fmt.Sprintf("a record of %q", name), h.Format, LargeFormat), errors.New("the record is malformed"))
	}
	if h.Bulk != nil && (h.Deleted() || bulk.RefOf(h).Check(true) != nil) {
		return Record{}, errors.New("the record is malformed")
	}
	if h.Name != name || h.Version == 0 || (h.Version == 1) != (len(h.Prev) == 0) {
		return Record{}, errors.New("the record is not a version of this object")
	}
	return Record{Hist: h, Signed: signed, Hash: HashOf(signed)}, nil
}

// ParseAt is [Parse] for the one record that a mark names.
func ParseAt(name string, mark *wire.Mark, signed *wire.Signed) (Record, error) {
	r, err := Parse(name, signed)
	// No other record may pass for a reason to upgrade.
	if err == nil && !r.Mark().SameVersion(mark) || errors.Is(err, fault.ErrNewer) && !bytes.Equal(new(HashOf(signed))[:], mark.GetHash()) {
		return Record{}, errors.New("the record is not the one named")
	}
	return r, err
}

// Mark names the record under the fence that it was written with.
func (r Record) Mark() *wire.Mark {
	return &wire.Mark{Version: r.Version, Hash: r.Hash[:], Fence: r.Fence}
}

// Before names the version that the record extends. Its fence is unknown.
func (r Record) Before() *wire.Mark { return &wire.Mark{Version: r.Version - 1, Hash: r.Prev} }

// Predates reports whether the version's content went to the nodes as fragments, before a
// term's new members had to vouch for it.
func (r Record) Predates(t roster.Term) bool {
	return r.GetBulk() != nil && r.Bulk.Bucket == 0 && r.Epoch < uint64(t.NewSince)
}

// AuthorKey returns the key that the record claims to be signed with.
func (r Record) AuthorKey() receipt.PublicKey { return receipt.PublicKey(r.Author) }

// Authentic reports whether its author really signed the record.
func (r Record) Authentic(notary receipt.Notary) bool {
	return notary.Verify(r.AuthorKey(), recordPurpose, r.Signed.Body, r.Signed.Signature)
}

// Sealed is an encrypted body. The zero value is the body of a deletion.
type Sealed struct {
	Body    []byte
	Capsule *threshold.Capsule
}

// CheckSize refuses plaintext over [MaxSize].
func CheckSize(plaintext []byte) error {
	if len(plaintext) > MaxSize {
		return fault.New(fault.ErrInvalid, "content of more than %d bytes must be uploaded before its record; nothing was written", MaxSize)
	}
	return nil
}

// Seal encrypts plaintext under a fresh key, which only a quorum can release and
// only for this name.
func Seal(r *roster.Roster, name string, plaintext []byte) (Sealed, error) {
	body, capsule, err := seal.Seal(r.Key(), Label(r, wire.Label_OBJECT, name, nil), plaintext)
	return Sealed{body, capsule}, err
}

// SealStream is [Seal] for a large version. The body is only the head of the age file, and
// the payload becomes the bulk.
func SealStream(r *roster.Roster, name string, plaintext io.Reader) (s Sealed, payload io.Reader, err error) {
	s.Body, s.Capsule, payload, err = seal.Stream(r.Key(), Label(r, wire.Label_OBJECT, name, nil), plaintext)
	return s, payload, err
}

// Digests returns what a record says of the body and of its capsule.
func (s Sealed) Digests() (body, capsule []byte) {
	if s.Capsule == nil {
		return nil, nil
	}
	b := receipt.Digest(bodyPurpose, s.Body)
	return b[:], CapsuleDigest(s.Capsule.Bytes())
}

// CapsuleDigest returns the digest that stands for a capsule in records.
func CapsuleDigest(capsule []byte) []byte {
	digest := receipt.Digest(capsulePurpose, capsule)
	return digest[:]
}

// Match checks that body is the one that the record was signed over.
func (r Record) Match(body []byte) (Sealed, error) {
	var s Sealed
	inline := r.Size
	if r.Bulk != nil {
		inline = 0
	}
	if inline > MaxSize || uint64(len(body)) > inline+maxOverhead {
		return s, fmt.Errorf("the object is over the limit of %d bytes", MaxSize)
	}
	if len(body) > 0 {
		capsule, err := seal.Capsule(body)
		if err != nil {
			return s, err
		}
		s = Sealed{body, capsule}
	}
	if b, c := s.Digests(); !bytes.Equal(b, r.Body) || !bytes.Equal(c, r.Capsule) {
		return Sealed{}, errors.New("the body is not the one that the record names")
	}
	return s, nil
}
