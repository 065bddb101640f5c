package lock

import (
	"cmp"
	"slices"
	"time"

	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/vclock"
	"github.com/quorate/quorate/protocols/wire"
)

// Want is what a client asks for.
type Want struct {
	Name    string
	Action  wire.Action
	Op      uint64
	Groups  []string // none: exclusive
	Lease   time.Duration
	Content bool
	// Brief lets the first grants leave out what is needed only if the nodes disagree.
	Brief bool
}

// Vote is one node's grant.
type Vote struct {
	journal.Statement
	Grant    *wire.Grant
	Evidence *wire.Evidence
	since    time.Duration // when the request that it answers was sent
}

// peer is what an attempt knows of one node.
type peer struct {
	stamp   *wire.Receipt
	vote    *Vote
	wait    *wire.Wait
	yielded uint64        // grants up to this serial must never be counted
	timing  *wire.Timing  // nil until it is asked
	covered time.Duration // while in, the node lets no rival in for a lease from here
}

// round is one sending of the request.
type round struct {
	number uint32
	at     time.Duration
}

// Attempt is one request on the client's side, from asking until release. Its
// methods take the client's monotonic time, and leave what is to be sent in
// [Attempt.Outbox].
type Attempt struct {
	// Outbox is for the caller to send, in order, and then to empty.
	Outbox []journal.Outgoing

	id      uint64
	began   time.Duration
	want    Want
	quorums quorum.System
	doubt   time.Duration // how long to look for a quorum without a lone high floor
	peers   []peer
	stamps  vclock.Vector
	clocks  vclock.Vector
	asked   quorum.Set
	round   uint32        // how often the request was sent
	rounds  []round       // those less than a lease old, oldest first
	renew   time.Duration // when to ask everyone again

	fence     uint64
	proposed  uint32        // the first round with this fence
	doubted   time.Duration // when to believe a lone high floor; zero if none is seen
	contended bool
	rank      uint64
	rankRound uint32
	proof     *wire.Extra // the stamps, and after entry the grants

	entered, shown, lost bool
	outdated             bool          // the proof is from before the members changed
	carried              time.Duration // the hold is covered from here by the members before
	durable              bool          // it was asked to be
	stopBy               time.Duration // set by Forced
}

// Begin asks the first nodes. Clock is the highest counter that the client knows
// an honest node to have reached.
func Begin(now time.Duration, id uint64, want Want, quorums quorum.System, first quorum.Set, clock uint64, doubt time.Duration) *Attempt {
	n := quorums.Seats()
	vectors := make(vclock.Vector, 2*n)
	a := &Attempt{
		id: id, began: now, want: want, quorums: quorums, doubt: doubt, proposed: 1,
		peers: make([]peer, n), stamps: vectors[:n], clocks: vectors[n:], renew: now + want.Lease/4,
	}
	if a.exclusive() {
		a.fence = clock + 1
	}
	a.Ask(now, first)
	return a
}

func (a *Attempt) exclusive() bool { return len(a.want.Groups) == 0 }

// ID returns the id that the attempt's messages and their replies carry.
func (a *Attempt) ID() uint64 { return a.id }

// Asked returns the nodes that were sent the request.
func (a *Attempt) Asked() quorum.Set { return a.asked }

// Ask sends the request, as it now stands, to the nodes.
func (a *Attempt) Ask(now time.Duration, to quorum.Set) {
	if to &= a.quorums.All(); to == 0 || a.lost {
		return
	}
	a.round++
	a.rounds = append(slices.DeleteFunc(a.rounds, func(r round) bool { return r.at+a.want.Lease <= now }), round{a.round, now})
	for n := range (to &^ a.asked).Nodes() {
		a.peers[n].timing = &wire.Timing{Node: uint32(n), Asked: a.elapsed(now)}
	}
	a.asked |= to
	if to == a.quorums.All() {
		a.renew, a.shown = now+a.want.Lease/4, a.entered
	}
	r := &wire.Request{
		Groups: a.want.Groups, LeaseMs: uint32(a.want.Lease.Milliseconds()), Fence: a.fence,
		Round: a.round, Rank: a.rank, Held: a.entered, Content: a.want.Content, Durable: a.durable,
	}
	if a.want.Brief && a.round == 1 {
		r.Brief = new(uint32(quorum.Of(to).Seats() - 1))
	}
	m := a.message()
	m.Kind = &wire.Message_Request{Request: r}
	m.Op, m.Name, m.Action = a.want.Op, a.want.Name, a.want.Action
	a.Outbox = append(a.Outbox, journal.Outgoing{To: to, Message: m, Extra: a.proof})
}

// Regroup moves a hold to other members, and shows it to them. What the earlier ones
// granted covers it until that runs out, since no change of members ends before. A
// request that has not entered must start afresh instead: its rank and votes do not carry.
func (a *Attempt) Regroup(now time.Duration, quorums quorum.System) {
	a.carried, a.quorums, a.outdated, a.rounds = a.coveredSince(), quorums, true, nil
	for len(a.peers) < quorums.Seats() {
		a.peers = append(a.peers, peer{covered: -never})
	}
	a.stamps, a.clocks = make(vclock.Vector, len(a.peers)), make(vclock.Vector, len(a.peers))
	for i := range a.peers {
		a.peers[i].vote = nil
	}
	a.Ask(now, quorums.All())
}

// Brief reports whether a vote may have left out the certificate of its head.
func (a *Attempt) Brief(v *Vote) bool { return a.want.Brief && v.Grant.Round == 1 }

// Widen asks the nodes that were not asked yet.
func (a *Attempt) Widen(now time.Duration) { a.Ask(now, a.quorums.All()&^a.asked) }

func (a *Attempt) elapsed(now time.Duration) uint64 {
	return uint64((now - a.began).Microseconds()) + 1
}

func (a *Attempt) message() *wire.Message { return &wire.Message{Id: a.id} }

// Hear takes a node's reply to the request.
func (a *Attempt) Hear(now time.Duration, s journal.Statement, extra *wire.Extra) {
	// The hold may have lapsed before this reply came, and no reply revives it.
	if a.expire(now); a.lost || s.Reply.Name != a.want.Name || !a.asked.Has(s.Node) {
		return
	}
	p := &a.peers[s.Node]
	p.timing.Answered = cmp.Or(p.timing.Answered, a.elapsed(now))
	a.clocks.Observe(s.Node, s.Head.Clock)
	if stamp := stampOf(s.Reply); p.stamp == nil && stamp != 0 {
		p.stamp, a.stamps[s.Node] = s.Receipt, stamp
	}
	switch kind := s.Reply.Kind.(type) {
	case *wire.Reply_Grant:
		a.granted(p, &Vote{Statement: s, Grant: kind.Grant, Evidence: extra.GetEvidence()})
		if number := a.number(p.vote); number != p.timing.Number {
			p.timing.Number, p.timing.Received = number, a.elapsed(now)
		}
	case *wire.Reply_Wait:
		p.vote, p.wait, a.contended = nil, kind.Wait, true
	case *wire.Reply_Cancel:
		if !a.entered {
			a.yield(s.Node, kind.Cancel.Grant)
		} else if !a.shown {
			a.Ask(now, a.quorums.All()) // so that those who only try learn that it is taken
		}
	}
	a.advance(now)
}

func (a *Attempt) granted(p *peer, v *Vote) {
	if v.Grant.Serial <= p.yielded {
		a.yield(v.Node, v.Grant.Serial) // the first yield may have been lost
		return
	}
	i := slices.IndexFunc(a.rounds, func(r round) bool { return r.number == v.Grant.Round })
	if i < 0 {
		return
	}
	v.since = a.rounds[i].at
	p.vote, p.wait = v, nil
	if a.entered && a.counts(v) {
		if p.covered = max(p.covered, v.since); v.Grant.Durable && a.durable {
			p.covered = forGood
		}
		if a.outdated {
			a.prove()
		}
	}
}

func (a *Attempt) yield(n quorum.Node, serial uint64) {
	p := &a.peers[n]
	p.yielded, a.contended = max(p.yielded, serial), true
	if p.vote != nil && p.vote.Grant.Serial <= serial {
		p.vote = nil
	}
	m := a.message()
	m.Kind = &wire.Message_Yield{Yield: &wire.Yield{Grant: serial}}
	a.Outbox = append(a.Outbox, journal.Outgoing{To: quorum.Only(n), Message: m})
}

// Due returns when [Attempt.Tick] must next be called.
func (a *Attempt) Due() time.Duration {
	switch {
	case a.lost:
		return never
	case a.entered:
		return min(a.renew, a.lostAt())
	case a.doubted != 0:
		return min(a.renew, a.doubted)
	}
	return a.renew
}

// Tick renews the request, waiting or held, and notices a lost hold.
func (a *Attempt) Tick(now time.Duration) {
	if a.expire(now); now >= a.renew {
		a.Ask(now, a.quorums.All())
	}
	a.advance(now)
}

// MakeDurable asks the nodes to drop the lease of a hold. Until [Attempt.Durable],
// it must be renewed as before.
func (a *Attempt) MakeDurable(now time.Duration) {
	a.durable = true
	a.Ask(now, a.quorums.All())
}

// Forced gives a hold up, because a quorum no longer stands by it.
func (a *Attempt) Forced(now time.Duration) {
	if !a.lost {
		a.lost, a.stopBy = true, now+a.want.Lease/5
	}
}

// number returns the lock number of a vote, or zero for none.
func (a *Attempt) number(v *Vote) uint64 {
	switch {
	case v == nil:
		return 0
	case a.exclusive():
		return v.Grant.WriteNumber
	}
	return v.Grant.ReadNumber
}

// Release ends the request at every node that may know of it, and says how each served it.
func (a *Attempt) Release(now vclock.Instant) {
	took := a.elapsed(now.Mono) - 1
	r := &wire.Release{Entered: a.entered, Requested: now.Wall - int64(took), Returned: took, Shared: !a.exclusive(), Timings: make([]*wire.Timing, 0, a.asked.Len())}
	for n := range a.asked.Nodes() {
		p := &a.peers[n]
		if p.vote == nil {
			p.timing.Number, p.timing.Received = 0, 0
		}
		r.Timings = append(r.Timings, p.timing)
	}
	m := a.message()
	m.Name, m.Kind = a.want.Name, &wire.Message_Release{Release: r}
	a.Outbox = append(a.Outbox, journal.Outgoing{To: a.asked, Message: m, Unhurried: !a.contended && !a.shown})
	a.lost = true
}

// Waiting returns the nodes that have put the request in their queue, and the
// user whom most of them name as being in the way.
func (a *Attempt) Waiting() (nodes quorum.Set, user string) {
	named := map[string]int{}
	for i, p := range a.peers {
		if p.wait == nil {
			continue
		}
		nodes |= quorum.Only(quorum.Node(i))
		if rival := p.wait.GetRival().GetUser(); rival != "" {
			if named[rival]++; named[rival] > named[user] {
				user = rival
			}
		}
	}
	return nodes, user
}

// Outranked returns the nodes at which the ranked request waits for a better one,
// or for a holder. Of simultaneous requests, the best is outranked nowhere.
func (a *Attempt) Outranked() (nodes quorum.Set) {
	for i, p := range a.peers {
		if a.rank != 0 && p.wait.GetRival().GetAhead() && p.wait.Round >= a.rankRound {
			nodes |= quorum.Only(quorum.Node(i))
		}
	}
	return nodes
}
