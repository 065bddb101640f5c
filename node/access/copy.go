package access

import (
	"context"
	"errors"
	"time"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/protocols/access"
	"github.com/quorate/quorate/protocols/handover"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/listing"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// The methods here let one node catch up with others: first as a source, and then as
// the [handover.Store].

// Flush returns once all that the service has done so far is synced.
func (s *Service) Flush(ctx context.Context) error {
	return s.written(ctx, func() error {
		s.core.Flush(clock.Now())
		return nil
	})
}

// AwaitProof returns once all that the service has done so far is provably in the audit
// log. In a change of members, a quorum of the new witnesses has then seen the log.
func (s *Service) AwaitProof(ctx context.Context, _ quorum.System) error {
	err := s.Flush(ctx)
	for end := s.Journal.end(); err == nil && !s.Journal.provenTo(end); err = ctx.Err() {
		s.Journal.Urged.Ring()
		time.Sleep(50 * time.Millisecond)
	}
	return err
}

// Heads returns a page of the synced heads, without their evidence.
func (s *Service) Heads(after string) (*wire.Heads, error) {
	page := new(wire.Heads)
	err := scanObjects(s.Store, "", after, func(name string, o *wire.Object) bool {
		page.Heads = append(page.Heads, &wire.NamedHead{Name: name, Head: o.Head, Committed: o.Committed, Purge: o.Purge})
		return len(page.Heads) < listing.PageSize
	})
	return page, errors.Join(err, s.Store.Sync())
}

// Head returns one name's synced head, with its evidence.
func (s *Service) Head(name string) (*wire.NamedHead, error) {
	var o wire.Object
	_, err := load(s.Store, objectKey(name), &o)
	return &wire.NamedHead{Name: name, Head: o.Head, Committed: o.Committed, Purge: o.Purge, Evidence: history.EvidenceOf(&o)}, errors.Join(err, s.Store.Sync())
}

// Versions returns a name's chain from a version downwards.
func (s *Service) Versions(name string, from *wire.Mark) *wire.VersionCopies {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return nil
	}
	return s.core.Versions(name, from)
}

// Holds waits until the leases that now run have ended or were due to, and then returns
// what another node must inherit.
func (s *Service) Holds(ctx context.Context) (holds *wire.Holds, err error) {
	var leases access.Leases
	s.input(func() { leases = s.core.Leases() })
	for pause := time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		if s.input(func() { holds = s.core.Holds(clock.Now(), leases) }); holds != nil {
			return holds, s.Flush(ctx)
		}
		if !wake.Sleep(ctx, pause) {
			return nil, ctx.Err()
		}
	}
}

// Ending says whether the node knows a durable hold to be over.
func (s *Service) Ending(hold *wire.Reply) *wire.Ending {
	ending := new(wire.Ending)
	s.input(func() { ending.Over = s.core.Over(hold) })
	return ending
}

// Kept implements [handover.Store]. It leaves the core and its cache to the users.
func (s *Service) Kept(name string, version *wire.Mark) *wire.Signed {
	var c wire.Copy
	_, _ = load(s.Store, copyKey(name, version), &c) // one that cannot be read is fetched again
	return c.Record
}

// Keep implements [handover.Store].
func (s *Service) Keep(name string, record history.Record, body []byte) error {
	return s.withRoom(func() error { return s.core.Keep(clock.Now(), name, record, body) })
}

// Object implements [handover.Store].
func (s *Service) Object(name string) *wire.Object {
	var o wire.Object
	if found, _ := load(s.Store, objectKey(name), &o); !found {
		return nil // the core reports one that cannot be read
	}
	return &o
}

// Adopt implements [handover.Store].
func (s *Service) Adopt(name string, chosen handover.Chosen) {
	s.input(func() {
		if s.awaitRoom(); !s.stopped {
			s.core.Adopt(clock.Now(), name, chosen)
		}
	})
}

// Inherit implements [handover.Store].
func (s *Service) Inherit(in *wire.Inherited) (done bool) {
	s.input(func() { done = s.core.Inherit(clock.Now(), in) })
	return done
}
