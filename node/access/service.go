// Package access serves locks, reads and writes. It gives the core of the same
// name its streams, its disk and its clock.
package access

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/access"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// Config is what a service needs.
type Config struct {
	Self quorum.Node
	Key  receipt.Key
	// Share returns the node's share of the swarm key under a roster, or nil.
	Share     func(*roster.Roster) *threshold.KeyShare
	Keeper    *keeper.Keeper
	Checker   *journal.Checker
	Store     *store.Store
	BlobsPath string
	Log       *slog.Logger
	// Learn takes the roster changes that a client brings.
	Learn func([]*wire.SignedChange) error
	// Describe, if set, adds what other roles know to a status.
	Describe func(*wire.Status)
	// Problem, if set, says why the node must answer nobody, if it must.
	Problem func() string
	// Erase, if set, destroys what other roles keep of a purged version. It may be called again for one.
	Erase func(history.Record) error
	// Expects is that of [access.Config].
	Expects func(history.Record) bool
	Court   Court
	Hooks   Hooks
	// Moves, if set, returns the locations that clients need besides the roster. It
	// returns the same pointer until they change.
	Moves func() *wire.Locations
}

// Court is what a node knows about the honesty of the others.
type Court interface {
	// Report takes heads that other nodes gave a user. It must not block.
	Report(by string, heads []*wire.Signed)
	// Describe adds what it knows to a status.
	Describe(*wire.Status)
}

// Hooks are how a test makes a node lie. Each may be nil.
type Hooks struct {
	// Started runs before the node serves.
	Started func(*Service)
	// Hear sees a session's messages first, and may drop them by returning false.
	Hear func(journal.Session, []journal.Incoming) bool
	// Reply may rewrite a reply before it is journaled.
	Reply func(*wire.Reply, *wire.Extra)
	// Keep returns the batch that is stored and shipped in the place of one that was sent.
	Keep func(*Service, journal.Sealed) journal.Sealed
}

// Service is one incarnation of a node's access server.
type Service struct {
	Config
	// Journal is what the service has written and not yet shipped.
	Journal *Journal

	strangers *rate.Limiter
	turns     *turns
	traffic   traffic
	wake      wake.Bell // tells the committer to look
	diskFull  atomic.Pointer[string]
	noShare   atomic.Bool
	committer committer // only Start and Run touch it

	mu       sync.Mutex
	room     sync.Cond // signalled when the core's output was taken
	core     *access.Core
	disk     *disk
	sessions map[journal.Session]*session
	reopen   bool // the next batch ends the incarnation
	stopped  bool
	recorded chan struct{} // if somebody waits for the pending output; closed once that is written
}

// Start recovers the node's state and opens a new incarnation. The caller must
// then call [Service.Run].
func Start(config Config) (*Service, error) {
	s := &Service{
		Config: config, turns: newTurns(), wake: wake.New(), sessions: map[journal.Session]*session{},
		strangers: rate.NewLimiter(strangerFrames, 10*strangerFrames),
	}
	s.room.L = &s.mu
	var err error
	if s.disk, err = openDisk(s.Store, s.BlobsPath); err != nil {
		return nil, err
	}
	if err := s.recover(); err != nil {
		return nil, errors.Join(fmt.Errorf("recover: %w", err), s.disk.blobs.Close())
	}
	s.Keeper.Watch(s.setRoster)
	if s.Hooks.Started != nil {
		s.Hooks.Started(s)
	}
	return s, nil
}

func (s *Service) recover() error {
	boot, err := clock.Boot()
	if err != nil {
		return fmt.Errorf("tell this boot of the machine from the last: %w", err)
	}
	stored := access.Stored{Life: new(wire.Life), Ceiling: new(wire.Ceiling)}
	var checkpoint wire.Checkpoint
	_, lifeErr := load(s.Store, lifeKey, stored.Life)
	_, ceilingErr := load(s.Store, ceilingKey, stored.Ceiling)
	_, checkpointErr := load(s.Store, checkpointKey, &checkpoint)
	if err := errors.Join(lifeErr, ceilingErr, checkpointErr); err != nil {
		return err
	}
	stored.Past = lock.NewPast(&checkpoint)
	if s.Journal, err = openJournal(s.Store, s.Log, checkpoint.Next, stored.Past); err != nil {
		return err
	}

	r := s.Keeper.Roster()
	var quiet time.Duration
	s.core, quiet = access.Start(access.Config{
		Self: s.Self, Roster: r, Checker: s.Checker, Share: s.Share(r), Disk: s.disk, Stored: s.disk.usage.of, Rand: rand.Reader, Expects: s.Expects, Tamper: s.Hooks.Reply,
	}, clock.Now(), boot, stored)
	if quiet > 0 {
		s.Log.Warn("the machine went down without warning, so this node grants nothing until its old leases are over", "wait", quiet.Round(time.Millisecond))
	}
	s.committer.writer = s.newIncarnation()
	s.noShare.Store(s.core.Share == nil)
	return s.commit(context.Background(), s.takeBatch(true))
}

func (s *Service) newIncarnation() *journal.Writer {
	var id [8]byte
	rand.Read(id[:])
	return journal.NewWriter(s.Keeper.Roster().Notary(), s.Key, s.Self, binary.BigEndian.Uint64(id[:]))
}

// setRoster runs before the keeper has the roster in force.
func (s *Service) setRoster(r *roster.Roster) {
	was := s.Keeper.Roster()
	reshared := r.Sharing().Epoch != was.Sharing().Epoch || r.Changing() != was.Changing()
	var share *threshold.KeyShare
	if reshared {
		share = s.Share(r)
		s.noShare.Store(share == nil)
	}
	s.input(func() {
		if s.core.SetRoster(clock.Now(), r); reshared {
			s.core.SetShare(share)
		}
		s.reopen = s.reopen || r.Quorums().Old != was.Quorums().Old // it may have other auditors
	})
}

// awaitRoom needs the mutex.
func (s *Service) awaitRoom() {
	for s.full() && !s.stopped && s.diskFull.Load() == nil {
		s.room.Wait()
	}
}

// input runs f on the core, unless the service has stopped, and wakes the committer.
func (s *Service) input(f func()) {
	s.mu.Lock()
	if !s.stopped {
		f()
	}
	s.mu.Unlock()
	s.wake.Ring()
}

// Observe moves the node's counter to a value that an honest node has reached.
// A node that has left adds nothing more to its journal.
func (s *Service) Observe(counter uint64) {
	if s.Keeper.Roster().Quorums().All().Has(s.Self) {
		s.input(func() { s.core.Observe(clock.Now(), counter) })
	}
}

// problem says why the node must refuse work, if it must: it never acts off the record.
func (s *Service) problem() string {
	if problem := s.journalProblem(); problem != "" || s.Problem == nil {
		return problem
	}
	return s.Problem()
}

// journalProblem says why nothing more can be put on the record, if that is so.
func (s *Service) journalProblem() string {
	if text := s.diskFull.Load(); text != nil {
		return *text
	}
	if s.Journal.backlogBytes() >= maxBacklog {
		return fmt.Sprintf("its journal has reached the limit of %d MiB, because the owner nodes are not taking it", maxBacklog>>20)
	}
	return ""
}
