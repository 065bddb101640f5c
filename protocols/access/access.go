// Package access is a node's part in locks, reads and writes. A [Core] takes
// users' messages and the time, and decides what to journal, store and answer.
package access

import (
	"io"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/listing"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/vclock"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// Page is the most names or records in one reply.
	Page = listing.PageSize

	// inlineBody is the largest body that every node sends with its share. The
	// client fetches a larger one from a single node.
	inlineBody   = 32 << 10
	cachedShares = 16384
)

// Disk is the objects of one node. What the core sets it gets back at once; only
// Objects may leave out whatever belongs to a batch that is not yet written.
// A disk that fails returns nothing, and its owner must then drop the batch.
type Disk interface {
	Object(name string) *wire.Object
	SetObject(name string, o *wire.Object)
	// Objects visits, in byte order, the names past after that start with prefix.
	Objects(prefix, after string, visit func(name string, o *wire.Object) bool)

	Copy(name string, version *wire.Mark) *wire.Copy
	// AddCopy is only for a version of which there is none.
	AddCopy(name string, version *wire.Mark, record *wire.Signed, capsule, body []byte) *wire.Copy
	// Copies visits the copies from version first on, lowest first.
	Copies(name string, first uint64, visit func(version uint64, c *wire.Copy) bool)
	Capsule(*wire.Copy) []byte
	Body(*wire.Copy) []byte
	// Erase returns the copy that is left of a purged version, which is only its record. The
	// bytes of stored, unless that is nil, are gone before the batch's answers leave.
	Erase(record history.Record, stored *wire.Copy) *wire.Copy
	// Erased reports whether Erase has had a record with that digest of a capsule.
	Erased(name string, capsule []byte) bool

	// Over reports whether a request on a name was ended for good.
	Over(name string, id lock.ID) bool
	SetOver(name string, id lock.ID)
}

// Config is what a core is made of.
type Config struct {
	Self    quorum.Node
	Roster  *roster.Roster
	Checker *journal.Checker
	Share   *threshold.KeyShare
	Disk    Disk
	Rand    io.Reader // for the proofs of shares
	// Stored, if set, returns the bytes that count against a user's quota.
	Stored func(receipt.PublicKey) uint64
	// Expects, if set, reports whether the node will have the content of a large version that it
	// has kept, by the time that the change of members ends.
	Expects func(history.Record) bool
	// Tamper, if set, may rewrite each reply before it is journaled. It is how a
	// test makes a node lie.
	Tamper func(*wire.Reply, *wire.Extra)
}

// Core is the state of one incarnation of a node. It is not safe for concurrent use.
type Core struct {
	Config
	table   *lock.Table
	shares  *lru.Cache[string, []byte] // by the capsule's digest; never on disk
	now     vclock.Instant
	cause   *wire.Record // the input, until it is journaled
	message int          // the place in its envelope of the one being handled
	brief   brief        // what that one lets its grant leave out
	anchors lock.Anchors
	out     Output
	life    *wire.Life
	ceiling *wire.Ceiling
}

// brief is about the grant to one request. The zero value leaves nothing out.
type brief struct {
	id   lock.ID // whose grant has no certificate
	body bool
}

// input starts on an input, which is journaled before the first decision that
// follows from it.
func (c *Core) input(now vclock.Instant, cause *wire.Record) {
	cause.Mono, cause.Wall = now.Mono.Microseconds(), now.Wall
	now.Mono = now.Mono.Truncate(time.Microsecond) // as an auditor will read it
	if c.now, c.cause = now, cause; now.Mono >= c.table.Due() {
		c.journalCause()
	}
	c.table.Advance(now)
}

// Client is the sender of an envelope.
type Client struct {
	Session journal.Session
	Key     receipt.PublicKey
}

// Receive acts on the messages of an envelope that [journal.Receiver] accepted.
func (c *Core) Receive(now vclock.Instant, from Client, envelope *wire.Envelope, messages []journal.Incoming) {
	c.input(now, &wire.Record{Kind: &wire.Record_Envelope{Envelope: envelope}})
	c.journalCause()
	user := c.Roster.NameOf(from.Key)
	for i, in := range messages {
		m := in.Message
		c.message = i
		p := lock.PartyOf(from.Session, m, user)
		p.Key = from.Key
		if err := c.handle(p, m, in.Extra); err != nil {
			if m.GetRequest() != nil {
				c.note(wire.Note_REFUSED)
			}
			c.refuse(p, err)
		}
	}
}

// Record journals what the node has decided about events. It has no bearing on the
// locks, so an auditor reads it as time passing.
func (c *Core) Record(now vclock.Instant, replies []*wire.Reply) {
	c.Tick(now)
	for _, reply := range replies {
		c.journal(&wire.Record{Kind: &wire.Record_Reply{Reply: reply}})
	}
}

// Due returns when [Core.Tick] may next have something to do.
func (c *Core) Due() time.Duration { return c.table.Due() }

// Tick lets time pass.
func (c *Core) Tick(now vclock.Instant) {
	c.input(now, &wire.Record{Kind: &wire.Record_Tick{Tick: &wire.Tick{}}})
}

// Leave says that a session's connection has ended.
func (c *Core) Leave(now vclock.Instant, session journal.Session) {
	c.input(now, &wire.Record{Kind: &wire.Record_Left{Left: session[:]}})
	if c.table.Leave(session) {
		c.journalCause()
	}
}

// Observe moves the counter to a value that an honest node has reached.
func (c *Core) Observe(now vclock.Instant, clock uint64) {
	if clock > c.table.Clock() {
		c.input(now, &wire.Record{Kind: &wire.Record_Clock{Clock: clock}})
		c.journalCause()
		c.table.Observe(clock)
	}
}

// SetRoster moves to a later roster, which must already be durable.
func (c *Core) SetRoster(now vclock.Instant, r *roster.Roster) {
	c.input(now, &wire.Record{Kind: &wire.Record_Epoch{Epoch: uint64(r.Epoch())}})
	c.journalCause()
	c.Roster = r
	c.Checker.SetRoster(r)
	c.table.Review()
}

// Checkpoint returns the lock state that follows from all records so far.
func (c *Core) Checkpoint() *wire.Checkpoint { return c.table.Checkpoint() }
