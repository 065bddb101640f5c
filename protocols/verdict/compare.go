package verdict

import (
	"bytes"
	"cmp"

	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/wire"
)

// A replay is its table's host, and so hears what the node should have decided.
var _ lock.Host = (*replay)(nil)

func (p *replay) Admit(party *lock.Party) bool {
	note := p.next().GetNote()
	if id, _ := lock.ParseID(note.GetRequest()); note.GetKind() != wire.Note_DROPPED || id != party.ID {
		return true
	}
	p.decisions = p.decisions[1:]
	return false
}

func (p *replay) Grant(party *lock.Party, g *wire.Grant, _ bool) {
	// The head and the share come from the node's disk, and are checked elsewhere.
	given, reply := p.next().GetReply(), party.Reply()
	g.Head, reply.Share, reply.Kind = given.GetGrant().GetHead(), given.GetShare(), &wire.Reply_Grant{Grant: g}
	p.expect(&wire.Record{Kind: &wire.Record_Reply{Reply: reply}})
	g.Head = nil
}

func (p *replay) Wait(party *lock.Party, w *wire.Wait) {
	reply := party.Reply()
	reply.Kind = &wire.Reply_Wait{Wait: w}
	p.expect(&wire.Record{Kind: &wire.Record_Reply{Reply: reply}})
}

func (p *replay) Cancel(party *lock.Party, c *wire.Cancel) {
	reply := party.Reply()
	reply.Kind = &wire.Reply_Cancel{Cancel: c}
	p.expect(&wire.Record{Kind: &wire.Record_Reply{Reply: reply}})
}

func (p *replay) Ended(party *lock.Party, _ *wire.Grant) {
	p.expect(&wire.Record{Kind: &wire.Record_Ended{Ended: &wire.Ended{Session: party.Session[:], Id: party.Request}}})
}

func (p *replay) expect(due *wire.Record) {
	if next := p.next(); bytes.Equal(wire.Encode(due), next.raw) {
		p.decisions = p.decisions[1:]
	} else {
		p.differ(due, next)
	}
}

func (p *replay) convict(at entry, kind Kind, format string, args ...any) {
	if p.lie == nil {
		p.lie = new(found(cmp.Or(at.head, p.input.head), kind, format, args...))
	}
}

// differ names the lie in deciding as made, when the rules decide as due. Either may
// be missing.
func (p *replay) differ(due *wire.Record, made entry) {
	right, said := due.GetReply(), made.GetReply()
	owed, given := right.GetGrant(), said.GetGrant()
	sameParty := right != nil && said != nil && idOf(right) == idOf(said)
	switch {
	case p.lie != nil:
	case owed != nil && given != nil && sameParty && (owed.WriteNumber != given.WriteNumber || owed.ReadNumber != given.ReadNumber):
		p.convict(made, WrongNumber, "gave a wrong lock number: its grant of %q to %s has write number %d and read number %d, where %d and %d were next",
			said.Name, said.User, given.WriteNumber, given.ReadNumber, owed.WriteNumber, owed.ReadNumber)
	case given != nil && (owed == nil || !sameParty) && p.table.Conflicts(said.Name, idOf(said), given.Group):
		p.convict(made, DoubleGrant, "gave one lock to two holders: it granted %q to %s while its grant to another was neither released, yielded nor expired", said.Name, said.User)
	case given != nil && (owed != nil && !sameParty && right.Name == said.Name || sameParty && right.GetWait().GetRival() != nil):
		first := right.User
		if owed == nil {
			first = right.GetWait().Rival.User
		}
		p.convict(made, Reorder, "reordered its queue: it granted %q to %s past a conflicting request of %s that was ranked ahead", said.Name, said.User, first)
	case owed != nil && said.GetWait() != nil && sameParty:
		p.convict(made, FalseBusy, "falsely claimed that a lock was busy: it made %s wait for %q, although no live, signed request was in the way", said.User, said.Name)
	default:
		p.convict(made, FalseRecord, "signed %s where the rules, given its own journal, lead to %s", describe(made.Record), describe(due))
	}
}

func describe(r *wire.Record) string {
	switch reply := r.GetReply(); {
	case r == nil:
		return "nothing"
	case reply.GetGrant() != nil:
		return "a grant to " + reply.User
	case reply.GetWait() != nil:
		return "a wait for " + reply.User
	case reply.GetCancel() != nil:
		return "a Cancel to " + reply.User
	case r.GetEnded() != nil:
		return "the end of a grant"
	}
	return "another record"
}
