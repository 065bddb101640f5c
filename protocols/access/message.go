package access

import (
	"errors"
	"slices"

	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// anyUse is enough to see a name's ciphertext and to finish a write on it, which
// everyone who enters its lock may have to do.
const anyUse = roster.Read | roster.Write | roster.Lock

// RightsFor returns the rights of which an action needs one.
func RightsFor(action wire.Action) roster.Rights {
	switch action {
	case wire.Action_LOCK:
		return roster.Lock
	case wire.Action_READ, wire.Action_LIST, wire.Action_HISTORY:
		return roster.Read
	case wire.Action_WRITE, wire.Action_DELETE, wire.Action_UNLOCK, wire.Action_PURGE:
		return roster.Write
	case wire.Action_RUN:
		return roster.Run
	case wire.Action_SETTLE, wire.Action_LOCKS:
		return anyUse
	case wire.Action_SUBSCRIBE:
		return roster.Subscribe
	}
	return 0
}

// denial is the lack of each of these rights.
type denial roster.Rights

func (d denial) Error() string { return "the user lacks the " + roster.Rights(d).String() + " right" }

var errAction = errors.New("the message does not go with its action")

func (c *Core) require(p *lock.Party, anyOf roster.Rights, scope string) error {
	// A change of members cannot end until half-done writes are settled, which falls to an admin.
	settling := anyOf == anyUse && c.Roster.Changing() != 0 && c.Roster.IsAdmin(p.Key)
	if !settling && !c.Roster.User(p.Key).May(anyOf, scope, c.now.Wall) {
		return denial(anyOf & -anyOf) // the first is the one to ask for
	}
	return nil
}

// handle acts on one message. An error is answered as a refusal.
func (c *Core) handle(p *lock.Party, m *wire.Message, extra *wire.Extra) error {
	// Letting go takes no ticket.
	switch kind := m.Kind.(type) {
	case *wire.Message_Yield:
		c.table.Yield(p.ID, kind.Yield.Grant)
		return nil
	case *wire.Message_Release:
		c.table.Release(p.ID, kind.Release.Entered)
		return nil
	}
	if err := c.authorize(p, m); err != nil {
		return err
	}
	switch kind := m.Kind.(type) {
	case *wire.Message_Request:
		if kind.Request.Held && c.Disk.Over(p.Name, p.ID) {
			return lock.ErrForced
		}
		if sender := kind.Request.Brief; sender != nil {
			c.brief = brief{p.ID, *sender != uint32(c.Self)}
			defer func() { c.brief = brief{} }()
		}
		return c.table.Request(*p, kind.Request, &lock.Proof{Checker: c.Checker, Receipts: extra.GetReceipts()})
	case *wire.Message_Endorse:
		return c.endorse(p, kind.Endorse, extra)
	case *wire.Message_Store:
		return c.store(p, kind.Store, extra)
	case *wire.Message_Commit:
		return c.commit(p, extra)
	case *wire.Message_Begin:
		c.answer(served(p), nil)
	case *wire.Message_Peek:
		c.peek(p)
	case *wire.Message_Fetch:
		return c.fetch(p, kind.Fetch, extra)
	case *wire.Message_Walk:
		c.walk(p, kind.Walk)
	case *wire.Message_List:
		if p.Action == wire.Action_LOCKS {
			c.survey(p, kind.List)
		} else {
			c.list(p, kind.List)
		}
	case *wire.Message_End:
		return c.end(p, kind.End, extra)
	case *wire.Message_Purge:
		return c.purge(p, kind.Purge.Before, extra)
	}
	return nil
}

// authorize checks the name, and the ticket for the action that the message claims.
func (c *Core) authorize(p *lock.Party, m *wire.Message) error {
	valid, scope := names.Valid(p.Name), p.Name
	if m.GetList() != nil {
		prefix, err := names.CleanPrefix(p.Name)
		valid, scope = err == nil && prefix == p.Name, names.Folder(p.Name)
	}
	if !valid {
		p.Name = "" // so that the audit log holds only proper names
		return errors.New("the name is not valid, or not in normal form")
	}
	user := c.Roster.User(p.Key)
	switch {
	case !fits(m):
		return errAction
	case p.Action == wire.Action_SETTLE && releases(p, m.GetEnd()) && c.Roster.NameOf(p.Key) != roster.Stranger,
		p.Action == wire.Action_LOCKS && user.MayWithin(anyUse, scope, c.now.Wall),
		(p.Action == wire.Action_LOCKS || p.Action == wire.Action_UNLOCK) && user != nil && user.Admin:
		return nil
	}
	return c.require(p, RightsFor(p.Action), scope)
}

// fits reports whether a message does no more than its action says. The action
// decides both the right that is checked and the word in the audit log.
func fits(m *wire.Message) bool {
	is := func(actions ...wire.Action) bool { return slices.Contains(actions, m.Action) }
	switch kind := m.Kind.(type) {
	case *wire.Message_Request:
		r := kind.Request
		if is(wire.Action_READ) || is(wire.Action_LIST, wire.Action_HISTORY) && !r.Content {
			return slices.Equal(r.Groups, []string{lock.ReadGroup})
		}
		return !r.Content && (is(wire.Action_LOCK) || len(r.Groups) == 0 && is(wire.Action_WRITE, wire.Action_DELETE, wire.Action_SETTLE, wire.Action_PURGE))
	case *wire.Message_Begin:
		return is(wire.Action_RUN)
	case *wire.Message_Store:
		return is(wire.Action_WRITE, wire.Action_DELETE, wire.Action_SETTLE)
	case *wire.Message_Endorse, *wire.Message_Commit:
		return is(wire.Action_SETTLE)
	case *wire.Message_Fetch:
		return is(wire.Action_READ) || is(wire.Action_SETTLE) && !kind.Fetch.Share || is(wire.Action_SUBSCRIBE) && kind.Fetch.Version == 0
	case *wire.Message_Peek, *wire.Message_Walk:
		return is(wire.Action_READ, wire.Action_HISTORY, wire.Action_LIST)
	case *wire.Message_List:
		return is(wire.Action_LIST, wire.Action_LOCKS)
	case *wire.Message_End:
		return is(wire.Action_SETTLE, wire.Action_UNLOCK)
	case *wire.Message_Purge:
		return is(wire.Action_PURGE) && m.Name >= names.PastMarkers
	}
	return false
}

func (c *Core) refuse(p *lock.Party, err error) {
	refusal := &wire.Refusal{Cause: wire.Refusal_INVALID, Detail: err.Error()}
	if missing, ok := errors.AsType[denial](err); ok {
		refusal.Cause, refusal.Right = wire.Refusal_DENIED, uint32(missing)
	} else if errors.Is(err, lock.ErrNoGrant) {
		refusal.Cause = wire.Refusal_NO_GRANT
	} else if _, ok := errors.AsType[overQuota](err); ok {
		refusal.Cause = wire.Refusal_QUOTA
	} else if errors.Is(err, lock.ErrForced) {
		refusal.Cause = wire.Refusal_FORCED
	}
	reply := p.Reply()
	reply.Kind = &wire.Reply_Refusal{Refusal: refusal}
	c.answer(reply, nil)
}
