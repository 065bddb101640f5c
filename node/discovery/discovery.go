// Package discovery keeps a node connected to the other members, wherever they move
// and whatever NAT they are behind. It runs the swarm's own DHT, a circuit relay,
// hole punching and, if asked to, mDNS. None of them serves a stranger.
package discovery

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// look is how often the roster is looked at, and whatever is amiss tried again.
const look = 250 * time.Millisecond

// Options are the operator's word on how a node is reached, and finds others.
type Options struct {
	// Announce is where others reach the node, if that is not where it listens.
	Announce []string
	// Relays are the addresses of members through which the node is reached, because
	// nobody can dial it. Once it is a member itself, it uses all the others too.
	Relays []string
	// Peers are addresses of members that have moved.
	Peers []string
	// MDNS has the node announce itself, and look for members, on the local network.
	MDNS bool
}

// Config is what a [Service] needs.
type Config struct {
	Options
	Host *swarm.Host
	Key  receipt.Key
	// Admin is whom the node obeys while it is empty, if anyone.
	Admin receipt.PublicKey
	// Home keeps the locations of the members.
	Home home.Home
	Log  *slog.Logger
}

// Service is one node's part. It starts while the node may still be empty, since a
// node behind NAT can only be founded through another's relay.
type Service struct {
	config  Config
	host    *swarm.Host
	relays  []roster.Member // from the options
	address string
	keeper  atomic.Pointer[keeper.Keeper]
	table   atomic.Pointer[table]
	moves   atomic.Pointer[wire.Locations]
	news    wake.Bell // the node has a new location or connection, so there may be something to publish

	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	closers []io.Closer

	mu       sync.Mutex
	reserved map[receipt.PublicKey]bool // the relays at which the node has a place
}

// Start starts what an empty node needs. [Service.Join] starts the rest.
func Start(config Config) (*Service, error) {
	s := &Service{config: config, host: config.Host, news: wake.New(), reserved: map[receipt.PublicKey]bool{}}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.moves.Store(&wire.Locations{})
	if err := s.start(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Service) start() error {
	if err := s.readOptions(); err != nil {
		return err
	}
	relay, err := s.startRelay()
	if err != nil {
		return fmt.Errorf("start the relay: %w", err)
	}
	s.closers = append(s.closers, relay)
	if len(s.relays) > 0 {
		if err := s.goBehindNAT(); err != nil {
			return err
		}
	}
	s.workers.Go(s.tendAll)
	return nil
}

func (s *Service) readOptions() (err error) {
	o := &s.config.Options
	switch {
	case len(o.Announce) > 0 && len(o.Relays) > 0:
		return fault.New(fault.ErrInvalid, "announce is for a node that others can dial, and relay for one that they cannot: set only one")
	case len(o.Announce) > swarm.MaxAddresses:
		return fault.New(fault.ErrInvalid, "a node announces at most %d addresses", swarm.MaxAddresses)
	}
	for _, address := range slices.Concat(o.Relays, o.Peers) {
		if _, err := s.host.Tell(address); err != nil {
			return err
		}
	}
	for _, address := range o.Relays {
		where, key, _ := swarm.ParseAddress(address) // Tell has checked it
		if swarm.IsRelayed(where) || key == s.config.Key.Public() {
			return fault.New(fault.ErrInvalid, "%s cannot be a relay: name another node, which others can dial", address)
		}
		s.relays = append(s.relays, roster.Member{Name: where, Key: key, Address: where})
	}
	o.Announce = slices.Clone(o.Announce)
	for i, address := range o.Announce {
		if o.Announce[i], err = swarm.CleanAddress(address); err != nil {
			return err
		}
	}
	if len(s.relays) > 0 {
		s.address = swarm.Through(s.relays[0].Key, s.relays[0].Address)
		return nil
	}
	addresses, err := s.directAddresses()
	if err == nil {
		s.address = addresses[0]
	}
	return err
}

func (s *Service) directAddresses() ([]string, error) {
	if len(s.config.Announce) > 0 {
		return s.config.Announce, nil
	}
	return s.host.Reachable()
}

// Address returns the multiaddr, with its /p2p/ part, that an admin needs to add the node.
func (s *Service) Address() string { return s.address + "/p2p/" + s.host.Libp2p.ID().String() }

// Join is called once, when the node has a roster. From then on, moved is called
// after each change of [Service.Moves].
func (s *Service) Join(k *keeper.Keeper, moved func()) error {
	r := k.Roster()
	s.host.Recall(r.Notary(), s.config.Home.Locations())
	// A node that was added behind NAT stays there until it is given an address.
	if n, ok := r.Member(s.config.Key.Public()); ok && swarm.IsRelayed(r.Members()[n].Address) && len(s.config.Announce) == 0 && !s.host.BehindNAT() {
		if err := s.goBehindNAT(); err != nil {
			return err
		}
	}
	s.keeper.Store(k)
	t, err := s.openTable(r)
	if err != nil {
		return fmt.Errorf("start the DHT: %w", err)
	}
	s.closers = append(s.closers, t)
	s.table.Store(t)
	if s.config.MDNS {
		if err := s.startMDNS(); err != nil {
			return fmt.Errorf("start mDNS: %w", err)
		}
	}
	s.noteMoves(r)
	s.workers.Go(func() { s.keepLocations(moved) })
	s.workers.Go(func() { t.publish(s.ctx) })
	return nil
}

// Close stops the service. The host is to be closed after it.
func (s *Service) Close() error {
	s.stop()
	s.workers.Wait()
	// Identify would tell all peers of each protocol that ends, and wait for silent ones.
	errs := []error{s.host.Libp2p.IDService().Close()}
	for _, c := range s.closers {
		errs = append(errs, c.Close())
	}
	return errors.Join(errs...)
}

// roster returns nil while the node is empty.
func (s *Service) roster() *roster.Roster {
	if k := s.keeper.Load(); k != nil {
		return k.Roster()
	}
	return nil
}

// inService returns the nodes that are members now. Retired ones are not.
func (s *Service) inService() (members []roster.Member) {
	if r := s.roster(); r != nil {
		for n := range r.Quorums().All().Nodes() {
			members = append(members, r.Members()[n])
		}
	}
	return members
}

func (s *Service) serves(key receipt.PublicKey) bool {
	r := s.roster()
	if r == nil {
		return false
	}
	_, serving := r.Serving(key)
	return serving
}

func (s *Service) isMember(p peer.ID) bool {
	key, err := swarm.KeyOf(p)
	return err == nil && s.serves(key)
}

// backoff spaces out the repeats of something that keeps failing.
type backoff struct {
	least, most, pause time.Duration
	next               time.Time
}

// due reports whether it is time for another try, and counts that try.
func (b *backoff) due() bool {
	if time.Now().Before(b.next) {
		return false
	}
	b.pause = min(max(2*b.pause, b.least), b.most)
	b.next = time.Now().Add(b.pause)
	return true
}

func (b *backoff) reset() { b.pause, b.next = 0, time.Time{} }
