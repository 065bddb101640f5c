package node

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/node/access"
	"github.com/quorate/quorate/node/bulk"
	"github.com/quorate/quorate/node/compute"
	"github.com/quorate/quorate/node/court"
	"github.com/quorate/quorate/node/events"
	"github.com/quorate/quorate/node/gossip"
	"github.com/quorate/quorate/node/handover"
	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/node/owner"
	"github.com/quorate/quorate/node/query"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/node/timing"
	"github.com/quorate/quorate/node/witness"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// roles is what a member of a swarm runs.
type roles struct {
	keeper  *keeper.Keeper
	owner   *owner.Owner // nil unless the node is one
	events  *events.Service
	bulks   *bulk.Service
	mover   *handover.Service
	served  chan error // receives once, when the access service has stopped
	workers sync.WaitGroup
}

func (r *roles) close() (err error) {
	if r.owner != nil {
		err = r.owner.Close()
	}
	r.workers.Wait()
	return err
}

// serve starts the roles. It needs the mutex.
func (n *Node) serve(k *keeper.Keeper) error {
	r, log := k.Roster(), n.config.Log
	self, ok := r.Member(n.key.Public())
	if !ok {
		return fmt.Errorf("the identity in %s is not that of the node whose data lies there", n.config.Home)
	}
	log = log.With("node", r.Members()[self].Name)
	share := func(r *roster.Roster) *threshold.KeyShare {
		share, err := n.keyring.Share(r, self)
		if share == nil && r.Sharing().Holders.Has(self) {
			log.Error("this node has no share of the swarm key, until an admin runs `quorate reshare`", "error", err)
		} else if err != nil {
			log.Error("an old key share may still be on the disk", "error", err)
		}
		return share
	}
	mover, err := handover.Open(handover.Config{Self: self, Key: n.key, Keeper: k, Keyring: n.keyring, Store: n.store, Dialer: n.host.Dialer, Log: log, Closing: n.ctx, Tamper: n.config.Deal})
	if err != nil {
		return err
	}

	roles := &roles{keeper: k, mover: mover, served: make(chan error, 1)}
	checker := journal.NewChecker(r)
	judges, err := court.Open(court.Config{Self: self, Dir: n.path("verdicts"), Store: n.store, Keeper: k, Checker: checker, Dialer: n.host.Dialer, Log: log})
	if err != nil {
		return err
	}
	roles.bulks, err = bulk.Open(n.ctx, bulk.Config{
		Self: self, Key: n.key, Dir: n.path("fragments"), KeyDir: n.path("buckets"), Store: n.store, Keeper: k, Dialer: n.host.Dialer, Problem: mover.Problem, Log: log,
		Flush:  func(ctx context.Context) error { return mover.Access.Flush(ctx) },
		Stored: func(user receipt.PublicKey) uint64 { return mover.Access.Stored(user) },
	})
	if err != nil {
		return err
	}
	service, err := access.Start(access.Config{
		Self: self, Key: n.key, Share: share, Keeper: k, Checker: checker, Store: n.store, BlobsPath: n.path("blobs"),
		Log: log, Problem: mover.Problem, Expects: mover.Expects, Court: judges, Hooks: n.config.Hooks,
		Erase: func(purged history.Record) error {
			return errors.Join(judges.Erase(purged.Capsule), roles.bulks.Erase(purged))
		},
		Moves:    n.discovery.Moves,
		Describe: func(s *wire.Status) { s.Leader, s.Voters = roles.owner.Leads(), uint64(roles.owner.Voters()) },
		Learn: func(changes []*wire.SignedChange) error {
			return owner.Clerk{Self: self, Owner: roles.owner, Dialer: n.host.Dialer, Keeper: k}.Adopt(n.ctx, changes)
		},
	})
	if err != nil {
		return err
	}
	n.roles, judges.Erased, mover.Access = roles, service.Erased, service
	cosigner := &witness.Witness{Self: self, Key: n.key, Keeper: k, Store: n.store, Log: log}
	if r.Members()[self].Owner {
		roles.owner, err = owner.Start(owner.Config{Self: self, Host: n.host, Keeper: k, Store: n.store, Dir: n.dir, Log: log, Witness: cosigner, Blank: mover.Blank()})
	}
	go func() {
		err := service.Run(n.ctx)
		n.stop(err)
		roles.served <- err
	}()
	if err != nil {
		return err
	}
	if roles.owner != nil {
		n.host.Serve(swarm.OwnerProtocol, roles.owner.Serve)
		n.host.Serve(swarm.SecondProtocol, roles.owner.Second)
		n.host.Serve(swarm.LogProtocol, roles.owner.Answering(roles.owner.Prove))
		n.host.Serve(swarm.TimingProtocol, roles.owner.Answering(func(q *owner.Inquiry) error { return timing.Answer(roles.owner, q) }))
		n.host.Serve(swarm.AttestProtocol, roles.owner.Answering(roles.owner.Tallies))
		queries := query.New(roles.owner)
		roles.workers.Go(func() { queries.Run(n.ctx) })
		n.host.Serve(swarm.QueryProtocol, roles.owner.Answering(queries.Answer))
	}
	n.host.Serve(swarm.AccessProtocol, service.Serve)
	n.host.Serve(swarm.VerdictProtocol, judges.Serve)
	roles.workers.Go(func() { judges.Spread(n.ctx, service.Announce) })
	if roles.owner != nil {
		roles.workers.Go(func() { judges.Audit(n.ctx, roles.owner) })
	}
	n.host.Serve(swarm.WitnessProtocol, cosigner.Serve)
	provider := compute.New(n.ctx, compute.Config{Self: self, Key: n.key, Keeper: k, Checker: checker, Dialer: n.host.Dialer, Dir: n.path("modules"), Forge: n.config.Forge})
	n.host.Serve(swarm.ComputeProtocol, provider.Serve)
	n.host.Serve(swarm.ModuleProtocol, provider.ServeModule)

	shipper := &owner.Shipper{Self: self, Owner: roles.owner, Dialer: n.host.Dialer, Keeper: k, Journal: service.Journal, Log: log}
	roles.workers.Go(func() { shipper.Run(n.ctx) })
	roles.events = events.New(events.Config{
		Self: self, Dir: n.path("events"), Store: n.store, Keeper: k, Dialer: n.host.Dialer, Record: service.Record, Extensions: n.config.Extensions, Log: log,
		Problem: mover.Problem, Tamper: n.config.List,
	})
	roles.workers.Go(func() { roles.events.Run(n.ctx) })
	n.host.Serve(swarm.EventsProtocol, roles.events.Serve)
	roles.workers.Go(roles.bulks.Run)
	n.host.Serve(swarm.BulkProtocol, roles.bulks.Serve)
	mover.Movers, mover.Joiners = []handover.Mover{roles.events.CatchUp, roles.bulks.CatchUp}, []handover.Mover{roles.owner.AwaitLog, service.AwaitProof}
	mover.Novice = roles.owner.Novice
	n.host.Serve(swarm.CopyProtocol, mover.ServeCopy)
	n.host.Serve(swarm.StepProtocol, mover.ServeStep)
	talk := &gossip.Gossip{Host: n.host, Keeper: k, Checker: checker, Access: service, Heard: judges.Heard, Share: roles.events.Join, Log: log}
	roles.workers.Go(func() { n.stop(talk.Run(n.ctx)) })
	if err := n.discovery.Join(k, service.Announce); err != nil {
		return err
	}
	roles.workers.Go(func() { mover.Run(n.ctx) })
	n.service.Store(service)
	log.Info("serving", "address", n.Address(), "swarm", fmt.Sprintf("%.8x", r.Swarm()), "epoch", r.Epoch(), "owner", roles.owner != nil)
	return nil
}
