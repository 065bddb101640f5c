package bulk

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"time"

	"github.com/quorate/quorate/node/bulk/remote"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/protocols/bulk"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// A round of tending comes tendEvery after the last, and tendRest more for each bulk.
	tendEvery, tendRest = 3 * time.Second, 5 * time.Millisecond
	// retryRest is the rest after a round that failed, which may have moved much for nothing.
	retryRest = 30 * time.Second
	// A fragment is read through after scrubEvery, and when a reader doubts it, but then
	// not within doubtRest of the last time.
	scrubEvery, doubtRest = 7 * 24 * time.Hour, 10 * time.Minute
	// grace is how long a bulk that no record names is kept after its last receipt.
	grace = 12 * bulk.ReceiptLife
)

// Run repairs fragments and collects those that nobody needs, until the node stops.
func (s *Service) Run() {
	doubted := map[bulk.ID]time.Time{}
	next := time.NewTimer(tendEvery)
	defer next.Stop()
	for {
		var err error
		select {
		case <-s.ctx.Done():
			return
		case ref := <-s.doubts:
			maps.DeleteFunc(doubted, func(_ bulk.ID, at time.Time) bool { return time.Since(at) > doubtRest })
			// What the reader says of the bulk is not taken for true.
			if ref, err = s.recorded(ref.ID()); err == nil && ref.BulkRef != nil && doubted[ref.ID()].IsZero() {
				doubted[ref.ID()] = time.Now()
				err = s.mend(s.ctx, ref, 0)
			}
		case <-next.C:
			var rest time.Duration
			if s.Problem() == "" {
				rest, err = s.tend()
			}
			next.Reset(tendEvery + rest)
		}
		if err != nil && s.ctx.Err() == nil {
			s.Log.Warn("a large object could not be tended, and will be tried again", "error", err)
		}
	}
}

// tend makes one round, and says how long to rest after it.
func (s *Service) tend() (rest time.Duration, first error) {
	s.borrowKey(s.ctx, uint64(s.Keeper.Roster().Bucket().Epoch))
	err := s.eachRecorded(func(ref bulk.Ref) error {
		rest, first = rest+tendRest, cmp.Or(first, s.mend(s.ctx, ref, scrubEvery))
		return s.ctx.Err()
	})
	err = cmp.Or(err, s.eachFile(func(name string) error {
		first = cmp.Or(first, s.collect(name))
		return s.ctx.Err()
	}))
	if err = cmp.Or(err, first); err != nil {
		rest += retryRest
	}
	return rest, err
}

// CatchUp returns once the node has its fragments of every large version that it has the
// record of. It passes over a bulk that is lost for good, or its author, by uploading
// rubbish, could stop every change of members.
func (s *Service) CatchUp(ctx context.Context, _ quorum.System) error {
	if err := s.Flush(ctx); err != nil {
		return err
	}
	s.borrowKey(ctx, uint64(s.Keeper.Roster().Bucket().Epoch))
	return s.eachRecorded(func(ref bulk.Ref) error {
		err := s.mend(ctx, ref, math.MaxInt64)
		if errors.Is(err, remote.ErrLost) {
			s.Log.Error("a large version is lost", "error", err)
			return nil
		}
		return err
	})
}

// mend rebuilds those of the node's fragments of a bulk that are missing or damaged. It
// reads one through if it has not been touched for that long.
func (s *Service) mend(ctx context.Context, ref bulk.Ref, scrubAfter time.Duration) error {
	if ref.Bucket != 0 {
		s.borrowKey(ctx, ref.Bucket)
		return nil
	}
	for _, layout := range s.layouts(s.Keeper.Roster()) {
		f, err := s.open(ref, layout.Code)
		if err == nil {
			if time.Since(f.touched) > scrubAfter {
				if err = f.Scrub(s.Self); err == nil {
					_ = touch(f.file.Name()) // at worst it is scrubbed again
				}
			}
			f.close()
		}
		if errors.Is(err, fault.ErrNewer) {
			return err
		} else if err != nil {
			if err := s.rebuild(ctx, ref, layout, err); err != nil {
				return fmt.Errorf("rebuild a fragment of %q: %w", ref.Name, err)
			}
		}
	}
	return nil
}

// rebuild makes the node's fragment from the verified chunks that the others give.
func (s *Service) rebuild(ctx context.Context, ref bulk.Ref, layout bulk.Layout, cause error) error {
	s.rebuilding.Lock()
	defer s.rebuilding.Unlock()
	if errors.Is(cause, remote.ErrLacking) && s.has(ref, layout.Code) {
		return nil // another rebuild came first
	}
	source := s.peers.Open(ctx, ref)
	defer func() { _ = source.Close() }()
	err := home.WriteFileWith(s.path(ref.ID(), layout.Code), s.filling(func(w io.Writer) error {
		splitter := bulk.NewSplitter(layout)
		if _, err := w.Write(layout.Header()); err != nil {
			return err
		}
		_, _, err := bulk.Cut(io.NewSectionReader(source, 0, ref.Length()), func(part bulk.Part, content []byte) error {
			runs := splitter.Split(part, content)(s.Self)
			_, err := io.Copy(w, io.MultiReader(bytes.NewReader(runs[0]), bytes.NewReader(runs[1])))
			return err
		})
		return err
	}))
	if err != nil {
		return err
	}
	s.Log.Info("rebuilt a fragment", "name", ref.Name, "because", cause)
	return s.discard(ref) // in case it was erased meanwhile
}

// collect removes a file if it is the fragment of an abandoned upload, or of a code that
// the members have left behind.
func (s *Service) collect(name string) error {
	id, number, marker, ok := parseName(name)
	if !ok {
		return nil
	}
	ref, err := s.recorded(id)
	if err != nil {
		return err
	}
	if ref.BulkRef != nil {
		s.ledger.settle(id)
	}
	if marker {
		return s.collectMarked(id, number, ref.BulkRef != nil)
	}
	r, code := s.Keeper.Roster(), bulk.Code(number)
	quorums, path := r.Quorums(), s.path(id, code)
	var unneeded func() bool
	switch {
	case ref.BulkRef == nil && untouched(path):
		unneeded = func() bool { return untouched(path) }
		ok = s.abandoned(id, true)
	case ref.BulkRef != nil && !quorums.Joint() && code != bulk.CodeOf(quorums.Old):
		unneeded = func() bool { return s.Keeper.Roster().Term() == r.Term() }
		var codes [quorum.MaxNodes]uint64
		s.poll(id, func(n quorum.Node, a *wire.BulkAnswer) { codes[n] = a.Codes })
		ok = codes[s.Self] != 0 && bulk.Held(quorums, &codes)
	default:
		return nil
	}
	s.removing.Lock()
	defer s.removing.Unlock()
	if ok && unneeded() {
		s.Log.Info("removed a fragment that nothing needs", "file", name)
		_ = os.Remove(path) // it may be gone, and is otherwise tried again
		s.ledger.settle(id)
	}
	return nil
}

func untouched(path string) bool {
	info, err := os.Stat(path)
	return err == nil && time.Since(info.ModTime()) > grace
}

// abandoned reports whether every member says that no record names a bulk. A quorum's word
// is not enough: a write that reached one node may yet be settled. With stale, none may
// have a fresh marker of it either.
func (s *Service) abandoned(id bulk.ID, stale bool) bool {
	var without quorum.Set
	s.poll(id, func(n quorum.Node, a *wire.BulkAnswer) {
		if !a.Recorded && (!stale || !a.Fresh) {
			without |= quorum.Only(n)
		}
	})
	return s.Keeper.Roster().Quorums().All()&^without == 0
}

// poll hears what each member that answers knows of a bulk, this one included.
func (s *Service) poll(id bulk.ID, hear func(quorum.Node, *wire.BulkAnswer)) {
	others := s.Keeper.Roster().Quorums().All() &^ quorum.Only(s.Self)
	s.peers.Poll(s.ctx, others, &wire.BulkRequest{Kind: &wire.BulkRequest_Survey{Survey: id[:]}}, func(n quorum.Node, a *wire.BulkAnswer) bool {
		hear(n, a)
		return false
	})
	if own, err := s.survey(id[:]); err == nil {
		hear(s.Self, own)
	}
}
