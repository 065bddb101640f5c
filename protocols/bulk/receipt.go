package bulk

import (
	"bytes"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// ReceiptLife is for how long a receipt lets a record in. A node must keep a bulk
	// that no record names for much longer than that, since clocks differ.
	ReceiptLife = 2 * time.Hour
	// AnyCode is the codes in the receipt for a bulk that is in a bucket.
	AnyCode = ^uint64(0)

	maxReceipt                     = 256
	receiptPurpose receipt.Purpose = "bulk receipt"
)

func (r Ref) digest() []byte {
	id := r.ID()
	digest := receipt.Digest(receiptPurpose, id[:], wire.Encode(&wire.BulkRef{Size: r.Size, Root: r.Root}))
	return digest[:]
}

// Vouch returns a node's receipt for the fragments of a bulk that it has synced.
func (r Ref) Vouch(notary receipt.Notary, self quorum.Node, key receipt.Key, codes uint64, wall int64) *wire.Signed {
	body := wire.Encode(&wire.BulkReceipt{Node: uint32(self), Ref: r.digest(), Codes: codes, Time: wall})
	return &wire.Signed{Body: body, Signature: notary.Sign(key, receiptPurpose, body)}
}

// Held reports whether the nodes that hold fragments of those codes are a quorum, for
// the old members and for the new in the code of each.
func Held(s quorum.System, codes *[quorum.MaxNodes]uint64) bool {
	among := func(members quorum.Set) bool {
		var holders quorum.Set
		for n := range members.Nodes() {
			if codes[n]&CodeOf(members).Bit() != 0 {
				holders |= quorum.Only(n)
			}
		}
		return members.HasQuorum(holders)
	}
	return among(s.Old) && among(s.New)
}

// Vouched reports whether the receipts that are good at a wall time show the bulk to be
// [Held] by the roster's members.
func (r Ref) Vouched(current *roster.Roster, receipts []*wire.Signed, wall int64) bool {
	var codes [quorum.MaxNodes]uint64
	quorums, digest := current.Quorums(), r.digest()
	for _, signed := range receipts[:min(len(receipts), quorums.All().Len())] {
		var m wire.BulkReceipt
		if signed.SizeVT() <= maxReceipt && m.UnmarshalVTUnsafe(signed.GetBody()) == nil && quorums.All().Has(quorum.Node(m.Node)) &&
			bytes.Equal(m.Ref, digest) && m.Time > wall-ReceiptLife.Microseconds() &&
			current.Notary().Verify(current.Members()[m.Node].Key, receiptPurpose, signed.Body, signed.Signature) {
			codes[m.Node] |= m.Codes
		}
	}
	return Held(quorums, &codes)
}
