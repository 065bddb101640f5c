package owner

import (
	"errors"
	"fmt"
	"sort"
	"time"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/transparency"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// stalled is how long a log may stand still before it is taken to be all there is.
	stalled = 5 * time.Second
	// partSize is the size at which entries are sent, unless one alone is larger.
	partSize = 256 << 10
)

// damage says that the log is not what a checkpoint says.
type damage struct{ error }

// Prove answers a question about the log's tree. A checkpoint takes any audit
// ticket; entries, which tell of all names, take one on everything.
func (o *Owner) Prove(q *Inquiry) error {
	var question wire.LogQuestion
	if err := question.UnmarshalVT(q.Body); err != nil {
		return err
	}
	may := q.User.May
	if _, ok := question.Kind.(*wire.LogQuestion_Checkpoint); ok {
		may = q.User.MayWithin
	}
	if !may(roster.Audit, names.Everything, clock.Now().Wall) {
		return q.User.Denial(roster.Audit, names.Everything)
	}
	var answer *wire.LogAnswer
	var err error
	switch kind := question.Kind.(type) {
	case *wire.LogQuestion_Checkpoint:
		answer, err = o.answerCheckpoint(q, kind.Checkpoint)
	case *wire.LogQuestion_Prove:
		answer, err = o.answerProof(q, kind.Prove)
	case *wire.LogQuestion_Entries:
		answer, err = o.answerEntries(q, kind.Entries)
	case *wire.LogQuestion_Cut:
		answer, err = o.answerCut(q, kind.Cut)
	case *wire.LogQuestion_Archive:
		return o.archive(q, kind.Archive)
	default:
		err = errUnknownRequest
	}
	if d, ok := errors.AsType[damage](err); ok {
		answer, err = &wire.LogAnswer{Damage: fmt.Sprintf("%v (says %s)", d, q.Roster.Members()[o.Self].Name)}, nil
	}
	if err != nil {
		return err
	}
	return q.Send(answer)
}

// reach waits until the tree has that size, for as long as it grows.
func (o *Owner) reach(q *Inquiry, size int64) error {
	have, err := o.tree.size.await(q.Context, size, stalled, q.Working)
	if err == nil && have < size {
		return damage{fmt.Errorf("it was cut short, or has yet to catch up: it has %d of %d entries", have, size)}
	}
	return err
}

func (o *Owner) answerCheckpoint(q *Inquiry, from int64) (*wire.LogAnswer, error) {
	size := max(from, int64(q.End)+1)
	if err := o.reach(q, size); err != nil {
		return nil, err
	}
	c, err := o.checkpoint(size)
	// A new leader is behind for a moment, too.
	signed, behind := errors.AsType[outgrown](err)
	if errors.Is(err, errForked) || behind && errors.As(o.reach(q, int64(signed)), new(damage)) {
		return nil, damage{err}
	} else if err != nil {
		return nil, err
	}
	path, err := o.tree.consistency(from, c.N)
	return &wire.LogAnswer{Checkpoint: c.Note, Path: path}, err
}

func (o *Owner) reachRange(q *Inquiry, r *wire.LogRange) error {
	if r.GetFirst() < 0 || r.GetFirst() >= r.GetEnd() {
		return errors.New("the range of entries is empty")
	}
	return o.reach(q, r.End)
}

func (o *Owner) answerProof(q *Inquiry, r *wire.LogRange) (*wire.LogAnswer, error) {
	if err := o.reachRange(q, r); err != nil {
		return nil, err
	}
	log, err := o.entry(r.First)
	if err != nil {
		return nil, damage{err}
	}
	_, order := o.state.archive()
	path, err := o.tree.inclusion(r.First, r.End)
	return &wire.LogAnswer{Entries: [][]byte{log.Data}, Path: path, Archive: order}, err
}

// answerEntries sends the entries as they are stored. The order to archive comes
// last, so that it covers the stubs of one that was given meanwhile.
func (o *Owner) answerEntries(q *Inquiry, r *wire.LogRange) (*wire.LogAnswer, error) {
	if err := o.reachRange(q, r); err != nil {
		return nil, err
	}
	part, size := new(wire.LogAnswer), 0
	for index := r.First; index < r.End; index++ {
		log, err := o.entry(index)
		if err != nil {
			return nil, damage{err}
		}
		const framing = 8
		if size += framing + len(log.Data); size > partSize {
			if err := q.Send(part); err != nil {
				return nil, err
			}
			part, size = new(wire.LogAnswer), framing+len(log.Data)
		}
		part.Entries = append(part.Entries, log.Data)
	}
	_, part.Archive = o.state.archive()
	return part, nil
}

// answerCut finds the entries that are not archived and came before a time, by the
// clocks of the leaders that appended them.
func (o *Owner) answerCut(q *Inquiry, cut *wire.LogCut) (*wire.LogAnswer, error) {
	if err := o.reach(q, cut.GetSize()); err != nil {
		return nil, err
	}
	first, order := o.state.archive()
	var err error
	end := first + int64(sort.Search(int(max(cut.GetSize(), first)-first), func(i int) bool {
		log, readErr := o.entry(first + int64(i))
		if readErr != nil {
			err = damage{readErr}
		}
		return err != nil || !log.AppendedAt.Before(time.UnixMicro(cut.Before))
	}))
	const undated = 2 // leaf 0, and Raft's first configuration
	if err != nil || end <= max(first, undated) {
		return &wire.LogAnswer{Archive: order, End: first}, err
	}
	edge, err := o.tree.inclusion(first, first+1)
	path, pathErr := o.tree.consistency(end, cut.Size)
	return &wire.LogAnswer{Archive: order, End: end, Edge: edge, Path: path}, errors.Join(err, pathErr)
}

// archive puts an order in the log, and returns once this owner has carried it out.
func (o *Owner) archive(q *Inquiry, order *wire.Signed) error {
	end, err := transparency.OpenNewOrder(q.Roster, order)
	if err != nil || !q.User.Admin {
		return fault.New(fault.ErrDenied, "denied: only an admin can archive the audit log")
	}
	if !q.Roster.MayArchive(end) {
		return fault.New(fault.ErrDenied, "denied: it takes %d admins to archive the audit log, so it must be proposed", q.Roster.Approvals())
	}
	if archived, _ := o.state.archive(); archived < end {
		if _, err := o.propose(&wire.Entry{Archive: order}); err != nil {
			return err
		}
	}
	done, err := o.stubbed.await(q.Context, end, stalled, q.Working)
	if err == nil && done < end {
		return fmt.Errorf("it has the order, but is stuck at entry %d; see its log", done)
	}
	return err
}
