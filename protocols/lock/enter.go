package lock

import (
	"cmp"
	"slices"
	"time"

	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// advance enters if it can, and otherwise takes the next step towards it.
func (a *Attempt) advance(now time.Duration) {
	if a.entered || a.lost {
		return
	}
	// A grant past half its lease is not entered on: a renewal is under way.
	var buffer [8]*Vote
	votes := buffer[:0]
	for _, p := range a.peers {
		if v := p.vote; v != nil && now < v.since+a.want.Lease/2 && serves(a.want.Groups, v.Grant.Group) {
			votes = append(votes, v)
		}
	}
	switch group, backing := a.leading(votes); {
	case a.quorums.IsQuorum(backing):
		a.enter(group, votes)
	case a.contended && a.rank == 0:
		a.claimRank(now)
		if last := len(a.Outbox) - 1; a.rank != 0 && len(votes) == 0 {
			a.Outbox[last].Unhurried = true // it holds no grant that could be in another's way
		}
	case !a.quorums.IsQuorum(voters(votes)):
		a.doubted = 0
	case a.exclusive():
		a.raiseFence(now, votes)
	default:
		a.want.Groups = []string{group}
		a.Ask(now, a.quorums.All())
	}
}

func voters(votes []*Vote) (nodes quorum.Set) {
	for _, v := range votes {
		nodes |= quorum.Only(v.Node)
	}
	return nodes
}

// counts reports whether a grant is for the group and fence now asked for.
func (a *Attempt) counts(v *Vote) bool {
	return v.Grant.Fence == a.fence && serves(a.want.Groups, v.Grant.Group)
}

// leading returns the group that most of the votes are for, and whose those are.
func (a *Attempt) leading(votes []*Vote) (group string, backing quorum.Set) {
	for i := range max(1, len(a.want.Groups)) {
		candidate, nodes := "", quorum.Set(0)
		if !a.exclusive() {
			candidate = a.want.Groups[i]
		}
		for _, v := range votes {
			if v.Grant.Group == candidate && a.counts(v) {
				nodes |= quorum.Only(v.Node)
			}
		}
		if nodes.Len() > backing.Len() || i == 0 {
			group, backing = candidate, nodes
		}
	}
	return group, backing
}

func (a *Attempt) enter(group string, votes []*Vote) {
	if !a.exclusive() {
		a.want.Groups = []string{group}
	}
	a.entered, a.carried, a.proof = true, -never, &wire.Extra{}
	for i := range a.peers {
		a.peers[i].covered = -never
	}
	for _, v := range votes {
		if a.counts(v) {
			a.peers[v.Node].covered = v.since
			a.proof.Receipts = append(a.proof.Receipts, v.Receipt)
		}
	}
}

// prove replaces the proof of the hold, once a quorum of the present members has granted it.
func (a *Attempt) prove() {
	var nodes quorum.Set
	var proof wire.Extra
	for n := range a.quorums.All().Nodes() {
		if v := a.Vote(n); v != nil {
			nodes, proof.Receipts = nodes|quorum.Only(n), append(proof.Receipts, v.Receipt)
		}
	}
	if a.quorums.IsQuorum(nodes) {
		a.proof, a.outdated = &proof, false
	}
}

// claimRank sends the stamps back once a quorum has given them. The rank doubles
// as the fence, so that a queue drains in the order of its fences.
func (a *Attempt) claimRank(now time.Duration) {
	var stamps []*wire.Receipt
	var nodes quorum.Set
	for n, p := range a.peers {
		if p.stamp != nil {
			stamps, nodes = append(stamps, p.stamp), nodes|quorum.Only(quorum.Node(n))
		}
	}
	if !a.quorums.IsQuorum(nodes) {
		a.doubted = 0
		return
	}
	a.rank, a.rankRound, a.proof = a.stamps.Rank(a.quorums), a.round+1, &wire.Extra{Receipts: stamps}
	if a.exclusive() {
		a.propose(max(a.fence, a.rank))
	}
	a.Ask(now, a.quorums.All())
}

func (a *Attempt) propose(fence uint64) { a.fence, a.proposed, a.doubted = fence, a.round+1, 0 }

// raiseFence proposes the lowest fence that a quorum of the votes would accept.
func (a *Attempt) raiseFence(now time.Duration, votes []*Vote) {
	votes = slices.DeleteFunc(votes, func(v *Vote) bool { return v.Grant.Round < a.proposed })
	if !a.quorums.IsQuorum(voters(votes)) {
		a.doubted = 0
		return
	}
	fence := uint64(0)
	for _, candidate := range votes {
		f, takers := candidate.Grant.Floor+1, quorum.Set(0)
		for _, v := range votes {
			if v.Grant.Floor < f && f <= HighestFence(v.Head.Wall, v.Head.Clock) {
				takers |= quorum.Only(v.Node)
			}
		}
		if f > a.fence && a.quorums.IsQuorum(takers) && (fence == 0 || f < fence) {
			fence = f
		}
	}
	// A floor that no honest counter is known to have reached may be a lie.
	lone := fence > a.clocks.Rank(a.quorums)+1
	if lone && a.doubted == 0 {
		a.doubted = now + a.doubt
	}
	if fence == 0 {
		a.doubted = 0
	}
	if fence == 0 || lone && now < a.doubted {
		a.Widen(now)
		return
	}
	a.propose(fence)
	a.Ask(now, a.asked)
}

// Entered reports whether the client got in. It may have lost the hold since.
func (a *Attempt) Entered() bool { return a.entered }

// Contended reports whether the request met a rival.
func (a *Attempt) Contended() bool { return a.contended }

// Fence returns the fence of an exclusive hold, and zero for any other.
func (a *Attempt) Fence() uint64 { return a.fence }

// Group returns the group of the hold, which is empty if it is exclusive.
func (a *Attempt) Group() string {
	if a.exclusive() {
		return ""
	}
	return a.want.Groups[0]
}

// Vote returns a node's grant for the hold, or nil.
func (a *Attempt) Vote(n quorum.Node) *Vote {
	if v := a.peers[n].vote; v != nil && a.counts(v) {
		return v
	}
	return nil
}

// Lost reports whether the hold is over. It is given up after three quarters of a
// lease without renewal, which leaves the holder time to stop.
func (a *Attempt) Lost(now time.Duration) bool {
	a.expire(now)
	return a.lost
}

// SafeUntil returns the time before which no rival can enter. A twentieth of the
// lease is held back for clocks that run at different rates.
// A durable hold that was forced has no such time, and gets as long to stop as any.
func (a *Attempt) SafeUntil() time.Duration {
	return min(a.coveredSince()+a.want.Lease*19/20, cmp.Or(a.stopBy, never))
}

// forGood stands for the start of a lease that never runs out.
const forGood = never / 2

// Durable reports whether a quorum has synced the hold as one without a lease.
func (a *Attempt) Durable() bool { return a.coveredSince() == forGood }

func (a *Attempt) lostAt() time.Duration { return a.coveredSince() + a.want.Lease*3/4 }

func (a *Attempt) expire(now time.Duration) { a.lost = a.lost || a.entered && now >= a.lostAt() }

// coveredSince returns the latest time from which a whole quorum's leases count.
func (a *Attempt) coveredSince() time.Duration {
	var buffer [quorum.MaxNodes]time.Duration
	times := buffer[:0]
	for _, p := range a.peers {
		times = append(times, p.covered)
	}
	return max(a.carried, quorum.Reached(a.quorums, times))
}
