package access

import (
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/vclock"
	"github.com/quorate/quorate/protocols/wire"
)

// Headroom is how far the counter may run between two syncs of its ceiling.
const Headroom = 1 << 20

// Stored is what a node's disk says of its last run. Life and Ceiling are the last
// that an [Output] had, and nil before the first start.
type Stored struct {
	Past    *lock.Past
	Life    *wire.Life
	Ceiling *wire.Ceiling
}

// Start opens an incarnation in that boot of the machine, and returns how long the
// node will grant nothing. The first output must be written with a checkpoint.
func Start(config Config, now vclock.Instant, boot string, stored Stored) (*Core, time.Duration) {
	shares, err := lru.New[string, []byte](cachedShares)
	if err != nil {
		panic(err) // only for a size below one
	}
	how := lock.Restart{SameClock: stored.Life.GetBoot() == boot}
	if how.SameClock {
		how.Quiet = time.Duration(stored.Life.GetQuietUntilMs())*time.Millisecond - now.Mono
	} else if !stored.Life.GetClosed() {
		how.Lost = stored.Ceiling
	}
	c := &Core{Config: config, shares: shares, life: &wire.Life{Boot: boot}, ceiling: stored.Ceiling}
	c.table = lock.NewTable((*host)(c))
	quiet := c.table.Restore(now, stored.Past, how)
	if quiet > 0 {
		c.life.QuietUntilMs = (now.Mono + quiet).Milliseconds() + 1
	} else if len(c.table.Checkpoint().Grants) == 0 {
		c.setCeiling(0)
	}
	c.out.Life, c.out.Durable = c.life, true
	state := c.table.State()
	state.Floors = nil
	c.started(state)
	return c, quiet
}

// Reopen starts another incarnation from the present state, so that an auditor which is
// new to the node has a start to replay from. It must follow a [Core.Take], and later
// outputs need a new [journal.Writer].
func (c *Core) Reopen() {
	c.anchors, c.cause = lock.Anchors{}, nil
	c.started(c.table.State())
}

func (c *Core) started(state *wire.State) {
	restored := state.Open
	state.Open = nil
	c.journal(&wire.Record{Kind: &wire.Record_Started{Started: &wire.Started{State: state, Restored: uint32(len(restored))}}})
	for _, open := range restored {
		c.journal(&wire.Record{Kind: &wire.Record_Restored{Restored: open}})
	}
}

// Close says that the next output is the last.
func (c *Core) Close() {
	// A node that is still quiet must stay so after a reboot, as if it had crashed.
	c.out.Life, c.out.Durable = &wire.Life{Boot: c.life.Boot, QuietUntilMs: c.life.QuietUntilMs, Closed: !c.table.Quiet()}, true
}

// cover keeps the ceiling above the counter, and above a lease that is being given.
func (c *Core) cover(leaseMs uint32) {
	if c.table.Clock() >= c.ceiling.GetClock() || leaseMs > c.ceiling.GetLeaseMs() {
		c.setCeiling(max(leaseMs, c.ceiling.GetLeaseMs()))
	}
}

func (c *Core) setCeiling(leaseMs uint32) {
	c.ceiling = &wire.Ceiling{Clock: c.table.Clock() + Headroom, LeaseMs: leaseMs}
	c.out.Ceiling, c.out.Durable = c.ceiling, true
}
