// Package handover is a node's part in a change of members, and in catching up with the
// others: after it lost its disk, or in the background for whatever it missed.
package handover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/access"
	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/node/keyring"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/handover"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/listing"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/reshare"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	retryEvery = 200 * time.Millisecond
	// The background repair starts after firstRepair, and then rests for repairRest times
	// as long as it took, and at least for repairEvery.
	firstRepair, repairEvery, repairRest = 2 * time.Second, 30 * time.Second, 50
	// It lists the heads at full speed for repairBurst. Then it pauses after each page, for
	// repairPace times as long as that took, so that a large swarm's users do not feel it.
	repairBurst, repairPace = 500 * time.Millisecond, 9
	// copiers is how many names are copied at once.
	copiers = 16
)

// blankKey is in the store from before a node joins empty, until it has caught up.
var blankKey = []byte("Hb")

// MarkBlank notes that the node starts with nothing, whatever it may once have promised.
// It lasts once the store is synced.
func MarkBlank(s *store.Store) error { return s.Write(store.Op{Key: blankKey, Value: []byte{1}}) }

// Mover copies what one role keeps from a quorum of the nodes, or fails.
type Mover func(ctx context.Context, from quorum.System) error

// Config is what a service needs.
type Config struct {
	Self    quorum.Node
	Key     receipt.Key
	Keeper  *keeper.Keeper
	Keyring *keyring.Keyring
	Store   *store.Store
	Dialer  *swarm.Dialer
	Log     *slog.Logger
	// Closing ends when the node stops, and with it the requests that wait.
	Closing context.Context
	// Tamper is how a test makes the node deal falsely.
	Tamper func(*wire.Dealing)
}

// Service is safe for concurrent use.
type Service struct {
	Config
	// Access must be set before the service runs or serves. So must Movers, which run
	// whenever the node must have caught up, and Joiners, which run only in a change of members.
	Access          *access.Service
	Movers, Joiners []Mover
	// Novice reports whether the node is an owner that still lacks the log. A resharing waits for
	// that, since its end tells the admin that a wiped node is mended.
	Novice func() bool

	late stragglers

	mu        sync.Mutex
	blank     bool
	restoring bool
	backups   *lru.Cache[journal.Session, bool] // that are on the record
	caughtUp  roster.Term                       // the last change for which it has
	progress  *wire.CatchingUp
	heir      *reshare.Heir
	heirOf    roster.Epoch
}

// Open loads what the node knows of its own state.
func Open(config Config) (*Service, error) {
	s := &Service{Config: config, late: stragglers{bell: wake.New()}}
	for key, flag := range map[string]*bool{string(blankKey): &s.blank, string(restoringKey): &s.restoring} {
		_, err := config.Store.Get([]byte(key))
		if *flag = err == nil; err != nil && !errors.Is(err, store.ErrNotFound) {
			return nil, fmt.Errorf("learn whether the node has caught up: %w", err)
		}
	}
	moved, err := config.Store.Number(movedKey)
	if err != nil {
		return nil, fmt.Errorf("learn whether the node has caught up: %w", err)
	}
	s.late.begin(roster.Epoch(moved))
	s.backups, err = lru.New[journal.Session, bool](maxBackups)
	return s, err
}

// Problem says why the node must answer nobody, if it must. A newcomer may answer at
// once, since nothing is decided without the old members until it has caught up.
func (s *Service) Problem() string {
	r := s.Keeper.Roster()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !r.Quorums().All().Has(s.Self):
		return "it is no longer a member"
	case s.restoring:
		return "it is being restored; if `quorate restore` no longer runs, run it again"
	case s.blank && r.Quorums().Old.Has(s.Self):
		return "it lost its data, and is catching up: " + handover.Describe(s.progress)
	}
	return ""
}

// due reports whether the node has to catch up before anything else.
func (s *Service) due(r *roster.Roster) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.blank || r.Quorums().Joint() && r.Quorums().New.Has(s.Self) && s.caughtUp != r.Term()
}

func (s *Service) show(p *wire.CatchingUp) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.progress = p
}

// Run catches up, and then repairs, in each term and after each change of retention, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	for ctx.Err() == nil {
		r := s.Keeper.Roster()
		term, end := context.WithCancel(ctx)
		var worker sync.WaitGroup
		if r.Quorums().All().Has(s.Self) {
			worker.Go(func() { s.work(term, r) })
		}
		s.Keeper.Await(ctx, func(next *roster.Roster) bool {
			return next.Term() != r.Term() || next.Sharing().Epoch != r.Sharing().Epoch || !maps.Equal(next.Retention(), r.Retention())
		})
		end()
		worker.Wait()
		s.show(nil)
		s.forgetHeir(s.Keeper.Roster())
		s.Access.Announce() // an idle client must hear of new nodes while it can
	}
}

func (s *Service) work(ctx context.Context, r *roster.Roster) {
	var fetcher sync.WaitGroup
	defer fetcher.Wait()
	fetcher.Go(func() { s.fetchStragglers(ctx, r) })
	for s.due(r) {
		if err := s.catchUp(ctx, r); err != nil {
			s.show(&wire.CatchingUp{Problem: err.Error()})
			if !wake.Sleep(ctx, retryEvery) {
				return
			}
		}
	}
	for rest := firstRepair; wake.Sleep(ctx, rest); {
		start := time.Now()
		slow := &gentle{pace: pace{ctx, s}, since: start}
		err := s.copier(ctx, s.Keeper.Roster()).Repair(slow)
		if rest = max(repairEvery, repairRest*(time.Since(start)-slow.paused)-slow.paused); err != nil && ctx.Err() == nil {
			s.Log.Debug("the background repair was cut short", "error", err)
			rest = repairEvery
		}
	}
}

func (s *Service) copier(ctx context.Context, r *roster.Roster) *handover.Copier {
	from, wiped := r.Quorums().Old, quorum.Set(0)
	if s.Blank() {
		wiped = from & quorum.Only(s.Self)
	}
	if s.Problem() != "" {
		from &^= quorum.Only(s.Self)
	}
	return &handover.Copier{
		Roster: r, Checker: s.Access.Checker, From: from &^ wiped, Wiped: wiped, Sources: s.peers(ctx, r), Store: s.Access,
		Wall: func() int64 { return clock.Now().Wall },
	}
}

func (s *Service) catchUp(ctx context.Context, r *roster.Roster) error {
	if err := s.completeRoster(ctx); err != nil {
		return err
	}
	names, err := s.copier(ctx, r).CatchUp(pace{ctx, s})
	if err == nil {
		s.late.begin(r.Changing())
		err = s.moveContent(ctx, r)
	}
	if err == nil && r.Quorums().Joint() {
		err = move(ctx, r, s.Joiners)
	}
	if err == nil {
		err = s.Access.Flush(ctx)
	}
	if err == nil {
		err = cmp.Or(s.Store.Write(store.Op{Key: blankKey, Delete: true}, store.SetNumber(movedKey, uint64(r.Changing()))), s.Store.Sync())
	}
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.blank, s.caughtUp, s.progress = false, r.Term(), nil
	s.Log.Info("caught up with the other nodes", "names", names)
	return nil
}

// pace implements [handover.Pace], until a context ends.
type pace struct {
	ctx     context.Context
	service *Service
}

func (p pace) Show(progress *wire.CatchingUp) { p.service.show(progress) }

func (p pace) Pause() error {
	wake.Sleep(p.ctx, retryEvery)
	return p.ctx.Err()
}

func (pace) Each(count int, job func(int) error) error {
	errs := make([]error, copiers)
	var workers sync.WaitGroup
	for first := range min(copiers, count) {
		workers.Go(func() {
			for i := first; i < count && errs[first] == nil; i += copiers {
				errs[first] = job(i)
			}
		})
	}
	workers.Wait()
	return cmp.Or(errs...)
}

// gentle is the pace of the background repair. It slows the listing, and not the copying.
type gentle struct {
	pace
	since          time.Time // when the page's listing began
	listed, paused time.Duration
}

func (g *gentle) Each(count int, job func(int) error) error {
	took := time.Since(g.since)
	if g.listed += took; g.listed > repairBurst && count >= listing.PageSize && wake.Sleep(g.ctx, repairPace*took) {
		g.paused += repairPace * took
	}
	defer func() { g.since = time.Now() }()
	return g.pace.Each(count, job)
}
