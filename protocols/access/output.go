package access

import (
	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// budget is the size at which a frame is full. It leaves room within [wire.MaxFrame]
// for the largest answer.
const budget = 1 << 20

// Output is what has piled up since the last batch. Its records, and all that the
// core has set on the [Disk], must be written before any of its answers is sent,
// and outputs must be sent in order.
type Output struct {
	// Durable says that it must also be synced first.
	Durable bool
	// Life and Ceiling, if set, are to be written with it, for the next start.
	Life    *wire.Life
	Ceiling *wire.Ceiling
	// Clock is the node's counter after it.
	Clock uint64
	// Size is roughly the memory that it holds, in bytes.
	Size int

	epoch   roster.Epoch
	records [][]byte
	answers []answer
}

type answer struct {
	to    journal.Session
	index int
	extra *wire.Extra
}

// Empty reports whether there is nothing to seal.
func (o *Output) Empty() bool { return len(o.records) == 0 }

// Awaited reports whether a client waits for any of it.
func (o *Output) Awaited() bool { return len(o.answers) > 0 }

// Pending returns the output so far, for a look.
func (c *Core) Pending() *Output { return &c.out }

// Take returns the output so far, and starts the next.
func (c *Core) Take() Output {
	if c.cover(0); c.anchors.Due() {
		c.out.records = append(c.out.records, c.anchors.Set(wire.Encode(c.table.State())))
	}
	out := c.out
	out.Clock, out.epoch = c.table.Clock(), c.Roster.Epoch()
	c.out = Output{records: make([][]byte, 0, len(out.records)), answers: make([]answer, 0, len(out.answers))}
	return out
}

// Delivery is a frame for one session.
type Delivery struct {
	To    journal.Session
	Frame *wire.NodeFrame
}

// Seal signs the records as the writer's next batch, and cuts the receipts. It
// makes several batches only where one would be too large to ship.
func (o *Output) Seal(w *journal.Writer, wall int64) (batches []journal.Sealed, deliveries []Delivery) {
	answers := o.answers
	for first, end := 0, 0; first < len(o.records); first = end {
		for size := 0; end < len(o.records) && size < journal.FullBatch; end++ {
			size += len(o.records[end])
		}
		sealed := w.Seal(o.records[first:end], o.Clock, wall, o.epoch, end < len(o.records))
		batches = append(batches, sealed)

		type filling struct {
			frame *wire.NodeFrame
			size  int
		}
		open := map[journal.Session]filling{}
		for ; len(answers) > 0 && answers[0].index < end; answers = answers[1:] {
			a := answers[0]
			f := open[a.to]
			if f.frame == nil || f.size > budget {
				f = filling{frame: &wire.NodeFrame{Head: sealed.Batch.Head}}
				deliveries = append(deliveries, Delivery{a.to, f.frame})
			}
			cut := sealed.Answer(a.index - first)
			cut.Extra = a.extra
			f.frame.Answers = append(f.frame.Answers, cut)
			f.size += cut.SizeVT()
			open[a.to] = f
		}
	}
	return batches, deliveries
}

func (c *Core) journalCause() {
	if cause := c.cause; cause != nil {
		c.cause = nil
		c.journal(cause)
	}
}

func (c *Core) journal(r *wire.Record) {
	c.journalCause()
	encoded := wire.Encode(r)
	c.out.records = append(c.out.records, encoded)
	c.out.Size += len(encoded)
	c.anchors.Count(len(encoded))
}

// note tells an auditor what became of the message that is being handled.
func (c *Core) note(kind wire.Note_Kind) {
	c.journal(&wire.Record{Kind: &wire.Record_Note{Note: &wire.Note{Kind: kind, Message: uint32(c.message)}}})
}

// answer journals a reply and queues it. A share makes the batch durable, which
// is what puts every share on the record before it leaves.
func (c *Core) answer(reply *wire.Reply, extra *wire.Extra) {
	if c.Tamper != nil {
		c.Tamper(reply, extra)
	}
	if reply.Share != nil {
		digest := ShareDigest(extra)
		reply.Share.Digest, c.out.Durable = digest[:], true
	}
	c.journal(&wire.Record{Kind: &wire.Record_Reply{Reply: reply}})
	c.out.answers = append(c.out.answers, answer{journal.Session(reply.Session), len(c.out.records) - 1, extra})
	c.out.Size += extra.SizeVT()
}

// ShareDigest returns what a node signs in place of a share and its proof.
func ShareDigest(extra *wire.Extra) receipt.Hash {
	proof := receipt.Leaf(extra.GetProof())
	return receipt.Digest("share", proof[:], extra.GetShare())
}
