// Package lock is group mutual exclusion by quorum. A [Table] is one node's side,
// and an [Attempt] is one client request's side.
//
// Safety needs only this: a node never has conflicting grants live at once, a
// client is in only while a quorum's grants are live, and two quorums share an
// honest node. Ranks and Cancel are there for progress.
package lock

import (
	"slices"
	"time"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/wire"
)

// Limits on a request.
const (
	minLease     = time.Second
	DefaultLease = 10 * time.Second
	MaxLease     = time.Minute
	maxGroups    = 16
	// maxOpen is how many requests one user may have open at a node.
	maxOpen = 65536
)

// ReadGroup is the group of readers.
const ReadGroup = "read"

// ID names a request throughout the swarm.
type ID struct {
	Session journal.Session
	Request uint64
}

// ParseID reports whether an id from the wire is well formed, and returns it.
func ParseID(id *wire.RequestID) (ID, bool) {
	return idOf(id.GetSession(), id.GetId()), len(id.GetSession()) == len(journal.Session{})
}

// Wire undoes [ParseID].
func (id ID) Wire() *wire.RequestID { return &wire.RequestID{Session: id.Session[:], Id: id.Request} }

// about reports whether a reply answers this request.
func (id ID) about(r *wire.Reply) bool {
	return r.Id == id.Request && string(r.Session) == string(id.Session[:])
}

// Granted returns the grant in a reply if it went to this request with that
// fence, and otherwise nil.
func (id ID) Granted(r *wire.Reply, fence uint64) *wire.Grant {
	if g := r.GetGrant(); id.about(r) && g.GetFence() == fence {
		return g
	}
	return nil
}

// CheckTerms says what is wrong, if anything, with a request's groups and lease.
func CheckTerms(groups []string, lease time.Duration) error {
	if lease < minLease || lease > MaxLease {
		return fault.New(fault.ErrInvalid, "a lease lasts from %v to %.0fs, not %v", minLease, MaxLease.Seconds(), lease)
	}
	if len(groups) > maxGroups {
		return fault.New(fault.ErrInvalid, "a request names at most %d groups, not %d", maxGroups, len(groups))
	}
	for _, group := range groups {
		if err := names.CheckWord("group", group); err != nil {
			return err
		}
	}
	return nil
}

// serves reports whether a grant for group suits a request that named groups.
// The empty group is the exclusive one.
func serves(groups []string, group string) bool {
	if len(groups) == 0 {
		return group == ""
	}
	return slices.Contains(groups, group)
}

// HighestFence caps fences by a node's wall clock in microseconds, so that nobody can
// exhaust them. A node whose wall clock is behind the others' must still follow
// them, so it also goes a little past its counter, which gossip keeps up.
func HighestFence(wall int64, counter uint64) uint64 {
	const step = 1024
	return max(uint64(max(wall, 0)), counter+step)
}

// stampOf returns the counter with which a node stamped a request's arrival.
func stampOf(r *wire.Reply) uint64 { return max(r.GetGrant().GetStamp(), r.GetWait().GetStamp()) }

func milliseconds(ms uint32) time.Duration { return time.Duration(ms) * time.Millisecond }
