package caller

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/vclock"
	"github.com/quorate/quorate/protocols/wire"
)

// Outlook is what a session has learnt about the nodes. It decides whom to ask
// first, and so affects speed and never safety. It is safe for concurrent use.
type Outlook struct {
	mu        sync.Mutex
	down      quorum.Set
	reasons   [quorum.MaxNodes]string // why a node is down
	liars     quorum.Set
	accusers  [quorum.MaxNodes]quorum.Set
	grants    [quorum.MaxNodes]journal.Statement // the last from each node
	slow      quorum.Set                         // overtaken by nodes that were asked later
	awake     quorum.Set                         // heard from since then
	pardon    time.Duration                      // when the slow nodes that are awake get another chance
	probation time.Duration                      // the last wait for that
	clocks    vclock.Vector
	typical   time.Duration // of a round; zero until one was timed
	busy      string        // the name that last had a rival, until it has none
}

// NewOutlook returns the outlook of a session that knows nothing yet.
func NewOutlook() *Outlook { return &Outlook{clocks: make(vclock.Vector, quorum.MaxNodes)} }

// heard takes a head whose signature was checked.
func (o *Outlook) heard(head *wire.Head) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.clocks.Observe(quorum.Node(head.Node), head.Clock)
	o.awake |= quorum.Only(quorum.Node(head.Node))
}

// SetDown says why a node cannot be asked or, with no reason, that it can again.
func (o *Outlook) SetDown(n quorum.Node, reason string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.down, o.reasons[n] = o.down&^quorum.Only(n), reason
	if reason != "" {
		o.down |= quorum.Only(n)
	} else {
		o.awake |= quorum.Only(n)
	}
}

// Down returns the nodes that cannot be asked.
func (o *Outlook) Down() quorum.Set {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.down
}

// Reason says why a node that is missing is so.
func (o *Outlook) Reason(n quorum.Node) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return cmp.Or(o.reasons[n], "no answer")
}

// NoQuorum returns the error that names the missing nodes. Cause may be nil.
func (o *Outlook) NoQuorum(r *roster.Roster, missing quorum.Set, cause error) error {
	var list []string
	quorums := r.Quorums()
	for n := range (missing & quorums.All()).Nodes() {
		list = append(list, fmt.Sprintf("%s (%s)", r.Members()[n].Name, o.Reason(n)))
	}
	takes := fmt.Sprintf("%d of the %d nodes", quorums.Old.Q(), quorums.Old.Len())
	if quorums.Joint() {
		takes += fmt.Sprintf(" from before the change of members and %d of the %d after it", quorums.New.Q(), quorums.New.Len())
	}
	text := fmt.Sprintf("no quorum: it takes %s, and these are missing: %s; bring them back, or see `quorate status`", takes, strings.Join(list, ", "))
	return fault.Because(fault.ErrNoQuorum, text, cause)
}

func (o *Outlook) vector(quorums quorum.System) vclock.Vector {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.clocks[:quorums.Seats()])
}

func (o *Outlook) clock(quorums quorum.System) uint64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.clocks.Rank(quorums)
}

// hedge returns how long to wait for the nodes that were asked first.
func (o *Outlook) hedge() time.Duration {
	const least, most = 8 * time.Millisecond, time.Second
	o.mu.Lock()
	defer o.mu.Unlock()
	return min(least+2*cmp.Or(o.typical, least), most)
}

// first returns count nodes out of among to ask first. A new session knows too
// little to choose, and asks them all.
//
// It counts down from the last node. Thus all sessions share batches, the owners
// have the least to do, and shares with adjacent indexes are the cheapest to combine.
func (o *Outlook) first(count int, among quorum.Set) (nodes quorum.Set) {
	o.mu.Lock()
	defer o.mu.Unlock()
	usable := among &^ o.down &^ o.liars
	if o.typical == 0 && (among&^o.liars).Len() >= count {
		return among &^ o.liars
	}
	for _, set := range [...]quorum.Set{usable &^ o.slow, usable} {
		for n := quorum.Of(among).Seats() - 1; n >= 0 && nodes.Len() < count; n-- {
			nodes |= set & quorum.Only(quorum.Node(n))
		}
	}
	if nodes.Len() < count {
		return among
	}
	return nodes
}

// timed takes a round that has just ended, and the nodes that were asked first in
// it and did not answer.
func (o *Outlook) timed(start, now time.Duration, late quorum.Set) {
	const shortest, longest = time.Second, 30 * time.Second
	o.mu.Lock()
	defer o.mu.Unlock()
	o.typical = cmp.Or(o.typical, now-start, 1)
	o.typical += (now - start - o.typical) / 8
	if now >= o.pardon {
		o.slow &^= o.awake
	} else if late != 0 {
		o.slow &^= o.awake &^ late // one of those may have to take a late node's place
	}
	if late &^= o.slow; late != 0 {
		// Each chance that a node wastes holds up a round, so it gets them ever more seldom.
		if now >= o.pardon+longest {
			o.probation = 0
		}
		o.probation = min(max(4*o.probation, shortest), longest)
		o.slow, o.awake, o.pardon = o.slow|late, o.awake&^late, now+o.probation
	}
}

func (o *Outlook) entered(name string, contended bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if contended {
		o.busy = name
	} else if o.busy == name {
		o.busy = ""
	}
}

// crowded reports whether a request on the name is likely to wait.
func (o *Outlook) crowded(name string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.busy == name
}

// distrust reports whether the node was trusted until now.
func (o *Outlook) distrust(n quorum.Node) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	was := !o.liars.Has(n)
	o.liars |= quorum.Only(n)
	return was
}

// Convicts takes one node's word that it has a verdict on another. On the word of
// f+1, the other is asked only when there is no quorum without it.
func (o *Outlook) Convicts(quorums quorum.System, accuser, accused quorum.Node) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if quorums.All().Has(accused) {
		if o.accusers[accused] |= quorum.Only(accuser); quorums.HasHonest(o.accusers[accused]) {
			o.liars |= quorum.Only(accused)
		}
	}
}

// swapGrant remembers a node's grant, and returns the one before.
func (o *Outlook) swapGrant(s journal.Statement) (last journal.Statement) {
	o.mu.Lock()
	defer o.mu.Unlock()
	last, o.grants[s.Node] = o.grants[s.Node], s
	return last
}
