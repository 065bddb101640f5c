package lock

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/vclock"
	"github.com/quorate/quorate/protocols/wire"
)

// Checkpoint returns what, with the journal from here on, restores the table.
// Waiters are left out: their clients ask again when they reconnect.
func (t *Table) Checkpoint() *wire.Checkpoint {
	c := &wire.Checkpoint{Clock: t.clock, WriteNumber: t.writeNumber, ReadNumber: t.readNumber}
	for _, e := range t.matching(func(e *entry) bool { return e.grant != nil }) {
		reply := e.Reply()
		reply.Kind = &wire.Reply_Grant{Grant: e.grant}
		c.Grants = append(c.Grants, reply)
	}
	return c
}

// Past rebuilds a node's grants from a checkpoint and the batches after it.
type Past struct {
	grants                         map[ID]*wire.Reply
	clock, writeNumber, readNumber uint64
}

// NewPast starts from a checkpoint, which is nil at a node's first start.
func NewPast(c *wire.Checkpoint) *Past {
	p := &Past{grants: map[ID]*wire.Reply{}, clock: c.GetClock(), writeNumber: c.GetWriteNumber(), readNumber: c.GetReadNumber()}
	for _, reply := range c.GetGrants() {
		p.note(reply)
	}
	return p
}

// Read takes in the next batch of the node's own journal.
func (p *Past) Read(batch *wire.Batch) error {
	var head wire.Head
	if err := head.UnmarshalVT(batch.GetHead().GetBody()); err != nil {
		return err
	}
	p.clock = max(p.clock, head.Clock)
	for _, encoded := range batch.Records {
		var record wire.Record
		if err := record.UnmarshalVT(encoded); err != nil {
			return err
		}
		if ended := record.GetEnded(); ended != nil {
			delete(p.grants, idOf(ended.Session, ended.Id))
		}
		p.note(record.GetReply())
	}
	return nil
}

func (p *Past) note(reply *wire.Reply) {
	if g := reply.GetGrant(); g != nil {
		p.grants[idOf(reply.Session, reply.Id)] = reply
		p.writeNumber, p.readNumber = max(p.writeNumber, g.WriteNumber), max(p.readNumber, g.ReadNumber)
	}
}

func idOf(session []byte, request uint64) ID {
	id := ID{Request: request}
	copy(id.Session[:], session)
	return id
}

// Restart says how a node's last run ended.
type Restart struct {
	// SameClock says that the monotonic clock has run on since then.
	SameClock bool
	// Lost is the node's ceiling if the journal may have lost its tail.
	Lost *wire.Ceiling
	// Quiet is what remains of an earlier quiet period.
	Quiet time.Duration
}

// Restore fills a new table from the past, and returns how long it stays quiet.
// A node that may have lost records grants nothing until every lease that it
// could have given has run out, and counts on from its ceiling.
func (t *Table) Restore(now vclock.Instant, p *Past, how Restart) (quiet time.Duration) {
	t.now = now
	t.clock, t.writeNumber, t.readNumber = max(p.clock, how.Lost.GetClock()), p.writeNumber, p.readNumber
	t.raiseFloors()
	if quiet = max(how.Quiet, milliseconds(how.Lost.GetLeaseMs())); quiet > 0 {
		t.quiet = now.Mono + quiet
	}
	for _, reply := range slices.SortedFunc(maps.Values(p.grants), func(a, b *wire.Reply) int {
		return cmp.Compare(a.GetGrant().Serial, b.GetGrant().Serial)
	}) {
		g := reply.GetGrant()
		if how.Lost != nil && !g.Durable {
			// It may have ended in the lost tail. Renewing it could hand its name to a
			// second holder, so it is only waited out. A durable grant ends synced.
			continue
		}
		id := ID{journal.Session(reply.Session), reply.Id}
		e := t.create(Party{ID: id, Op: reply.Op, Name: reply.Name, Action: reply.Action, User: reply.User}, g.Stamp)
		e.expires = now.Mono + milliseconds(g.LeaseMs)
		if g.Durable {
			e.expires = never
		} else if how.SameClock {
			e.expires = min(e.expires, time.Duration(g.ExpiresMs)*time.Millisecond)
		}
		g.ExpiresMs = e.expires.Milliseconds() + 1
		// What the grant was used for is forgotten, so it is trusted least.
		e.grant, e.top, e.skipped, e.endorsed = g, g.Fence, true, nil
		e.queue.insert(e)
		t.due = min(t.due, e.expires)
	}
	return quiet
}
