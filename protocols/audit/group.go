package audit

import (
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// maxReuse is how many operations under one id are matched up across the nodes. Past
// that, each node's are lines of their own, so reuse costs no memory and hides nothing.
const maxReuse = 64

// group turns the rows under one key, in the order of the log, into operations. An
// honest user has only one. Otherwise each node's k-th belongs with the others' k-th.
type group struct {
	emit   func(*operation) error
	shared []*operation
	nodes  []progress
}

// progress is how far one node has come in a group.
type progress struct {
	last    *wire.Row
	current *operation
	count   int
}

// repeats reports whether a row was given before, or its batch shipped twice.
func (p *progress) repeats(r *wire.Row) bool {
	if p.last == nil || p.last.Incarnation != r.Incarnation {
		return false
	}
	return r.Place == p.last.Place || r.Seq <= p.last.Seq && Place(r.Place).Index() != Place(p.last.Place).Index()
}

func (g *group) add(r *wire.Row) error {
	p := &g.nodes[r.Node]
	if p.repeats(r) {
		return nil
	}
	p.last = r
	seen := sighting{
		node: quorum.Node(r.Node), stage: stage(r.Stage), version: r.Version, fence: r.Fence,
		wall: r.Wall, place: Place(r.Place), clock: r.Clock, epoch: r.Epoch,
	}
	if p.current == nil || p.current.isOver(seen, r.Renewal) {
		if err := g.leave(p); err != nil {
			return err
		}
		if p.count++; p.count <= len(g.shared) {
			p.current = g.shared[p.count-1]
		} else if p.current = (&operation{op: r.Op, name: r.Name, user: r.User}); p.count <= maxReuse {
			g.shared = append(g.shared, p.current)
		}
	}
	p.current.note(r, seen)
	return nil
}

// leave emits a node's current operation, if no other node can add to it.
func (g *group) leave(p *progress) error {
	if p.count > maxReuse {
		return g.emit(p.current)
	}
	return nil
}

// flush emits what is left, and starts the next group.
func (g *group) flush() error {
	for _, o := range g.shared {
		if err := g.emit(o); err != nil {
			return err
		}
	}
	for i := range g.nodes {
		if err := g.leave(&g.nodes[i]); err != nil {
			return err
		}
	}
	g.shared = g.shared[:0]
	clear(g.nodes)
	return nil
}
