package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/bits"
	"slices"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/protocols/bulk"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// lookEvery is how often an upload that waits looks at who is holding it up.
const lookEvery = 20 * time.Millisecond

var errSlow = errors.New("it is far slower than the others")

// Upload stores a payload as the bulk that ref starts to describe, and returns the whole
// ref. If ref is whole already, the payload must match it. The upload goes on for as long as a
// quorum does; the other nodes rebuild their fragments later.
func (ns *Nodes) Upload(ctx context.Context, ref bulk.Ref, payload io.Reader) (bulk.Ref, error) {
	if ns.uploads.Acquire(ctx, 1) != nil {
		return ref, context.Cause(ctx)
	}
	defer ns.uploads.Release(1)
	whole := bulk.Ref{BulkRef: &wire.BulkRef{Name: ref.Name, Author: ref.Author, Capsule: ref.Capsule, Bucket: ref.Bucket}}
	var u upload
	if ref.Bucket != 0 {
		u = ns.deposit(ctx, ref)
	} else {
		u = ns.spread(ctx, ref)
	}
	defer u.close()
	var err error
	if whole.Size, whole.Root, err = bulk.Cut(payload, u.send); err != nil {
		return whole, err
	}
	if ref.Root != nil && (whole.Size != ref.Size || !bytes.Equal(whole.Root, ref.Root)) {
		return whole, fault.New(fault.ErrCorrupt, "the content for %q is not what its author signed", ref.Name)
	}
	return whole, u.finish()
}

// upload takes the parts of a bulk in order.
type upload interface {
	send(bulk.Part, []byte) error
	finish() error
	close()
}

// spreading is an upload of fragments. One goroutine owns it.
type spreading struct {
	*Nodes
	ctx       context.Context
	ref       bulk.Ref
	quorums   quorum.System
	splitters map[bulk.Code]*bulk.Splitter
	lanes     []*lane // those that are still in the running
	failed    Failures
	began     time.Time
	ticker    *time.Ticker
}

// lane carries one fragment to its node.
type lane struct {
	node   quorum.Node
	code   bulk.Code
	queue  chan [2][]byte // closed by the upload, at the fragment's end
	idle   atomic.Bool    // it waits for the queue, or has finished
	late   time.Duration  // for how long in all it has held up a quorum
	cancel context.CancelFunc
	done   chan struct{} // closed by the lane, once err is set
	err    error
}

func (ns *Nodes) spread(ctx context.Context, ref bulk.Ref) *spreading {
	u := &spreading{
		Nodes: ns, ctx: ctx, ref: ref, quorums: ns.Roster().Quorums(),
		splitters: map[bulk.Code]*bulk.Splitter{}, began: time.Now(), ticker: time.NewTicker(lookEvery),
	}
	for _, layout := range bulk.Layouts(u.quorums) {
		u.splitters[layout.Code] = bulk.NewSplitter(layout)
		for n := range layout.Cover.Nodes() {
			ctx, cancel := context.WithCancel(ctx)
			// One more part is being written, and one being made.
			l := &lane{node: n, code: layout.Code, queue: make(chan [2][]byte, bulk.Lag-2), cancel: cancel, done: make(chan struct{})}
			l.queue <- [2][]byte{layout.Header()}
			u.lanes = append(u.lanes, l)
			go func() {
				defer close(l.done)
				l.err = l.run(ctx, ns, ref)
				l.idle.Store(l.err == nil)
			}()
		}
	}
	return u
}

func (l *lane) run(ctx context.Context, ns *Nodes, ref bulk.Ref) error {
	c, _, err := ns.open(ctx, l.node, &wire.BulkRequest{Ref: ref.BulkRef, Kind: &wire.BulkRequest_Upload{Upload: uint32(l.code)}}, ns.Patience)
	if err != nil {
		return err
	}
	defer c.close()
	for more := true; more; {
		var runs [2][]byte
		l.idle.Store(len(l.queue) == 0)
		select {
		case runs, more = <-l.queue:
		case <-ctx.Done():
			return ctx.Err()
		}
		l.idle.Store(false)
		if err := c.write(binary.AppendUvarint(nil, uint64(len(runs[0])+len(runs[1]))), runs[0], runs[1]); err != nil {
			return err
		}
	}
	_, err = c.answer(max(ns.Patience, 4*Silence))
	return err
}

// write sends runs of bytes. If the node has hung up, it says why.
func (c conn) write(runs ...[]byte) error {
	for _, run := range runs {
		if len(run) == 0 {
			continue
		}
		if _, err := c.Write(run); err != nil {
			_, why := c.answer(lookEvery)
			if r, ok := errors.AsType[refusal](why); ok {
				return r
			}
			return err
		}
	}
	return nil
}

func (u *spreading) send(part bulk.Part, content []byte) error {
	runs := map[bulk.Code]func(quorum.Node) [2][]byte{}
	for code, splitter := range u.splitters {
		runs[code] = splitter.Split(part, content)
	}
	for _, l := range slices.Clone(u.lanes) {
		if err := u.await(l, l.queue, runs[l.code](l.node)); err != nil {
			return err
		}
	}
	return nil
}

func (u *spreading) finish() error {
	for _, l := range u.lanes {
		close(l.queue)
	}
	for _, l := range slices.Clone(u.lanes) {
		if err := u.await(l, nil, [2][]byte{}); err != nil {
			return err
		}
	}
	return nil
}

// await waits until a lane takes runs from the queue, or ends. It leaves the lane behind if
// that keeps a quorum waiting: for long at a stretch, or for half of the upload's time.
func (u *spreading) await(l *lane, queue chan<- [2][]byte, runs [2][]byte) error {
	for before := l.late; ; {
		select {
		case queue <- runs:
			return nil
		case <-l.done:
			return u.drop(l, l.err)
		case <-u.ticker.C:
		}
		if u.held(func(other *lane) bool { return other != l && other.idle.Load() }) {
			l.late += lookEvery
		}
		if patience := min(u.Patience, Silence); l.late-before > patience/2 || l.late > patience+time.Since(u.began)/2 {
			return u.drop(l, errSlow)
		}
	}
}

func (u *spreading) held(counts func(*lane) bool) bool {
	var codes [quorum.MaxNodes]uint64
	for _, l := range u.lanes {
		if counts(l) {
			codes[l.node] |= l.code.Bit()
		}
	}
	return bulk.Held(u.quorums, &codes)
}

// drop gives a lane up if there is a cause, and fails if no quorum is left.
func (u *spreading) drop(l *lane, cause error) error {
	if cause == nil {
		return nil
	}
	l.cancel()
	<-l.done
	u.lanes = slices.DeleteFunc(u.lanes, func(other *lane) bool { return other == l })
	if u.failed.note(l.node, cause); u.held(func(*lane) bool { return true }) {
		return nil
	}
	return u.unstored(u.ctx, u.ref, &u.failed)
}

func (u *spreading) close() {
	u.ticker.Stop()
	for _, l := range u.lanes {
		l.cancel()
		<-l.done
	}
}

// unstored is the error for a bulk that too few nodes took.
func (ns *Nodes) unstored(ctx context.Context, ref bulk.Ref, failed *Failures) error {
	if ns.Roster().Quorums().HasHonest(failed.invalid) {
		return fault.New(fault.ErrInvalid, "%q was not written, being %.400s", ref.Name, failed.reasons[bits.TrailingZeros64(uint64(failed.invalid))])
	}
	return cmp.Or(context.Cause(ctx), ns.denial(failed, roster.Write, ref), fault.New(fault.ErrNoQuorum,
		"no quorum: too few nodes took the content of %q (%s); nothing was written, so see `quorate status` and repeat it", ref.Name, failed.explain(ns.Roster())))
}

// receiptMargin is the life that a receipt must have left. It is more than the write asks
// for, so that one node's old receipt cannot take the place of another's fresh one.
const receiptMargin = bulk.ReceiptLife * 3 / 4

// Receipts returns fresh ones, which show that a quorum of the present members has a bulk.
func (ns *Nodes) Receipts(ctx context.Context, ref bulk.Ref) ([]*wire.Signed, error) {
	for {
		var receipts []*wire.Signed
		var enough bool
		r := ns.Roster()
		failed := ns.Poll(ctx, r.Quorums().All(), &wire.BulkRequest{Ref: ref.BulkRef, Kind: &wire.BulkRequest_Vouch{}}, func(_ quorum.Node, a *wire.BulkAnswer) bool {
			if !enough && a.Receipt != nil {
				receipts = append(receipts, a.Receipt)
				enough = len(receipts) >= r.Quorums().Old.Q() && ref.Vouched(r, receipts, clock.Now().Wall+receiptMargin.Microseconds())
			}
			return enough
		})
		switch {
		case enough:
			return receipts, nil
		case ns.regrouped(ctx, r):
		case ctx.Err() == nil && (failed.Nodes == 0 || failed.Nodes == failed.lacking && ref.Bucket == 0):
			return nil, fault.New(fault.ErrNoQuorum, "too few of the present members have the content of %q: they changed during the upload, or it was given up; nothing was written, so repeat it", ref.Name)
		default:
			return nil, ns.unstored(ctx, ref, failed)
		}
	}
}

// Discard tells the nodes that no record will ever name a bulk. One that misses it collects the bulk later.
func (ns *Nodes) Discard(ctx context.Context, ref bulk.Ref) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	ns.Poll(ctx, ns.Roster().Quorums().All(), &wire.BulkRequest{Ref: ref.BulkRef, Kind: &wire.BulkRequest_Discard{}}, func(quorum.Node, *wire.BulkAnswer) bool { return false })
}
