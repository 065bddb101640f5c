// Package owner is the Raft group that orders the roster and keeps the audit log,
// and the shipping of journals to it. Raft survives crashes but trusts its peers,
// so everything that is read from its log is checked again.
package owner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/node/witness"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/transparency"
)

const (
	electionTimeout = 500 * time.Millisecond
	// maxAppend is how many entries a leader sends at once.
	maxAppend = 16
)

// Config is what an owner needs.
type Config struct {
	Self   quorum.Node
	Host   *swarm.Host
	Keeper *keeper.Keeper
	Store  *store.Store
	Dir    string // in which Raft makes a folder for its snapshots
	Log    *slog.Logger
	// Witness is the node's own. Its key also signs for the log.
	Witness *witness.Witness
	// Blank says that the node joined empty, and so may have had a log before.
	Blank bool
}

// Owner is one voter.
type Owner struct {
	Config
	raft      *raft.Raft
	started   atomic.Bool // raft is set
	entries   *store.RaftLog
	state     *state
	transport *raft.NetworkTransport
	closing   context.Context
	close     context.CancelFunc
	novice    novice

	tree    tree
	stubbed *gauge // the first entry that archiving has not been through
	tender  sync.WaitGroup

	snapshotted int64 // the end of the last archive that a snapshot knows of; only tend touches it

	// Raft never answers an entry that is still queued when it shuts down, so Close waits for them.
	proposing sync.RWMutex

	cosigning sync.Mutex // held while witnesses are asked
	latest    transparency.Checkpoint
}

// Start joins the Raft group that the roster describes.
func Start(config Config) (*Owner, error) {
	o := &Owner{Config: config, novice: novice{whole: wake.New(), over: make(chan struct{})}}
	o.closing, o.close = context.WithCancel(context.Background())
	if err := o.start(); err != nil {
		o.close()
		return nil, fmt.Errorf("start Raft: %w", err)
	}
	o.started.Store(true)
	o.tender.Go(o.tend)
	o.tender.Go(o.govern)
	if o.Novice() {
		o.tender.Go(o.catchUp)
	}
	return o, nil
}

func (o *Owner) start() (err error) {
	r := o.Keeper.Roster()
	if o.state, err = newState(r, o.adopt); err != nil {
		return err
	}
	if o.entries, err = o.Store.Raft(); err != nil {
		return err
	}
	o.tree.store = o.Store
	if o.tree.size, err = loadGauge(o.Store, sizeKey); err != nil {
		return err
	}
	if o.stubbed, err = loadGauge(o.Store, stubbedKey); err != nil {
		return err
	}
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(&sink{log: o.Log.With("component", "raft")})
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(o.Dir, 2, logger)
	if err != nil {
		return err
	}
	if err := o.checkStart(snapshots); err != nil {
		return err
	}
	layer, err := listen(o.closing, o.Host, r, o.admits)
	if err != nil {
		return err
	}
	// With more in flight, a rejected append can block the sender for good.
	o.transport = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: layer, Logger: logger, MaxPool: 3, MaxRPCsInFlight: 1, Timeout: requestTimeout,
	})

	c := raft.DefaultConfig()
	c.LocalID, c.Logger = voter(r, o.Self).ID, logger
	c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = electionTimeout, electionTimeout, electionTimeout
	c.CommitTimeout, c.BatchApplyCh, c.MaxAppendEntries = 100*time.Millisecond, true, maxAppend
	c.TrailingLogs = math.MaxUint64 // the log is the audit log; snapshots only shorten a restart
	c.ShutdownOnRemove = false      // or Close could neither wait for Raft nor close its transport

	if err = o.begin(r, c, snapshots); err == nil {
		log := waryLog{o.entries, o.Keeper.Roster, o.tree.size.get}
		o.raft, err = raft.NewRaft(c, o.state, log, o.entries, snapshots, o.screen())
	}
	if err != nil {
		return errors.Join(err, o.transport.Close())
	}
	return nil
}

// begin gives a founder its first entry. An owner that comes later, or has lost its disk,
// is a novice, and is sent the log from its start.
func (o *Owner) begin(r *roster.Roster, c *raft.Config, snapshots raft.SnapshotStore) error {
	begun, err := raft.HasExistingState(o.entries, o.entries, snapshots)
	marked, markErr := o.entries.GetUint64(noviceKey)
	if err := errors.Join(err, markErr); err != nil {
		return err
	}
	if marked != 0 || !begun && (o.Blank || r.Epoch() != r.LogStart()) {
		c.HeartbeatTimeout, c.ElectionTimeout = never, never
		return o.entries.SetUint64(noviceKey, 1)
	}
	if close(o.novice.over); begun {
		return nil
	}
	var voters raft.Configuration
	for n := range r.Owners().Nodes() {
		voters.Servers = append(voters.Servers, voter(r, n))
	}
	return raft.BootstrapCluster(c, o.entries, o.entries, snapshots, o.transport, voters)
}

// checkStart reports a log with entries of a later release, or one that lacks entries. Raft
// would panic over those that it replays, and would go on after a snapshot as if all before it could be dropped.
func (o *Owner) checkStart(snapshots raft.SnapshotStore) error {
	taken, err := snapshots.List()
	last, lastErr := o.entries.LastIndex()
	if err := errors.Join(err, lastErr); err != nil {
		return err
	}
	read := func(index uint64, log *raft.Log) error {
		if err := o.entries.GetLog(index, log); err != nil {
			return fmt.Errorf("%w: this owner's audit log was cut at entry %d (%w)", store.ErrCorrupt, index, err)
		}
		return nil
	}
	var covered uint64
	if len(taken) > 0 {
		covered = taken[0].Index
	}
	for index := covered + 1; index <= last; index++ {
		var log raft.Log
		if err := cmp.Or(read(index, &log), checkFormat(&log)); err != nil {
			return err
		}
	}
	// The stored log has no gaps, so it is whole if it has both ends.
	if end := max(covered, last); end != 0 {
		return cmp.Or(read(1, new(raft.Log)), read(end, new(raft.Log)))
	}
	return nil
}

// adopt gives the node a roster that the log has ordered.
func (o *Owner) adopt(r *roster.Roster) {
	if err := o.Keeper.Extend(r.Since(o.Keeper.Roster().Epoch())); err != nil {
		o.Log.Error("the roster that the owners ordered could not be stored", "error", err)
	}
}

// Leads reports whether this owner is the leader. A nil owner is not.
func (o *Owner) Leads() bool { return o != nil && o.raft.State() == raft.Leader }

// Close leaves the group. Close the host first, or a frozen peer delays it.
func (o *Owner) Close() error {
	o.close()
	o.tender.Wait()
	o.proposing.Lock()
	defer o.proposing.Unlock()
	return o.raft.Shutdown().Error()
}

// sink passes Raft's log on. Its warnings are mostly that a peer is away, which
// the node reports once by itself.
type sink struct {
	log      *slog.Logger
	outdated sync.Once
}

func (s *sink) Accept(_ string, level hclog.Level, message string, args ...any) {
	for _, arg := range args {
		if err, ok := arg.(error); ok && errors.Is(err, fault.ErrNewer) {
			s.outdated.Do(func() { s.log.Error("this owner cannot follow the leader", "error", err) })
		}
	}
	switch {
	case message == "entering leader state":
		s.log.Info("this node now leads the owners")
	case level >= hclog.Info:
		s.log.Debug(message, args...)
	}
}
