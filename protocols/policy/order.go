package policy

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
)

func has(set uint64, i int) bool { return set>>i&1 != 0 }

// order builds the graph, and returns the extensions in one order that it allows. It
// leaves out an edge that would close a cycle.
func (c *checker) order() []int {
	var kept []edge
	for _, ed := range slices.Concat(c.system.edges, c.topic.edges) {
		from, to := c.index(ed.from), c.index(ed.to)
		switch {
		case has(c.extensions[to].stated, from):
		case from == to || has(c.extensions[from].stated, to):
			rules := []Citation{ed.Citation}
			if i := slices.IndexFunc(kept, func(o edge) bool {
				return o.from == ed.to && (o.to == ed.from || has(c.extensions[from].stated, c.index(o.to)))
			}); i >= 0 {
				rules = append(rules, kept[i].Citation)
			}
			c.problems.add(Error, 2, ed.Citation, fmt.Sprintf("%s would run both before and after %s", ed.from, ed.to), "break the cycle", rules...)
		default:
			kept = append(kept, ed)
			for i, e := range c.extensions {
				if i == to || has(e.stated, to) {
					e.stated |= c.extensions[from].stated | 1<<from
				}
			}
		}
	}
	order := make([]int, len(c.extensions))
	for i, e := range c.extensions {
		order[i] = i
		for j, o := range c.extensions {
			if o.place < e.place || o.place == e.place && (has(e.stated, j) || o.leads && o != e) {
				e.after |= 1 << j
			}
		}
	}
	// Whatever runs before an extension has fewer before itself.
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Compare(bits.OnesCount64(c.extensions[a].after), bits.OnesCount64(c.extensions[b].after))
	})
	return order
}

// effect is what an extension leaves of a block. It is zero if that is as it was.
type effect struct {
	leaves Presence
	cause  Citation
	writes bool // it does more than check
}

// trace follows one block along the graph, and holds each precondition against all
// that the block can be at that point (classes 2 and 3).
func (c *checker) trace(block string, order []int) {
	effects := make([]effect, len(c.extensions))
	for i, e := range c.extensions {
		switch g := e.grants[block]; {
		case g.Write == NoWrite:
		case builtins[e.name].removes == block:
			effects[i] = effect{Absent, g.writing, true}
		case g.Write == Provide:
			effects[i] = effect{Present, g.writing, true}
		default:
			effects[i] = effect{Maybe, g.writing, true}
		}
	}
	for _, i := range order {
		e := c.extensions[i]
		g := e.grants[block]
		if g.Needs == 0 {
			continue
		}
		state, culprit := c.before(i, effects, g.Needs)
		// The order may put a writer after e whose place makes it run before.
		later := slices.IndexFunc(order, func(j int) bool { return effects[j].writes && has(c.extensions[j].stated, i) })
		switch misplaced := later >= 0 && c.extensions[order[later]].place < e.place; {
		case state&g.Needs == 0 && g.Needs == Absent:
			o := c.extensions[culprit]
			c.problems.add(Error, 2, e.Citation, fmt.Sprintf("%s denies %s, but it is always there after %s", e.name, block, o.name),
				fmt.Sprintf("run %s before %s, as in `order %[1]s -> %[2]s`, or remove one of the two rules", e.name, o.name), g.needing, effects[culprit].cause)
		case state&g.Needs == 0 || misplaced && g.Needs == Present && !c.preceded(i, effects):
			c.unprovided(i, block, effects, culprit)
		case state == Maybe:
			rules := []Citation{g.needing}
			if culprit < 0 {
				culprit = c.writer(i, effects)
			}
			rules = append(rules, effects[culprit].cause)
			c.problems.add(Deferred, 3, e.Citation,
				fmt.Sprintf("whether %s finds %s depends on %s, so it is checked for each event at run time", e.name, block, c.extensions[culprit].name),
				"none is needed; to settle it now, use provide in place of write, and put the two in an order", rules...)
			if !effects[i].writes {
				effects[i] = effect{leaves: g.Needs, cause: g.needing}
			}
		}
	}
}

// traceBody finds changes of the body that come too late for the built-in extensions.
func (c *checker) traceBody() {
	hashing, encrypting, checking := c.index(AddHash), c.index(Encryption), c.index(CheckHash)
	for i, e := range c.extensions {
		g := e.grants[body]
		switch {
		case isBuiltIn(e.name) || g.Write == NoWrite || e.place == Nodes:
		case encrypting >= 0 && e.place == Publisher && !has(c.extensions[encrypting].after, i):
			c.problems.add(Warning, 2, e.Citation, fmt.Sprintf("%s may run after %s, where it finds no body and subscribers see none of its changes", e.name, Encryption),
				fmt.Sprintf("run it earlier, as in `order %s -> %s`", e.name, Encryption), g.writing, Citation{File: "built-in " + Encryption, Text: "it empties the body"})
		case hashing >= 0 && checking >= 0 && !has(c.extensions[hashing].after, i) && !has(e.after, checking):
			c.problems.add(Deferred, 3, e.Citation, fmt.Sprintf("%s may change the body after %s, and %s stops each event in which it does", e.name, AddHash, CheckHash),
				fmt.Sprintf("run %s before %s, or at the subscriber after %s", e.name, AddHash, CheckHash), g.writing, Citation{File: "built-in " + CheckHash, Text: "it needs the body that was hashed"})
		}
	}
}

// reaches reports whether what j does can be seen by i. Nodes cannot change what a
// publisher has signed, so their work stays with them.
func (c *checker) reaches(j, i int) bool {
	from, to := c.extensions[j], c.extensions[i]
	return i != j && !has(from.after, i) && (from.place != Nodes || to.place == Nodes)
}

// before returns all that a block can be when i starts, over every order that the graph
// allows. The culprit is an extension that can leave it otherwise than needed, or -1.
func (c *checker) before(i int, effects []effect, needs Presence) (state Presence, culprit int) {
	var certain, overtaken uint64
	for j, o := range c.extensions {
		if effects[j].leaves != 0 && c.reaches(j, i) && has(c.extensions[i].after, j) {
			certain, overtaken = certain|1<<j, overtaken|o.after
		}
	}
	if culprit = -1; certain == 0 {
		state = Absent
	}
	for j, effect := range effects {
		if has(certain&^overtaken, j) || effect.writes && c.reaches(j, i) && !has(certain, j) {
			if state |= effect.leaves; effect.leaves != needs {
				culprit = j
			}
		}
	}
	return state, culprit
}

// preceded reports whether a writer reaches i that the policy does not put after it.
func (c *checker) preceded(i int, effects []effect) bool {
	for j, effect := range effects {
		if effect.writes && c.reaches(j, i) && !has(c.extensions[j].stated, i) {
			return true
		}
	}
	return false
}

// writer returns another extension that writes the block, one that reaches i if it can; or -1.
func (c *checker) writer(i int, effects []effect) int {
	found := -1
	for j, effect := range effects {
		if j != i && effect.writes && effect.leaves != Absent && (found < 0 || c.reaches(j, i)) {
			found = j
		}
	}
	return found
}

func (c *checker) unprovided(i int, block string, effects []effect, culprit int) {
	e := c.extensions[i]
	message := fmt.Sprintf("%s requires %s, but no extension before it provides or writes that block", e.name, block)
	fix, rules := fmt.Sprintf("run an extension with `provide %s` before %s", block, e.name), []Citation{e.grants[block].needing}
	switch writer := c.writer(i, effects); {
	case culprit >= 0:
		o := c.extensions[culprit]
		message = fmt.Sprintf("%s requires %s, but it is never there after %s", e.name, block, o.name)
		fix, rules = fmt.Sprintf("run %s before %s, or remove one of the two rules", e.name, o.name), append(rules, effects[culprit].cause)
	case writer >= 0:
		o := c.extensions[writer]
		fix, rules = fmt.Sprintf("run %s before %s, as in `order %[1]s -> %[2]s`", o.name, e.name), append(rules, effects[writer].cause)
		if o.place > e.place || o.place == Nodes && e.place == Subscriber {
			fix = fmt.Sprintf("what %s writes at the %s never reaches the %s: run it at the publisher", o.name, o.place, e.place)
		}
	default:
		for name, own := range builtins {
			if own.sets == block && c.index(name) < 0 {
				fix += ", such as " + name
			}
		}
	}
	c.problems.add(Error, 2, e.Citation, message, fix, rules...)
}
