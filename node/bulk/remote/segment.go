package remote

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/quorate/quorate/protocols/bulk"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// maxSegments is how many an upload holds: one that it fills, and those on their way.
const maxSegments = 4

// depositing is an upload to a bucket. Each segment goes through any one node that will
// take it. One goroutine owns the upload.
type depositing struct {
	*Nodes
	ctx     context.Context
	fail    context.CancelCauseFunc
	ref     bulk.Ref
	first   bulk.Part // of the segment that is being filled
	filling []byte
	spare   chan []byte // never closed
	senders sync.WaitGroup
	shunned atomic.Uint64
	turn    int
}

func (ns *Nodes) deposit(ctx context.Context, ref bulk.Ref) *depositing {
	d := &depositing{Nodes: ns, ref: ref, spare: make(chan []byte, maxSegments), turn: int(ref.Capsule[0])}
	d.ctx, d.fail = context.WithCancelCause(ctx)
	for range maxSegments - 1 {
		d.spare <- nil
	}
	return d
}

func (d *depositing) send(part bulk.Part, content []byte) error {
	if _, offset := part.Segment(); offset == 0 {
		d.flush()
		d.first = part
	}
	d.filling = append(d.filling, content...)
	return context.Cause(d.ctx)
}

func (d *depositing) flush() {
	if len(d.filling) == 0 {
		return
	}
	d.turn++
	first, content, turn := d.first, d.filling, d.turn
	d.senders.Go(func() {
		if err := d.store(first, content, turn); err != nil {
			d.fail(err)
		}
		d.spare <- content[:0]
	})
	d.filling = <-d.spare
}

func (d *depositing) store(first bulk.Part, content []byte, turn int) error {
	sum := sha256.Sum256(content)
	segment := &wire.BulkSegment{First: &wire.BulkPart{Kind: first.Kind, Index: uint32(first.Index)}, Length: uint32(len(content)), Sum: sum[:]}
	for {
		r, failed := d.Roster(), new(Failures)
		for _, n := range order(r.Quorums().All(), quorum.Set(d.shunned.Load()), turn) {
			c, _, err := d.open(d.ctx, n, &wire.BulkRequest{Ref: d.ref.BulkRef, Kind: &wire.BulkRequest_Store{Store: segment}}, d.Patience)
			if err == nil {
				if err = c.write(slices.Collect(slices.Chunk(content, bulk.ChunkSize))...); err == nil {
					_, err = c.answer(4 * Silence)
				}
				c.close()
			}
			if err == nil {
				return nil
			}
			d.shunned.Or(uint64(quorum.Only(n)))
			failed.note(n, err)
		}
		if !d.regrouped(d.ctx, r) {
			return d.unstored(d.ctx, d.ref, failed)
		}
	}
}

func (d *depositing) finish() error {
	d.flush()
	d.senders.Wait()
	return context.Cause(d.ctx)
}

func (d *depositing) close() {
	d.fail(nil)
	d.senders.Wait()
}

// GiveKey hands a bucket's key to the members, each of which tries it first. It fails unless
// a quorum keeps it, and warns of the others.
func (ns *Nodes) GiveKey(ctx context.Context, key *wire.BucketKey) error {
	r := ns.Roster()
	failed := ns.Poll(ctx, r.Quorums().All(), &wire.BulkRequest{Kind: &wire.BulkRequest_Key{Key: key}}, func(quorum.Node, *wire.BulkAnswer) bool { return false })
	if !r.Quorums().Blocks(failed.Nodes) {
		if failed.Nodes != 0 {
			ns.Warn("these nodes did not take the key, and will ask the others for it: %s", failed.explain(r))
		}
		return nil
	}
	kind := fault.ErrNoQuorum
	if slices.ContainsFunc(failed.reasons[:], func(err error) bool { return errors.As(err, new(refusal)) }) {
		kind = fault.ErrInvalid
	}
	return cmp.Or(context.Cause(ctx), fault.New(kind,
		"too few nodes can use the bucket (%s); check the URL, that the bucket exists, and that the key may put, get, list and delete there", failed.explain(r)))
}
