package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// NewNode is an empty node, with the address that it printed.
type NewNode struct{ Name, Address string }

// Founding describes a new swarm.
type Founding struct {
	Nodes []NewNode
	// Owners names the nodes that keep the audit log. The default is the first three.
	Owners []string
	// RecoveryFile receives the swarm key, to be kept offline. It is never overwritten.
	RecoveryFile string
	// RecoverySplit, if set, has it written in parts only, to RecoveryFile.1 and so on.
	RecoverySplit home.Split
	// Admin is the founder's name as a user. The default is "admin".
	Admin string
}

func (f Founding) members() ([]*wire.Member, error) {
	const defaultOwners = 3
	var members []*wire.Member
	for i, node := range f.Nodes {
		address, key, err := swarm.ParseAddress(node.Address)
		if err != nil {
			return nil, err
		}
		owner := slices.Contains(f.Owners, node.Name) || len(f.Owners) == 0 && i < defaultOwners
		members = append(members, &wire.Member{Name: node.Name, Key: key[:], Address: address, Owner: owner})
	}
	for _, owner := range f.Owners {
		if !slices.ContainsFunc(f.Nodes, func(n NewNode) bool { return n.Name == owner }) {
			return nil, fault.New(ErrInvalid, "the owner %q is not among the nodes", owner)
		}
	}
	_, err := roster.ParseMembers(members)
	return members, err
}

// Init founds a swarm on empty nodes, with the home's identity as its admin. Nothing
// changes until every node has agreed. If it is interrupted after that, the same
// call finishes it.
func Init(ctx context.Context, options Options, f Founding) error {
	members, err := f.members()
	if err != nil {
		return err
	}
	h, key, joined, err := settleIn(options)
	if err != nil {
		return err
	}
	recovery, err := f.RecoverySplit.Load(f.RecoveryFile)
	fresh := errors.Is(err, fs.ErrNotExist)
	if fresh {
		rand.Read(recovery.Seed[:])
	}
	founders := quorum.First(len(members))
	public, shares, dealErr := threshold.Deal(recovery.Seed, founders.Q(), founders.Len())
	if dealErr != nil {
		return dealErr
	}
	admin, signer := key.Public(), recovery.Key().Public()
	genesis := &wire.Genesis{Members: members, Admin: &wire.User{Name: cmp.Or(f.Admin, "admin"), Key: admin[:]}, Commitments: public.Bytes(), Recovery: signer[:]}
	if fresh {
		recovery.Time = clock.Now().Wall
	}
	signed := roster.SignGenesis(receipt.Ed25519{}, key, genesis, recovery.Time)
	r, foundErr := roster.Found(receipt.Ed25519{}, signed)
	switch {
	case foundErr != nil:
		return foundErr
	case !fresh && err != nil && f.RecoverySplit.Parts > 0:
		return fault.New(ErrInvalid, "%s is in use, and %v: to finish an init put all its parts back, or else choose another path for the recovery file", f.RecoveryFile, err)
	case !fresh && (err != nil || recovery.Swarm != r.Swarm()):
		return fault.New(ErrInvalid, "%s exists, and is not from an unfinished init of this very swarm: choose another path for the recovery file", f.RecoveryFile)
	case joined != nil && joined.Swarm() != r.Swarm():
		return taken(h)
	case joined != nil && joined.Epoch() > 1:
		return nil // a node that is empty by now has lost its data, and must catch up
	}

	dialer, err := newDialer(options, home.NewKey())
	if err != nil {
		return err
	}
	defer func() { _ = dialer.Close() }()
	dialer.ActFor(r.Notary(), key)
	everyNode := func(share func(i int) []byte) error {
		errs := make([]error, len(members))
		var askers sync.WaitGroup
		for i, m := range r.Members() {
			askers.Go(func() {
				outcome, err := dialer.Ask(ctx, m, swarm.FoundingProtocol, &wire.Founding{Genesis: signed, Share: share(i)}, options.patience(), nil)
				if err != nil {
					errs[i] = fault.New(ErrNoQuorum, "node %s at %s cannot be reached (%s), and init needs every node", m.Name, m.Address, describe(err))
				} else if outcome.Code != wire.Outcome_OK {
					errs[i] = outcomeError(m.Name, outcome)
				}
			})
		}
		askers.Wait()
		return errors.Join(errs...)
	}
	if err := everyNode(func(int) []byte { return nil }); err != nil {
		return err
	}
	if recovery.Swarm = r.Swarm(); fresh {
		if err := f.RecoverySplit.Save(recovery, f.RecoveryFile); err != nil {
			return fmt.Errorf("write the recovery file: %w", err)
		}
	}
	if err := everyNode(func(i int) []byte { return shares[i].Bytes() }); err != nil {
		return fmt.Errorf("%w; keep %s, and run the same command again to finish", err, strings.Join(f.RecoverySplit.Paths(f.RecoveryFile), ", "))
	}
	if joined != nil {
		return nil
	}
	return h.SaveRoster(r)
}
