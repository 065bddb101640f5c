// Package handover is how a node catches up with a quorum of the others: before a change
// of members ends, after it lost its disk, or to repair what it missed. It takes nothing
// on one node's word. Like an operation of package caller, each step is a plain
// procedure that meets the world only through interfaces.
package handover

import (
	"fmt"
	"sync/atomic"

	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// Progress is what the answers so far amount to.
type Progress uint8

// The steps of progress.
const (
	Lacking Progress = iota
	// Passable answers will do, but the other nodes get a moment to add theirs.
	Passable
	Complete
)

// Sources are the nodes to copy from.
type Sources interface {
	// Ask puts a request to the nodes, and hands each one's answer to hear, one at a
	// time. It fails if they leave it lacking.
	Ask(to quorum.Set, request *wire.CopyRequest, hear func(from quorum.Node, answer []byte) Progress) error
}

// Store is the node that catches up. Its methods are those of its access core.
type Store interface {
	// Object returns what it has written of a name, or nil.
	Object(name string) *wire.Object
	// Kept returns the record of a version which it has whole or purged, or nil.
	Kept(name string, version *wire.Mark) *wire.Signed
	Keep(name string, record history.Record, body []byte) error
	// Purge erases the versions below a floor. From then on, Keep needs no body for them.
	Purge(name string, floor *wire.Purge) error
	Adopt(name string, chosen Chosen)
	Inherit(*wire.Inherited) (done bool)
}

// Chosen is what the sources have shown of one name.
type Chosen struct {
	Head *wire.Mark
	// Committed may be nil, and its Certificate may be void, but a quorum had that head.
	Committed   *wire.Mark
	Certificate []byte
}

// Copier copies from the old members of a roster. If its sources and store are safe for
// concurrent use, so is it.
type Copier struct {
	Roster  *roster.Roster
	Checker *journal.Checker
	// From are the old members that may be asked.
	From quorum.Set
	// Wiped is the copier's own node, if it is an old member that has lost its disk.
	Wiped   quorum.Set
	Sources Sources
	Store   Store
	// Wall returns the time, in Unix microseconds.
	Wall func() int64

	// failed are the nodes to ask last for versions, or a silent one would be waited for at every name.
	failed atomic.Uint64
	// entered is set by locks, and no fence above it was entered on before.
	entered uint64
}

func (c *Copier) quorums() quorum.System { return quorum.Of(c.Roster.Quorums().Old) }

// request asks only for answers from nodes that have stored the copier's epoch. Whatever
// the old members decided alone is then known to an honest one among any quorum of them.
func (c *Copier) request() *wire.CopyRequest {
	return &wire.CopyRequest{Epoch: uint64(c.Roster.Epoch())}
}

func (c *Copier) passable(heard quorum.Set) Progress {
	if c.quorums().IsQuorum(heard) {
		return Passable
	}
	return Lacking
}

// Describe says in a few words how far a node has come.
func Describe(p *wire.CatchingUp) string {
	switch {
	case p.GetProblem() != "":
		return p.Problem
	case len(p.GetDisputed()) > 0:
		return fmt.Sprintf("the nodes disagree on whether %q is under a durable lock; bring all of them back, or end it with `quorate unlock --force`", p.Disputed[0])
	case len(p.GetUnsettled()) > 0:
		return fmt.Sprintf("a write to %q was left half done; it is settled by the next write, or by an admin's `quorate reshare`", p.Unsettled[0])
	}
	return fmt.Sprintf("%d names so far", p.GetNames())
}

// Stuck reports whether a node says that something keeps it from catching up.
func Stuck(p *wire.CatchingUp) bool {
	return p.GetProblem() != "" || len(p.GetDisputed())+len(p.GetUnsettled()) > 0
}
