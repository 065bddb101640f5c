package audit

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// The user chooses the id of an operation, and must not hide a later one behind an
// earlier one's line. These bound what one node can have done within a line.
const (
	oneOperation = time.Minute
	maxSightings = 8
)

type key struct {
	session        journal.Session
	id             uint64
	op, name, user string
}

type nodeAt struct {
	node  quorum.Node
	first *operation
}

// stage is how far an operation got at one node.
type stage uint8

const (
	waited stage = iota
	refused
	denied
	admitted // it had the lock or the head, and did nothing with it
	done
)

// sighting is the furthest that one node saw an operation get with one version.
type sighting struct {
	node           quorum.Node
	stage          stage
	version, fence uint64
	wall           int64
}

type operation struct {
	op, name, user string
	detail         string        // the group of a shared lock, or the key of a marker
	right          roster.Rights // that was missing
	sightings      []sighting
	next           *operation // under the same key
}

func sight(r *wire.Reply) (op string, s sighting) {
	if r.Action > wire.Action_ACTION_UNSPECIFIED && r.Action <= wire.Action_UNLOCK {
		op = Ops[r.Action-1]
	}
	switch kind := r.Kind.(type) {
	case *wire.Reply_Refusal:
		s.stage = refused
		if kind.Refusal.GetCause() == wire.Refusal_DENIED {
			s.stage = denied
		}
		op = cmp.Or(op, "lock")
	case *wire.Reply_Grant:
		if g := kind.Grant; g.GetFence() != 0 || g.GetGroup() != "" {
			s.stage, s.fence = admitted, g.Fence
		}
	case *wire.Reply_Stored:
		s.stage, s.version, s.fence = done, kind.Stored.GetVersion(), kind.Stored.GetFence()
	case *wire.Reply_Peeked, *wire.Reply_Served, *wire.Reply_Over:
		if s.stage = admitted; r.Action == wire.Action_SETTLE {
			op = "" // housekeeping for another operation
		} else if r.GetOver() != nil {
			s.stage = done
		}
	}
	switch {
	case r.Share != nil:
		return "read", sighting{stage: done, version: r.Share.Version}
	case s.stage == admitted && (op == "lock" || op == "list" || op == "history" || op == "locks"):
		s.stage = done
	}
	return op, s
}

func (s *Search) note(node quorum.Node, wall int64, r *wire.Reply) {
	op, seen := sight(r)
	name, once := names.SplitMarker(r.Name)
	if once != "" && op == "write" {
		op = "once"
	} else if once != "" && op == "history" {
		op = "" // the look at a marker is part of the lock
	}
	if op == "" || len(r.Session) != len(journal.Session{}) || !s.wants(op, name, r.User) {
		return
	}
	seen.node, seen.wall = node, wall
	k := key{journal.Session(r.Session), cmp.Or(r.Op, r.Id), op, r.Name, r.User}
	if op == "list" {
		k.name = "" // one listing may look at many names
	}
	// The reply's strings point into its batch, which must not be kept.
	start := func() *operation {
		s.all = append(s.all, &operation{op: op, name: strings.Clone(name), user: strings.Clone(r.User)})
		return s.all[len(s.all)-1]
	}
	o := s.open[k]
	if o == nil {
		k.name, k.user = strings.Clone(k.name), strings.Clone(k.user)
		o = start()
		s.open[k] = o
	}
	at := nodeAt{node, o}
	if o = cmp.Or(s.later[at], o); !r.GetGrant().GetRenewal() && o.isOver(seen) {
		if o.next == nil {
			o.next = start()
		}
		o, s.later[at] = o.next, o.next
	}
	o.right = cmp.Or(o.right, roster.Rights(r.GetRefusal().GetRight()))
	if group := r.GetGrant().GetGroup(); group != "" && op == "lock" {
		o.detail = "group " + group
	} else if once != "" {
		o.detail = "key " + once
	}
	if !slices.ContainsFunc(o.sightings, func(had sighting) bool {
		return had.node == node && had.stage >= seen.stage && (seen.stage < done || had.version == seen.version && had.fence == seen.fence)
	}) {
		o.sightings = append(o.sightings, seen)
	}
}

// isOver reports whether a sighting must belong to a later operation. It compares
// only with the same node, whose clock may differ from the others'.
func (o *operation) isOver(seen sighting) bool {
	if seen.stage == waited || seen.stage == admitted {
		return false
	}
	count := 0
	for _, had := range o.sightings {
		if had.node != seen.node || had.stage != seen.stage {
			continue
		}
		count++
		if seen.wall-had.wall > oneOperation.Microseconds() || count == maxSightings || o.op != "read" && had.version != seen.version {
			return true
		}
	}
	return false
}

func (o *operation) nodes(match func(sighting) bool) (nodes quorum.Set) {
	for _, s := range o.sightings {
		if match(s) {
			nodes |= quorum.Only(s.node)
		}
	}
	return nodes
}

// furthest describes the sightings at one stage. Nodes may disagree, so it takes
// what most of them say, and returns those nodes too.
func (o *operation) furthest(top stage) (l *wire.Line, most quorum.Set) {
	l = &wire.Line{Op: o.op, Name: o.name, User: o.user, Outcome: Incomplete}
	var times []int64
	for _, s := range o.sightings {
		if s.stage != top {
			continue
		}
		times, l.Nodes = append(times, s.wall), l.Nodes|uint64(quorum.Only(s.node))
		if s.version != 0 && !slices.Contains(l.OtherVersions, s.version) {
			l.OtherVersions = append(l.OtherVersions, s.version)
		}
		// A share for a capsule that the user brought has no version, and counts for any.
		alike := o.nodes(func(t sighting) bool {
			return t.stage == top && t.fence == s.fence && (t.version == s.version || t.version == 0)
		})
		if alike.Len() > most.Len() {
			most, l.Version, l.Fence = alike, s.version, s.fence
		}
	}
	l.OtherVersions = slices.DeleteFunc(l.OtherVersions, func(v uint64) bool { return v == l.Version })
	slices.Sort(l.OtherVersions)
	slices.Sort(times)
	l.Time = times[len(times)/2]
	return l, most
}

func (o *operation) line(r *roster.Roster) *wire.Line {
	quorums := r.Quorums()
	at := func(st stage) quorum.Set { return o.nodes(func(s sighting) bool { return s.stage == st }) }
	top := slices.MaxFunc(o.sightings, func(a, b sighting) int { return cmp.Compare(a.stage, b.stage) }).stage
	l, most := o.furthest(top)
	switch {
	case top == done && quorums.IsQuorum(most):
		l.Outcome, l.Detail = OK, o.detail
	case top == denied || quorums.Blocks(at(denied)):
		l.Outcome, l.Detail, l.Nodes = Denied, "lacks the "+o.right.String()+" right", uint64(at(denied)|at(done))
		// A node that had not heard of a revocation. Even its one share must show.
		if top == done {
			l.Detail += "; carried out all the same by " + strings.Join(r.NodeNames(at(done)), ",")
		}
	case top == refused:
		l.Outcome = Refused
	case top == admitted && quorums.IsQuorum(at(admitted)) && o.op == "read":
		l.Outcome = NotFound
	case top == admitted && quorums.IsQuorum(at(admitted)):
		l.Outcome = Unchanged
	}
	return l
}
