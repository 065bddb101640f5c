// Package node runs a Quorate node: it wires the roles together.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/access"
	"github.com/quorate/quorate/node/compute"
	"github.com/quorate/quorate/node/discovery"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/node/keyring"
	"github.com/quorate/quorate/node/metrics"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/event"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/wire"
)

// Config says how to run a node.
type Config struct {
	// Home is the folder with the node's identity and data.
	Home string
	// Listen holds TCP and QUIC multiaddrs. Without any, the node listens where it last
	// did or, the first time, on a free loopback port.
	Listen []string
	discovery.Options
	// Admin is the id of the one admin whom an empty node obeys.
	Admin string
	// Join is the invite token of the one swarm that an empty node takes a seat in.
	Join string
	// Metrics, if set, is the HOST:PORT of the HTTP endpoints for monitoring.
	Metrics string
	Log     *slog.Logger
	// Extensions are those that topics may run at the nodes, beside the ones that are built in.
	Extensions []event.Extension
	// Hooks, Deal and List are how a test makes the node lie.
	Hooks access.Hooks
	Deal  func(*wire.Dealing)
	List  func(*wire.EventFrame)
	// Forge is how a test makes it give false results.
	Forge compute.Forge
}

// Node is a running node.
type Node struct {
	config  Config
	dir     string
	key     receipt.Key
	store   *store.Store
	host    *swarm.Host
	keyring *keyring.Keyring

	discovery *discovery.Service
	metrics   *metrics.Server
	service   atomic.Pointer[access.Service] // for the metrics, once all roles run

	ctx   context.Context // ends when the node is to stop; its cause says why
	stop  context.CancelCauseFunc
	close func() error

	mu    sync.Mutex
	roles *roles // nil while the node is empty
	seeking
}

// Start returns once the node listens and, if it belongs to a swarm, serves.
func Start(config Config) (*Node, error) {
	config.Log = cmp.Or(config.Log, slog.Default())
	n := &Node{config: config, dir: filepath.Join(config.Home, "node")}
	n.ctx, n.stop = context.WithCancelCause(context.Background())
	n.keyring = &keyring.Keyring{Dir: n.dir}
	n.close = sync.OnceValue(n.shutDown)
	if err := n.start(); errors.Is(err, store.ErrCorrupt) {
		return nil, errors.Join(fmt.Errorf("%w; if the other nodes are well, move %s away, start this one with --join, and run `quorate reshare`", err, n.dir), n.Close())
	} else if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *Node) path(name string) string { return filepath.Join(n.dir, name) }

func (n *Node) start() (err error) {
	if n.key, err = home.At(n.config.Home).EnsureIdentity(); err != nil {
		return err
	}
	n.store, err = store.Open(n.path("store"), n.config.Log)
	if errors.Is(err, store.ErrInUse) {
		return fmt.Errorf("another node is running in %s: stop it, or give this one a home of its own", n.config.Home)
	} else if err != nil {
		return err
	}
	if err := n.install(); err != nil {
		return fmt.Errorf("carry out the restore: %w", err)
	}
	k, err := keeper.Load(n.store)
	if err != nil {
		return err
	}
	var admin receipt.PublicKey
	var invite home.Invite
	switch {
	case n.config.Admin != "" && n.config.Join != "":
		return fault.New(fault.ErrInvalid, "an empty node obeys one admin or one swarm: give only one of --admin and --join")
	case n.config.Join != "":
		if invite, err = home.ParseToken(n.config.Join); err != nil {
			return err
		}
		if n.joins = invite.Swarm; k != nil && k.Roster().Swarm() != invite.Swarm {
			return fault.New(fault.ErrInvalid, "the node in %s already belongs to another swarm than that of --join: give the new one a home of its own", n.config.Home)
		}
	case n.config.Admin != "":
		if admin, err = swarm.ParseID(n.config.Admin); err != nil {
			return err
		}
	case k == nil:
		return fault.New(fault.ErrInvalid, "this node is empty, and must be told whom to obey: pass --admin with what the admin's `quorate id` prints, or --join with what `quorate invite` prints")
	}
	if err := n.listen(admin); err != nil {
		return err
	}
	if err := n.monitor(); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case k != nil:
		err = n.serve(k)
	case n.config.Join != "":
		n.config.Log.Info("waiting for a seat, as from `quorate member add`", "address", n.Address())
		n.seek(invite)
	default:
		n.config.Log.Info("waiting for `quorate init` or `quorate member add`", "address", n.Address())
	}
	n.host.Serve(swarm.FoundingProtocol, func(s *swarm.Stream, connection receipt.PublicKey) { n.found(s, admin, connection) })
	n.host.Serve(swarm.RestoreProtocol, func(s *swarm.Stream, connection receipt.PublicKey) { n.serveRestore(s, admin, connection) })
	return err
}

// Done is closed when the node stops working. [Node.Close] then says why.
func (n *Node) Done() <-chan struct{} { return n.ctx.Done() }

// Close stops the node, with everything synced.
func (n *Node) Close() error { return n.close() }

func (n *Node) shutDown() error {
	n.stop(nil)
	defer n.seekers.Wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	var errs []error
	if n.metrics != nil {
		errs = append(errs, n.metrics.Close())
	}
	if n.roles != nil {
		errs = append(errs, <-n.roles.served)
	}
	if n.discovery != nil {
		errs = append(errs, n.discovery.Close())
	}
	if n.host != nil {
		errs = append(errs, n.host.Close())
	}
	if n.roles != nil {
		errs = append(errs, n.roles.close())
	}
	if n.store != nil {
		errs = append(errs, n.store.Close())
	}
	if cause := context.Cause(n.ctx); !errors.Is(cause, context.Canceled) {
		return cause
	}
	return errors.Join(errs...)
}

// Run runs a node until ctx ends or the node fails. It calls ready with the node's
// address once that listens.
func Run(ctx context.Context, config Config, ready func(address string)) error {
	n, err := Start(config)
	if err != nil {
		return err
	}
	ready(n.Address())
	for {
		select {
		case <-ctx.Done():
		case <-n.Done():
		}
		config.Listen = nil // the very ports that it had
		if err = n.Close(); !errors.Is(err, ErrRestored) {
			break
		}
		if n, err = Start(config); err != nil {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("the node stopped: %w", err)
	}
	n.config.Log.Info("stopped")
	return nil
}
