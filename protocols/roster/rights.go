package roster

import (
	"math"
	"slices"
	"strings"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/names"
)

// Rights is a set of rights. The bits are part of the roster's format.
type Rights uint32

// The rights that a ticket can give.
const (
	Read Rights = 1 << iota
	Write
	Lock
	Run
	Publish
	Subscribe
	Audit

	// AllRights is the set of them all.
	AllRights = Audit<<1 - 1
)

var rightNames = [...]string{"read", "write", "lock", "run", "publish", "subscribe", "audit"}

// ParseRights turns the names of rights into a set.
func ParseRights(words []string) (Rights, error) {
	var rights Rights
	for _, word := range words {
		i := slices.Index(rightNames[:], strings.ToLower(strings.TrimSpace(word)))
		if i < 0 {
			return 0, fault.New(fault.ErrInvalid, "%q is not a right: choose from %s", word, AllRights)
		}
		rights |= 1 << i
	}
	return rights, nil
}

// Names lists the rights in the set.
func (r Rights) Names() []string {
	var words []string
	for i, word := range rightNames {
		if r&(1<<i) != 0 {
			words = append(words, word)
		}
	}
	return words
}

func (r Rights) String() string { return strings.Join(r.Names(), ",") }

// Forever is the end of a ticket that does not expire.
const Forever = math.MaxInt64

// periods holds, for each right on one scope, the wall time at which it ends.
type periods [len(rightNames)]int64

// Ticket is a user's rights on a scope, until a wall time in Unix microseconds.
type Ticket struct {
	Rights Rights
	Scope  string
	Until  int64
}

// May reports whether, at that wall time, the user has one of the rights on all
// that name stands for. A nil user may do nothing.
func (u *User) May(anyOf Rights, name string, wall int64) bool {
	if u == nil {
		return false
	}
	anyOf, name = needed(anyOf, name)
	for scope := range names.Enclosing(name) {
		for i, until := range u.tickets[scope] {
			if anyOf&(1<<i) != 0 && until > max(wall, 0) {
				return true
			}
		}
	}
	return false
}

// needed maps a right on a marker to the one that governs it: whoever may take a
// lock may record what ran under it.
func needed(right Rights, name string) (Rights, string) {
	if name, key := names.SplitMarker(name); key != "" && right&(Read|Write|Lock) != 0 {
		return Lock, name
	}
	return right, name
}

// MayWithin reports whether the user has one of the rights on any part of a scope.
func (u *User) MayWithin(anyOf Rights, scope string, wall int64) bool {
	return u.May(anyOf, scope, wall) || slices.ContainsFunc(u.Tickets(wall), func(t Ticket) bool {
		return t.Rights&anyOf != 0 && names.Covers(scope, t.Scope)
	})
}

// Tickets lists the tickets that are good at that wall time, by scope.
func (u *User) Tickets(wall int64) []Ticket {
	if u == nil {
		return nil
	}
	var tickets []Ticket
	for scope, ends := range u.tickets {
		first := len(tickets)
		for i, until := range ends {
			if until <= max(wall, 0) {
				continue
			}
			same := slices.IndexFunc(tickets[first:], func(t Ticket) bool { return t.Until == until })
			if same < 0 {
				tickets = append(tickets, Ticket{1 << i, scope, until})
			} else {
				tickets[first+same].Rights |= 1 << i
			}
		}
	}
	slices.SortStableFunc(tickets, func(a, b Ticket) int { return strings.Compare(a.Scope, b.Scope) })
	return tickets
}

// Denial is the error for a user, perhaps nil, who lacks a right on a name.
func (u *User) Denial(right Rights, name string) error {
	right, name = needed(right, name)
	if u == nil {
		return fault.New(fault.ErrDenied, "denied: this identity is not a user of the swarm, so it lacks the %s right on %q; "+
			"give the output of `quorate id` to an admin, for `quorate user add`", right, name)
	}
	return fault.New(fault.ErrDenied, "denied: %s lacks the %s right on %q; an admin can give it with `quorate grant %s %s SCOPE`",
		u.Name, right, name, u.Name, right)
}
