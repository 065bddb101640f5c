// Package client is the Go API of Quorate: locks, objects, the roster and the
// audit log. A [Client] is safe for concurrent use, and one is enough for a
// process: its operations share connections and signatures.
//
// Errors can be told apart with [errors.Is] and the Err values. One that was
// caused by the end of a context also matches that context's error.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/bulk/remote"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/caller"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// The kinds of failure.
var (
	// ErrInvalid is a bad name or argument, or something over a limit.
	ErrInvalid = fault.ErrInvalid
	// ErrCorrupt is data that failed verification, or that was rolled back.
	ErrCorrupt = fault.ErrCorrupt
	// ErrNotFound is an object, version or user that does not exist.
	ErrNotFound = fault.ErrNotFound
	// ErrNoQuorum says that too few nodes answered. A write may yet take effect.
	ErrNoQuorum = fault.ErrNoQuorum
	// ErrConflict says that [IfVersion] did not hold.
	ErrConflict = fault.ErrConflict
	// ErrLockLost says that a hold ended before it was released.
	ErrLockLost = fault.ErrLockLost
	// ErrBusy says that another holds the lock, after [Try] or at a deadline.
	ErrBusy = fault.ErrBusy
	// ErrDenied says that the user lacks a right.
	ErrDenied = fault.ErrDenied
	// ErrClosed says that the client was closed.
	ErrClosed = errors.New("the client is closed")
)

// DefaultPatience is how long a quorum may be missing before that is an error.
const DefaultPatience = 5 * time.Second

// Options configure a client. The zero value is ready for use.
type Options struct {
	// Home is the folder with the identity and the swarm. If it is empty, the
	// environment decides, as for the quorate command.
	Home string
	// OpenIdentity, if set, opens an identity that has a passphrase. Otherwise that is
	// read from the file which QUORATE_PASSPHRASE_FILE names.
	OpenIdentity func(home.Protected) (receipt.Key, error)
	// Patience replaces [DefaultPatience].
	Patience time.Duration
	// Peers are new addresses of nodes, as `quorate node` prints them. One is needed
	// only if no node is left where the home knows it.
	Peers []string
	// OnWait, if set, is told when an operation starts to wait for a busy lock. The
	// holder is a user's name, or empty while nodes wait out a restart.
	OnWait func(name, holder string)
	// OnWarning, if set, is told of trouble that an operation got around, such as a
	// node that lied.
	OnWarning func(text string)
	// OnProgress, if set, is told how far a change of members, a backup or a restore has come.
	OnProgress func(text string)
}

func (o Options) home() (home.Home, error) {
	h, err := home.Find(o.Home)
	h.Open = o.OpenIdentity
	return h, err
}

func (o Options) patience() time.Duration { return cmp.Or(o.Patience, DefaultPatience) }

func (o Options) warn(format string, args ...any) {
	if o.OnWarning != nil {
		o.OnWarning(fmt.Sprintf(format, args...))
	}
}

func (o Options) progress(format string, args ...any) {
	if o.OnProgress != nil {
		o.OnProgress(fmt.Sprintf(format, args...))
	}
}

// Client is one user's session with a swarm.
type Client struct {
	options Options
	home    home.Home
	dialer  *swarm.Dialer
	sender  *journal.Sender
	caller  *caller.Caller
	memory  *memory
	bulks   func() *remote.Nodes
	links   [quorum.MaxNodes]atomic.Pointer[link] // replaced under extending
	outbox  outbox
	router  router
	// Operations enter the first room. A read that learns of a long body enters the second too.
	operations, bodies room
	streaming          *semaphore.Weighted // counts publishers and subscriptions
	pings              atomic.Uint64
	moved              atomic.Int64 // when it last heard of a node's new address, on the monotonic clock

	accused  atomic.Uint64 // the nodes on which a verdict was handed in
	accusing sync.WaitGroup

	roster    atomic.Pointer[roster.Roster]
	extending sync.Mutex // held while roster is replaced

	closing  context.Context // ends operations
	stop     context.CancelFunc
	hungUp   context.Context // ends links
	hangUp   context.CancelFunc
	signer   sync.WaitGroup
	linkers  sync.WaitGroup
	saver    sync.WaitGroup
	shutDown func() error
}

// Open starts a session. It does not wait for the nodes, unless the swarm comes
// from the environment and its roster must be fetched first.
func Open(ctx context.Context, options Options) (*Client, error) {
	h, err := options.home()
	if err != nil {
		return nil, err
	}
	key, err := h.Identity()
	if err != nil {
		return nil, err
	}
	return open(ctx, options, h, key)
}

func open(ctx context.Context, options Options, h home.Home, key receipt.Key) (*Client, error) {
	connection := home.NewKey()
	dialer, err := newDialer(options, connection)
	if err != nil {
		return nil, err
	}
	r, err := h.Roster()
	if token := h.Token(); token != "" || err == nil && h.Invite() != "" {
		var whole bool
		if r, whole, err = takeInvite(ctx, options, h, dialer, key, connection.Public(), r, cmp.Or(token, h.Invite())); err == nil && !whole {
			err = errStranger
		}
	}
	if err != nil {
		return nil, errors.Join(err, dialer.Close())
	}
	return start(options, h, dialer, key, connection.Public(), r), nil
}

func start(options Options, h home.Home, dialer *swarm.Dialer, key receipt.Key, connection receipt.PublicKey, r *roster.Roster) *Client {
	c := &Client{
		options: options, home: h, dialer: dialer,
		sender: journal.NewSender(r.Notary(), key, connection),
		caller: &caller.Caller{
			Key: key, Session: journal.SessionOf(key.Public(), connection),
			Checker: journal.NewChecker(r), Outlook: caller.NewOutlook(), Patience: options.patience(),
		},
		memory:     newMemory(options, h, r.Swarm()),
		outbox:     outbox{wake: wake.New()},
		operations: newRoom(), bodies: newRoom(), streaming: semaphore.NewWeighted(maxStreams),
		router: router{ports: map[*port]struct{}{}, routes: map[uint64]*port{}},
	}
	dialer.ActFor(r.Notary(), key)
	dialer.Recall(r.Notary(), h.Locations())
	c.closing, c.stop = context.WithCancel(context.Background())
	c.hungUp, c.hangUp = context.WithCancel(context.Background())
	c.bulks = sync.OnceValue(c.newBulks)
	c.shutDown = sync.OnceValue(c.close)
	c.extending.Lock()
	c.adopt(r)
	c.extending.Unlock()
	c.signer.Go(c.sign)
	c.saver.Go(func() { c.memory.keep(c.closing) })
	return c
}

// Close ends all operations, releases all holds, and waits briefly until the nodes
// have heard of that.
func (c *Client) Close() error { return c.shutDown() }

func (c *Client) close() error {
	c.stop()
	c.router.drain()
	c.outbox.end()
	c.signer.Wait()
	c.flushLinks()
	c.hangUp()
	err := c.dialer.Close()
	c.linkers.Wait()
	c.saver.Wait()
	c.memory.save()
	return err
}

// ID returns the user's public id.
func (c *Client) ID() string { return swarm.PeerID(c.caller.Key.Public()).String() }

// Swarm returns the swarm's id.
func (c *Client) Swarm() string { return fmt.Sprintf("%x", c.roster.Load().Swarm()) }

// Invite returns the token that says where the swarm is. It grants nothing. It has
// the addresses that the client has heard of, which [Client.Refresh] makes current.
func (c *Client) Invite() string {
	r := c.roster.Load()
	return home.Token(r, c.dialer.Moved(r)...)
}

// extend adopts those of the changes that are new, and remembers them in the home.
func (c *Client) extend(changes ...*wire.SignedChange) error {
	c.extending.Lock()
	defer c.extending.Unlock()
	r := c.roster.Load()
	next, err := r.Extend(changes...)
	if err != nil || next == r {
		return err
	}
	c.options.reportRestore(r, next)
	c.adopt(next)
	_ = c.home.SaveRoster(next) // a home that is read-only just fetches them again
	return nil
}

// adopt puts a roster in force, with a link to each of its nodes. It needs extending.
func (c *Client) adopt(r *roster.Roster) {
	var fresh []*link
	for n := range quorum.First(len(r.Members())).Nodes() {
		switch l, serves := c.link(n), r.Quorums().All().Has(n); {
		case l == nil && serves:
			fresh = append(fresh, newLink(c, n))
			c.links[n].Store(fresh[len(fresh)-1])
		case l != nil && !serves:
			c.links[n].Store(nil)
			l.retire()
		}
	}
	c.memory.restored.Store(r.Restored().Time)
	c.caller.Checker.SetRoster(r)
	c.roster.Store(r)
	for _, l := range fresh {
		c.linkers.Go(l.run)
	}
}

// link returns nil for a node that is not in service.
func (c *Client) link(n quorum.Node) *link { return c.links[n].Load() }

func (c *Client) allLinks() (links []*link) {
	for n := range c.links {
		if l := c.links[n].Load(); l != nil {
			links = append(links, l)
		}
	}
	return links
}
