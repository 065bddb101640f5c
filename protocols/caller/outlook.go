package caller

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/vclock"
	"github.com/quorate/quorate/protocols/wire"
)

// Outlook is what a session has learnt about the nodes. It decides whom to ask
// first, and so affects speed and never safety. It is safe for concurrent use.
type Outlook struct {
	mu      sync.Mutex
	order   []quorum.Node // best first
	down    quorum.Set
	reasons []string // why a node is down
	liars   quorum.Set
	clocks  vclock.Vector
	typical time.Duration // of a round; zero until one was timed
	quorums quorum.System
}

// NewOutlook prefers the nodes that do not also keep the audit log. All sessions
// start out alike, so that their requests share batches.
func NewOutlook(r *roster.Roster) *Outlook {
	all := r.Quorums().All()
	return &Outlook{
		order:   slices.AppendSeq(slices.Collect((all &^ r.Owners()).Nodes()), r.Owners().Nodes()),
		reasons: make([]string, all.Len()), clocks: make(vclock.Vector, all.Len()), quorums: r.Quorums(),
	}
}

// Heard takes a head whose signature was checked.
func (o *Outlook) Heard(head *wire.Head) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.clocks.Observe(quorum.Node(head.Node), head.Clock)
}

// SetDown says why a node cannot be asked or, with no reason, that it can again.
func (o *Outlook) SetDown(n quorum.Node, reason string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.down, o.reasons[n] = o.down&^quorum.Only(n), reason
	if reason != "" {
		o.down |= quorum.Only(n)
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
	for n := range missing.Nodes() {
		list = append(list, fmt.Sprintf("%s (%s)", r.Members()[n].Name, o.Reason(n)))
	}
	text := fmt.Sprintf("no quorum: it takes %d of the %d nodes, and these are missing: %s; bring them back, or see `quorate status`",
		o.quorums.Q(), o.quorums.N(), strings.Join(list, ", "))
	return fault.Because(fault.ErrNoQuorum, text, cause)
}

func (o *Outlook) vector() vclock.Vector {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.clocks)
}

func (o *Outlook) clock() uint64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.clocks.Rank()
}

// first returns count nodes out of among to ask first, and how long to wait before
// asking the rest. A new session knows too little to choose, and asks them all.
func (o *Outlook) first(count int, among quorum.Set) (nodes quorum.Set, hedge time.Duration) {
	const least, most = 8 * time.Millisecond, time.Second
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.typical == 0 {
		return among, 4 * least
	}
	for _, n := range o.order {
		if nodes.Len() < count && (among &^ o.down &^ o.liars).Has(n) {
			nodes |= quorum.Only(n)
		}
	}
	if nodes.Len() < count {
		nodes = among
	}
	return nodes, min(least+2*o.typical, most)
}

// timed takes the length of a round, and the nodes that were asked in it and then
// overtaken by others.
func (o *Outlook) timed(took time.Duration, late quorum.Set) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.typical == 0 {
		o.typical = max(took, 1)
	}
	o.typical += (took - o.typical) / 8
	if late != 0 {
		slices.SortStableFunc(o.order, func(a, b quorum.Node) int { return int(late>>a&1) - int(late>>b&1) })
	}
}

func (o *Outlook) distrust(n quorum.Node) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.liars |= quorum.Only(n)
}
