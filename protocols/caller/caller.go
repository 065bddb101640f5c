// Package caller is the client's part in locks, reads and writes. Each operation
// is a plain sequential procedure that meets the world only through a [Port], so
// the real client and a simulation run the same code.
package caller

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/vclock"
	"github.com/quorate/quorate/protocols/verdict"
	"github.com/quorate/quorate/protocols/wire"
)

// Event is what wakes an operation. The zero value only says to look again.
type Event struct {
	journal.Statement // a reply, if Reply is not nil
	Extra             *wire.Extra
	// Reconnected are nodes that may have missed what was sent to them.
	Reconnected quorum.Set

	// regrouped says that the members or their key shares have changed, so that the
	// answers so far no longer count.
	regrouped bool
}

// Port is one operation's connection to the swarm.
type Port interface {
	Now() vclock.Instant
	Roster() *roster.Roster
	// NewID returns an id that is new in the session. Replies that carry it come
	// to this port.
	NewID() uint64
	// Send queues messages, which reach each node in order or not at all.
	Send(...journal.Outgoing)
	// Next waits for an event, until the monotonic clock reaches the deadline at
	// the latest. An error ends the operation; it has a Timeout method that
	// returns true if the operation's time is up.
	Next(deadline time.Duration) (Event, error)
	// Room waits until a body of that size may be asked for, and is not called under a lock.
	Room(bytes int) (leave func(), err error)
	// Waiting says that a lock is busy. User is empty if nobody was named.
	Waiting(name, user string)
	// Warn says that a node misbehaved, and was bypassed. Proof is nil if there is none.
	Warn(n quorum.Node, what string, proof *wire.Verdict)
}

// Caller is what the operations of one session share. It is safe for concurrent use.
type Caller struct {
	Key     receipt.Key
	Session journal.Session
	Checker *journal.Checker
	Outlook *Outlook
	// Patience is how long nodes may be silent before they count as missing.
	Patience time.Duration

	past past // set by Recalling
}

// call is one operation, and one line of the audit log, on one name.
type call struct {
	*Caller
	port    Port
	term    roster.Term
	quorums quorum.System // the term's
	sharing roster.Sharing
	name    string
	op      uint64
	hold    *Hold         // the lock that is being taken or kept meanwhile, if any
	purges  []*wire.Purge // what each node says is purged; nil until one does
}

func (c *Caller) call(port Port, name string) *call {
	one := &call{Caller: c, port: port, name: name}
	one.look()
	return one
}

// look takes up the port's roster, and reports whether that changes whose answers count.
func (c *call) look() bool {
	r := c.port.Roster()
	changed := r.Term() != c.term || r.Sharing().Epoch != c.sharing.Epoch
	c.term, c.quorums, c.sharing = r.Term(), r.Quorums(), r.Sharing()
	return changed
}

// aQuorum returns how many nodes to ask first, for the answers of a quorum.
func (c *call) aQuorum() int {
	if c.quorums.Joint() {
		return quorum.MaxNodes
	}
	return c.quorums.Old.Q()
}

func (c *call) now() time.Duration { return c.port.Now().Mono }

// newID returns the id for a message. The first is also that of the operation.
func (c *call) newID() (id, op uint64) {
	id = c.port.NewID()
	if c.op == 0 {
		c.op = id
		return id, 0
	}
	return id, c.op
}

func (c *call) message(action wire.Action) *wire.Message {
	id, op := c.newID()
	return &wire.Message{Id: id, Op: op, Name: c.name, Action: action}
}

// next waits for an event, and meanwhile keeps the call's lock going.
//
// A node sends its roster ahead of its replies. So a quorum whose honest member knows of
// a change of members is never mistaken for enough.
func (c *call) next(deadline time.Duration) (Event, error) {
	if c.hold != nil {
		deadline = min(deadline, c.hold.attempt.Due())
	}
	e, err := c.port.Next(deadline)
	if err != nil {
		return e, err
	}
	switch {
	case c.look():
		e = Event{Reconnected: c.quorums.All(), regrouped: true}
	case e.Reply == nil:
	case !c.quorums.All().Has(e.Node):
		e = Event{}
	case e.Head.Epoch < uint64(c.term.NewSince), e.Reply.Share != nil && e.Reply.Share.Sharing < uint64(c.sharing.Epoch):
		e = Event{Reconnected: quorum.Only(e.Node)} // it is sent the roster, and asked again
	}
	if c.notePurge(e); c.hold != nil {
		c.hold.hear(e)
	}
	return e, nil
}

// accuse routes around a node from now on, and says why, once unless there is proof.
func (c *call) accuse(n quorum.Node, what string, proof *wire.Verdict) {
	if c.Outlook.distrust(n) || proof != nil {
		c.port.Warn(n, what, proof)
	}
}

// examine checks what any grant must satisfy: its numbers rise, and its head comes
// with the record that it names.
func (c *call) examine(e Event) {
	g := e.Reply.GetGrant()
	if g == nil || g.Renewal {
		return
	}
	if last := c.Outlook.swapGrant(e.Statement); last.Reply != nil {
		if proof := verdict.Contradiction(last, e.Statement); proof != nil {
			c.accuse(e.Node, "gave lock numbers that do not rise", proof)
		}
	}
	if g.Head.GetVersion() == 0 {
		return
	}
	if hash := history.HashOf(e.Extra.GetEvidence().GetRecord()); !bytes.Equal(hash[:], g.Head.Hash) {
		c.accuse(e.Node, "gave a head of "+quote(c.name)+" without its record", nil)
	}
}

func timedOut(err error) bool {
	var t interface{ Timeout() bool }
	return errors.As(err, &t) && t.Timeout()
}

// noQuorum names the nodes that the operation lacks.
func (c *call) noQuorum(missing quorum.Set, cause error) error {
	if cause != nil && !timedOut(cause) {
		return cause
	}
	return c.Outlook.NoQuorum(c.port.Roster(), missing, cause)
}

// refusals are the nodes' latest refusals of one message.
type refusals struct {
	nodes quorum.Set
	by    map[quorum.Node]journal.Statement
}

// note takes a reply, and reports whether it was a refusal.
func (r *refusals) note(s journal.Statement) bool {
	if s.Reply.GetRefusal() == nil {
		r.nodes &^= quorum.Only(s.Node)
		return false
	}
	if r.by == nil {
		r.by = map[quorum.Node]journal.Statement{}
	}
	r.nodes |= quorum.Only(s.Node)
	r.by[s.Node] = s
	return true
}

func (r *refusals) with(cause wire.Refusal_Cause) (nodes quorum.Set) {
	for n := range r.nodes.Nodes() {
		if r.by[n].Reply.GetRefusal().Cause == cause {
			nodes |= quorum.Only(n)
		}
	}
	return nodes
}

// outdated forgets, and returns, the nodes that refused under an older roster.
func (r *refusals) outdated(epoch roster.Epoch) (nodes quorum.Set) {
	for n := range r.nodes.Nodes() {
		if r.by[n].Head.Epoch < uint64(epoch) {
			nodes |= quorum.Only(n)
		}
	}
	r.nodes &^= nodes
	return nodes
}

// refused returns the error, once the refusals leave no quorum.
func (c *call) refused(r *refusals) error {
	if !c.quorums.Blocks(r.nodes) {
		return nil
	}
	current := c.port.Roster()
	var reasons []string
	denials := map[uint32]quorum.Set{}
	for n := range r.nodes.Nodes() {
		refusal := r.by[n].Reply.GetRefusal()
		if refusal.Cause == wire.Refusal_DENIED {
			if denials[refusal.Right] |= quorum.Only(n); c.quorums.HasHonest(denials[refusal.Right]) {
				return current.User(c.Key.Public()).Denial(roster.Rights(refusal.Right), cmp.Or(c.name, names.Everything))
			}
		}
		reasons = append(reasons, fmt.Sprintf("%s: %.200q", current.Members()[n].Name, refusal.Detail))
	}
	if c.quorums.HasHonest(r.with(wire.Refusal_QUOTA)) {
		quota, _ := current.Quota(c.Key.Public())
		user := current.NameOf(c.Key.Public())
		return fault.New(fault.ErrInvalid, "the nodes refused %q, as %s has just reached the quota of %s, which an admin can raise with `quorate quota set %s SIZE`",
			c.name, user, roster.DescribeQuota(quota), user)
	}
	if r.with(wire.Refusal_FORCED) != 0 {
		return fault.New(fault.ErrLockLost, "the lock on %q was ended with `quorate unlock --force`; see `quorate audit log --op unlock`", c.name)
	}
	return fault.New(fault.ErrInvalid, "the nodes refused the request for %q (%s)", c.name, strings.Join(reasons, "; "))
}
