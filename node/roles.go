package node

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/node/access"
	"github.com/quorate/quorate/node/court"
	"github.com/quorate/quorate/node/events"
	"github.com/quorate/quorate/node/gossip"
	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/node/owner"
	"github.com/quorate/quorate/node/query"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/node/timing"
	"github.com/quorate/quorate/node/witness"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
)

const shareFile = "share.key"

// roles is what a member of a swarm runs.
type roles struct {
	keeper  *keeper.Keeper
	owner   *owner.Owner // nil unless the node is one
	events  *events.Service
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

func checkShare(r *roster.Roster, self quorum.Node, encoded []byte) (*threshold.KeyShare, error) {
	share, err := threshold.ParseKeyShare(encoded)
	if err != nil || share.Index() != r.ShareIndex(self) || r.Key().CheckKeyShare(share) != nil {
		return nil, errors.New("it is not this node's share of the swarm key")
	}
	return share, nil
}

// serve starts the roles. It needs the mutex.
func (n *Node) serve(k *keeper.Keeper) error {
	r, log := k.Roster(), n.config.Log
	self, ok := r.Member(n.key.Public())
	if !ok {
		return fmt.Errorf("the identity in %s is not that of the node whose data lies there", n.config.Home)
	}
	log = log.With("node", r.Members()[self].Name)
	encoded, err := os.ReadFile(n.path(shareFile))
	if err != nil {
		return fmt.Errorf("read the key share: %w", err)
	}
	share, err := checkShare(r, self, encoded)
	if err != nil {
		return fmt.Errorf("%s is damaged: %w", n.path(shareFile), err)
	}

	roles := &roles{keeper: k, served: make(chan error, 1)}
	checker := journal.NewChecker(r)
	judges, err := court.Open(court.Config{Self: self, Dir: n.path("verdicts"), Store: n.store, Keeper: k, Checker: checker, Dialer: n.host.Dialer, Log: log})
	if err != nil {
		return err
	}
	service, err := access.Start(access.Config{
		Self: self, Key: n.key, Share: share, Keeper: k, Checker: checker, Store: n.store, BlobsPath: n.path("blobs"),
		Log: log, Leader: func() bool { return roles.owner.Leads() }, Court: judges, Hooks: n.config.Hooks,
		Moves: n.discovery.Moves,
	})
	if err != nil {
		return err
	}
	n.roles = roles
	cosigner := &witness.Witness{Self: self, Key: n.key, Keeper: k, Store: n.store, Log: log}
	if r.Owners().Has(self) {
		roles.owner, err = owner.Start(owner.Config{Self: self, Host: n.host, Keeper: k, Store: n.store, Dir: n.dir, Log: log, Witness: cosigner})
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

	shipper := &owner.Shipper{Self: self, Owner: roles.owner, Dialer: n.host.Dialer, Keeper: k, Journal: service.Journal, Log: log}
	roles.workers.Go(func() { shipper.Run(n.ctx) })
	roles.events = events.New(events.Config{
		Self: self, Dir: n.path("events"), Store: n.store, Keeper: k, Dialer: n.host.Dialer, Record: service.Record, Extensions: n.config.Extensions, Log: log,
	})
	roles.workers.Go(func() { roles.events.Run(n.ctx) })
	n.host.Serve(swarm.EventsProtocol, roles.events.Serve)
	talk := &gossip.Gossip{Host: n.host, Keeper: k, Checker: checker, Access: service, Heard: judges.Heard, Share: roles.events.Join, Log: log}
	roles.workers.Go(func() { n.stop(talk.Run(n.ctx)) })
	if err := n.discovery.Join(k, service.Announce); err != nil {
		return err
	}
	log.Info("serving", "address", n.Address(), "swarm", fmt.Sprintf("%.8x", r.Swarm()), "epoch", r.Epoch(), "owner", roles.owner != nil)
	return nil
}
