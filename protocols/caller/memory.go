package caller

import (
	"fmt"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/wire"
)

// Memory keeps the newest chosen version that a client has seen of each name. It
// may forget, and must be safe for concurrent use.
type Memory interface {
	// Recall returns a version that it was given for the name, or nil.
	Recall(name string) *wire.Mark
	// Remember takes a chosen version, unless it has that number or a higher one.
	Remember(name string, chosen *wire.Mark)
	// HowToForget tells a person how to clear it, as in "remove that folder".
	HowToForget() string
}

// past is what was known of a name before an operation began. The zero value knows
// nothing and learns nothing.
type past struct {
	memory Memory
	newest *wire.Mark
	// restored is the last restore that the checker knew of then. A later one may go back.
	restored int64
	checker  *journal.Checker
}

func (p past) void() bool { return p.memory == nil || p.checker.Restored() != p.restored }

// Recalling returns the caller for one operation or hold on a name, which is about
// to begin. That refuses to go back behind what the memory has now, even if every
// node lies, and adds what it sees. What the memory learns meanwhile is not held
// against it, since operations that overlap may be ordered either way.
func (c *Caller) Recalling(memory Memory, name string) *Caller {
	one := *c
	restored := c.Checker.Restored()
	one.past = past{memory, memory.Recall(name), restored, c.Checker}
	return &one
}

// check refuses a head that goes back. It is only for the head that a quorum's
// grants show: one that was found without a lock may rightly be older.
func (p past) check(name string, head *wire.Mark) error {
	var shown string
	switch seen := p.newest.GetVersion(); {
	case seen == 0, head.GetVersion() > seen, head.SameVersion(p.newest), p.void():
		return nil
	case head.GetVersion() == 0:
		shown = "no such object"
	case head.Version == seen:
		shown = fmt.Sprint("a different version ", seen)
	default:
		shown = fmt.Sprint("version ", head.Version)
	}
	return fault.New(fault.ErrCorrupt, "%q was rolled back: version %d was seen here before, and a quorum of the nodes now shows %s; "+
		"tell the swarm's admin and, only if the nodes were put back on purpose, %s", name, p.newest.Version, shown, p.memory.HowToForget())
}

func (p past) learn(name string, chosen *wire.Mark) {
	if !p.void() && chosen.GetVersion() > p.newest.GetVersion() {
		p.memory.Remember(name, chosen)
	}
}
