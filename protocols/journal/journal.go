// Package journal seals a node's records into signed, chained batches, and
// checks the receipts cut from them. Users' envelopes are signed the same way.
package journal

import (
	"errors"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// formatVersion is the version of the journal's encoding.
const formatVersion = 1

// FullBatch is the bytes of records at which a batch is full. Only a full one may
// leave the rest of an input to the next.
const FullBatch = 1 << 20

const headPurpose receipt.Purpose = "journal head"

// Writer seals the batches of one incarnation of one node.
type Writer struct {
	notary      receipt.Notary
	key         receipt.Key
	node        quorum.Node
	incarnation uint64
	seq         uint64
	prev        []byte
}

// NewWriter opens an incarnation. Its id must be random, so that a lost tail of
// an earlier one reads as a gap and never as a fork.
func NewWriter(notary receipt.Notary, key receipt.Key, node quorum.Node, incarnation uint64) *Writer {
	return &Writer{notary: notary, key: key, node: node, incarnation: incarnation}
}

// Sealed is a signed batch, from which receipts can be cut.
type Sealed struct {
	Batch *wire.Batch
	Head  *wire.Head
	tree  receipt.Tree
}

// Seal signs one or more records as the next batch. More says that the batch after
// it will go on with the same input.
func (w *Writer) Seal(records [][]byte, clock uint64, wall int64, epoch roster.Epoch, more bool) Sealed {
	tree := treeOf(records)
	root := tree.Root()
	w.seq++
	head := &wire.Head{
		Format: formatVersion, Node: uint32(w.node), Incarnation: w.incarnation, Seq: w.seq, Prev: w.prev,
		Root: root[:], Count: uint32(len(records)), Clock: clock, Wall: wall, Epoch: uint64(epoch), More: more,
	}
	signed := &wire.Signed{Body: wire.Encode(head)}
	signed.Signature = w.notary.Sign(w.key, headPurpose, signed.Body)
	hash := hashOf(signed)
	w.prev = hash[:]
	return Sealed{Batch: &wire.Batch{Head: signed, Records: records}, Head: head, tree: tree}
}

// Answer returns one record with its Merkle path.
func (s Sealed) Answer(index int) *wire.Answer {
	return &wire.Answer{Record: s.Batch.Records[index], Index: uint32(index), Path: s.tree.Path(index)}
}

// ReceiptOf cuts the receipt for one record from a batch.
func ReceiptOf(batch *wire.Batch, index int) *wire.Receipt {
	return &wire.Receipt{Head: batch.Head, Record: batch.Records[index], Index: uint32(index), Path: treeOf(batch.Records).Path(index)}
}

// Follows reports whether next names prev as the head before it.
func Follows(prev *wire.Signed, next *wire.Head) bool { return equal(hashOf(prev), next.Prev) }

// PositionOf returns where a head stands in its node's journal.
func PositionOf(h *wire.Head) *wire.Position {
	return &wire.Position{Node: h.Node, Incarnation: h.Incarnation, Seq: h.Seq}
}

// CheckShipment verifies a run of batches and returns their heads. Each head
// holds the hash of the one before, so the last signature vouches for them all.
func CheckShipment(r *roster.Roster, s *wire.Shipment) ([]*wire.Head, error) {
	if len(s.GetBatches()) == 0 {
		return nil, errors.New("the shipment is empty")
	}
	last, err := checkHead(r, s.Batches[len(s.Batches)-1].GetHead())
	if err != nil {
		return nil, err
	}
	heads := make([]*wire.Head, len(s.Batches))
	for i, batch := range s.Batches {
		head, err := parseHead(r, batch.GetHead())
		if err != nil {
			return nil, err
		}
		if head.Node != last.Node || head.Incarnation != last.Incarnation ||
			i > 0 && (head.Seq != heads[i-1].Seq+1 || !Follows(s.Batches[i-1].Head, head)) {
			return nil, errors.New("the shipment's batches do not form a chain")
		}
		if len(batch.Records) != int(head.Count) || !equal(treeOf(batch.Records).Root(), head.Root) {
			return nil, errors.New("a batch's records are not those that its head seals")
		}
		heads[i] = head
	}
	return heads, nil
}

func treeOf(records [][]byte) receipt.Tree {
	leaves := make([]receipt.Hash, len(records))
	for i, record := range records {
		leaves[i] = receipt.Leaf(record)
	}
	return receipt.NewTree(leaves)
}

// hashOf identifies a signed head. The signature's digest comes first, because
// its size is fixed.
func hashOf(signed *wire.Signed) receipt.Hash {
	signature := receipt.Leaf(signed.GetSignature())
	return receipt.Digest(headPurpose, signature[:], signed.GetBody())
}

func equal(h receipt.Hash, b []byte) bool { return string(h[:]) == string(b) }
