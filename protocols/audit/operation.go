package audit

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/vclock"
	"github.com/quorate/quorate/protocols/wire"
)

// The user chooses the id of an operation, and must not hide a later one behind an
// earlier one's line. These bound what one node can have done within a line.
const (
	oneOperation = time.Minute
	maxSightings = 8
)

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
	place          Place
	clock, epoch   uint64
	detail         string // the group of a shared lock, the key of a marker, or which events
}

type operation struct {
	op, name, user string
	right          roster.Rights // that was missing
	sightings      []sighting    // in the order of the log
}

// note adds what a row says, unless its node has said as much before.
func (o *operation) note(r *wire.Row, seen sighting) {
	o.right = cmp.Or(o.right, roster.Rights(r.Right))
	if r.Group != "" {
		seen.detail = "group " + r.Group
	} else if r.Once != "" {
		seen.detail = "key " + r.Once
	} else {
		seen.detail = r.Detail
	}
	if !slices.ContainsFunc(o.sightings, func(had sighting) bool {
		return had.node == seen.node && had.stage >= seen.stage && (seen.stage < done || had.version == seen.version && had.fence == seen.fence)
	}) {
		o.sightings = append(o.sightings, seen)
	}
}

// isOver reports whether a sighting must belong to a later operation. It compares
// only with the same node, whose clock may differ from the others'.
func (o *operation) isOver(seen sighting, renewal bool) bool {
	if seen.stage == waited || seen.stage == admitted {
		return false
	}
	count := 0
	for _, had := range o.sightings {
		if had.node != seen.node || had.stage != seen.stage {
			continue
		}
		count++
		if count == maxSightings || !renewal && (seen.wall-had.wall > oneOperation.Microseconds() || o.op != "read" && had.version != seen.version) {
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
	for _, s := range o.sightings {
		if s.stage != top {
			continue
		}
		l.Nodes |= uint64(quorum.Only(s.node))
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
	return l, most
}

func (o *operation) top() stage {
	return slices.MaxFunc(o.sightings, func(a, b sighting) int { return cmp.Compare(a.stage, b.stage) }).stage
}

// times returns, in order, when the operation may have happened. If 2f+1 nodes saw it
// get furthest, their median is an honest node's time. Otherwise any node's may be, and
// a liar must not be able to move the line out of a period.
func (o *operation) times(quorums quorum.System) []int64 {
	var atTop, all []int64
	for n := range o.nodes(func(sighting) bool { return true }).Nodes() {
		furthest := sighting{node: quorum.MaxNodes}
		for _, s := range o.sightings {
			if s.node == n && (furthest.node != n || s.stage > furthest.stage) {
				furthest = s
			}
		}
		if all = append(all, furthest.wall); furthest.stage == o.top() {
			atTop = append(atTop, furthest.wall)
		}
	}
	if slices.Sort(atTop); len(atTop) > 2*quorums.F() {
		return atTop[len(atTop)/2:][:1]
	}
	slices.Sort(all)
	return all
}

// detail returns what the most of those nodes say of it.
func (o *operation) detail(among quorum.Set) (detail string) {
	most := 0
	for _, s := range o.sightings {
		if count := (among & o.nodes(func(t sighting) bool { return t.stage == done && t.detail == s.detail })).Len(); count > most {
			detail, most = s.detail, count
		}
	}
	return detail
}

// quorums returns the system that the operation ran under. If the members changed
// meanwhile, that is the one by which it got furthest.
func (o *operation) quorums(r *roster.Roster) (quorums quorum.System) {
	top := o.top()
	furthest := o.nodes(func(s sighting) bool { return s.stage == top })
	for _, s := range o.sightings {
		if quorums = r.QuorumsAt(roster.Epoch(s.epoch)); quorums.IsQuorum(furthest) {
			break
		}
	}
	return quorums
}

func (o *operation) line(r *roster.Roster) *wire.Line {
	quorums := o.quorums(r)
	at := func(st stage) quorum.Set { return o.nodes(func(s sighting) bool { return s.stage == st }) }
	top, times := o.top(), o.times(quorums)
	l, most := o.furthest(top)
	l.Time, l.Index = times[len(times)/2], o.reached(top, ^quorum.Set(0), func(quorum.Set) bool { return true })
	switch {
	case top == done && quorums.IsQuorum(most):
		l.Outcome, l.Detail, l.Index = OK, o.detail(most), o.reached(done, most, quorums.IsQuorum)
	case top == denied || quorums.Blocks(at(denied)):
		l.Outcome, l.Detail, l.Nodes = Denied, "lacks the "+o.right.String()+" right", uint64(at(denied)|at(done))
		// A node that had not heard of a revocation. Even its one share must show.
		if top == done {
			l.Detail += "; carried out all the same by " + strings.Join(r.NodeNames(at(done)), ",")
		}
		if top != denied {
			l.Index = o.reached(denied, quorums.All(), quorums.Blocks)
		}
	case top == refused:
		l.Outcome = Refused
	case top == admitted && quorums.IsQuorum(at(admitted)) && o.op == "read":
		l.Outcome, l.Index = NotFound, o.reached(admitted, quorums.All(), quorums.IsQuorum)
	case top == admitted && quorums.IsQuorum(at(admitted)):
		l.Outcome, l.Index = Unchanged, o.reached(admitted, quorums.All(), quorums.IsQuorum)
	}
	// A further share is news too, unless it only adds to a quorum's.
	for i, s := range o.sightings {
		known := func(had sighting) bool { return had.stage == done && had.version == s.version }
		if s.stage == done && (l.Outcome != OK || !slices.ContainsFunc(o.sightings[:i], known)) {
			l.Index = max(l.Index, s.place.Index())
		}
	}
	return l
}

// reached returns the entry of the log by which enough of those nodes were at a stage.
func (o *operation) reached(st stage, among quorum.Set, enough func(quorum.Set) bool) uint64 {
	var nodes quorum.Set
	for _, s := range o.sightings {
		if s.stage == st {
			if nodes |= quorum.Only(s.node) & among; enough(nodes) {
				return s.place.Index()
			}
		}
	}
	return 0
}

// placed returns the line with its place in each journal, which is where that node
// first got as far as it had by the horizon. So holders come in the order in which
// they entered.
func (o *operation) placed(r *roster.Roster, horizon uint64) *wire.Placed {
	n, quorums := len(r.Members()), o.quorums(r)
	p, stages := &wire.Placed{Line: o.line(r), Places: make([]uint64, n)}, make([]stage, n)
	clocks, epochs := make(vclock.Vector, n), make(vclock.Vector, n)
	for _, s := range o.sightings {
		if s.place.Index() <= horizon && (p.Places[s.node] == 0 || s.stage > stages[s.node]) {
			p.Places[s.node], stages[s.node], clocks[s.node], epochs[s.node] = uint64(s.place), s.stage, s.clock, s.epoch
		}
	}
	if quorums.HasHonest(o.nodes(func(s sighting) bool { return s.fence == p.Line.Fence })) {
		p.Fence = p.Line.Fence
	}
	p.Clock, p.Epoch = clocks.Rank(quorums), epochs.Rank(quorums)
	if !quorums.HasHonest(witnesses(p)) {
		p.Clock, p.Epoch = slices.Max(clocks), slices.Max(epochs) // there is only their word
	}
	return p
}
