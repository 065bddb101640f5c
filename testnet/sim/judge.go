package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/quorate/quorate/protocols/caller"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

const never = time.Duration(1 << 62)

// judge is what the world knows and the cores do not.
type judge struct {
	// calmFrom is when the swarm began to owe every operation success.
	calmFrom time.Duration
	// faulty are the nodes that lie or, in a mild run, may fail: no more than f of any members.
	faulty quorum.Set
	mild   bool // there are no other faults

	locks      []*holding // asked for, in order
	fences     map[string]uint64
	forced     map[string]time.Duration // until when a name was being forced
	orphaned   map[string]bool          // names that may have a durable grant and no holder
	operations []*operation
	commits    []commit
}

func (j *judge) init() {
	j.calmFrom, j.fences, j.forced, j.orphaned = never, map[string]uint64{}, map[string]time.Duration{}, map[string]bool{}
}

// holding is a user's lock, from when it was asked for.
type holding struct {
	*caller.Hold // nil until it is entered
	command
	client *client
	asked  time.Duration
	left   bool // the user no longer waits for it or counts on it
	lost   bool // and knows it
	read   bool

	request  uint64        // that is ranked
	rankedAt quorum.Set    // the nodes that its rank has reached
	settled  time.Duration // when that was all the sound ones; zero before
}

func (w *world) asking(c *client, cmd command) *holding {
	h := &holding{command: cmd, client: c, asked: w.now}
	w.locks = append(w.locks, h)
	return h
}

func (w *world) gaveUp(h *holding) {
	h.left = true
	w.orphaned[h.name] = w.orphaned[h.name] || h.terms.Durable
}

func (w *world) forcing(name string) (done func()) {
	w.forced[name] += never / 64
	return func() { w.forced[name] = max(w.forced[name]-never/64, w.now) }
}

// wasForced reports whether a force on the name was under way at any time since then.
func (w *world) wasForced(name string, since time.Duration) bool {
	until, ok := w.forced[name]
	return ok && until >= since
}

// unprotected reports a durable hold that force may have ended, outside G1 and G4.
func (w *world) unprotected(h *holding) bool { return h.terms.Durable && w.wasForced(h.name, h.asked) }

func (w *world) entered(h *holding, inner *caller.Hold) *holding {
	h.Hold = inner
	w.moment("entry", h.client)
	if w.unprotected(h) || h.Err() != nil {
		return h // its client was frozen on the way in, and will learn that before it acts
	}
	for _, o := range w.locks {
		switch {
		case o == h || o.name != h.name || o.left:
		case o.Hold == nil:
			if o.settled != 0 && o.settled < h.asked && !slices.Contains(o.terms.Groups, h.Group()) && !w.wasForced(h.name, o.asked) {
				w.violate("G2", "%s passed %s, whose rank had reached every honest node before", h.client.name, o.client.name)
			}
		case o.Group() != "" && o.Group() == h.Group(), w.unprotected(o):
		case o.Err() == nil:
			w.violate("G1", "%s entered %s while %s holds it", h.client.name, h.name, o.client.name)
		case o.client.Now().Mono < o.SafeUntil():
			w.violate("G4", "%s entered %s while %s still has time to stop", h.client.name, h.name, o.client.name)
		}
	}
	if h.Group() == "" {
		if h.Fence() <= w.fences[h.name] {
			w.violate("G3", "%s entered %s with fence %d, after fence %d", h.client.name, h.name, h.Fence(), w.fences[h.name])
		}
		if w.fences[h.name] = h.Fence(); h.Fence() > year2027+uint64((24*time.Hour).Microseconds()) {
			w.violate("G3", "the fences of %s are being exhausted: %s entered with %d", h.name, h.client.name, h.Fence())
		}
	}
	return h
}

func (w *world) waiterOf(c *client) *holding {
	if i := slices.IndexFunc(w.locks, func(h *holding) bool { return h.client == c && h.Hold == nil && !h.left }); i >= 0 {
		return w.locks[i]
	}
	return nil
}

// sent and arrived follow a waiter's rank to the nodes.
func (w *world) sent(c *client, m *wire.Message) {
	switch h := w.waiterOf(c); {
	case h == nil:
	case m.GetRequest().GetRank() != 0 && m.Action == wire.Action_LOCK:
		h.request = m.Id
	case m.GetRelease() != nil && m.Id == h.request:
		h.request, h.rankedAt, h.settled = 0, 0, 0
	}
}

func (w *world) arrived(n *node, c *client, m *wire.Message) {
	if h := w.waiterOf(c); h != nil && h.settled == 0 && m.Id == h.request && m.GetRequest().GetRank() != 0 {
		if h.rankedAt |= quorum.Only(n.id); w.mild && c.roster.Quorums().All()&^w.faulty&^h.rankedAt == 0 {
			h.settled = w.now
		}
	}
}

func (w *world) released(h *holding, err error) {
	w.orphaned[h.name] = w.orphaned[h.name] || h.terms.Durable && err != nil
	w.giveUpWrites(h.client)
	if err == nil && h.read && h.Group() == "" && !w.unprotected(h) {
		w.commits = append(w.commits, commit{h.name, h.asked, w.now})
	}
}

func (w *world) abandoned(c *client) {
	w.giveUpWrites(c)
	if h := c.hold; h != nil && h.terms.Durable {
		w.orphaned[h.name] = true
	}
}

// halfWrittenByVisitor reports whether some node's head is an uncommitted record whose
// author may no longer write.
func (w *world) halfWrittenByVisitor(name string) bool {
	return slices.ContainsFunc(w.nodes, func(n *node) bool {
		o := n.disk.Object(name)
		record, err := history.Parse(name, o.GetCopy().GetRecord())
		return err == nil && record.AuthorKey() == w.keys[visitor].Public() && !o.Head.SameVersion(o.Committed)
	})
}

// failed checks that an error was one that the user had to expect. Start is that of
// the command, or of the hold that it ran under.
func (w *world) failed(c *client, cmd command, start time.Duration, err error) {
	late := errors.Is(err, timeout{})
	switch {
	case errors.Is(err, fault.ErrConflict), errors.Is(err, fault.ErrNotFound), errors.Is(err, fault.ErrBusy) && cmd.terms.Try, late:
	case cmd.verb == "settle": // the nodes ask again, and the change must end
	case c.name == visitor:
		w.counts["expired ticket"]++
	case errors.Is(err, fault.ErrLockLost) && w.wasForced(cmd.name, start):
	case errors.Is(err, fault.ErrInvalid) && c.name == onlooker && cmd.held && (start < w.calmFrom || c.regrouped > start):
		w.counts["settling refused to an onlooker"]++ // a limit that the threat model states
	case w.halfWrittenByVisitor(cmd.name) && (errors.Is(err, fault.ErrNoQuorum) || errors.Is(err, fault.ErrInvalid)):
		w.counts["head set aside"]++ // so is this: the nodes that have it count as faulty
	case !errors.Is(err, fault.ErrLockLost) && !errors.Is(err, fault.ErrNoQuorum):
		w.violate("G2", "%v by %s failed: %v", cmd, c.name, err)
	case start < w.calmFrom, w.wasForced(cmd.name, start):
	case errors.Is(err, fault.ErrLockLost):
		w.violate("G4", "%s lost %s with no more than f nodes at fault: %v", c.name, cmd.name, err)
	default:
		w.violate("G2", "%v by %s failed with no more than f nodes at fault: %v", cmd, c.name, err)
	}
}
