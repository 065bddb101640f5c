package policy

import (
	"cmp"
	"fmt"
	"slices"
)

// extension is one that a topic runs.
type extension struct {
	mention // where it is first named
	place   Place
	leads   bool // it runs first at its place
	grants  map[string]grant
	// after holds a bit for each extension that must run before this one, and stated
	// for each that the policy puts before it, even at a later place.
	after, stated uint64
}

type checker struct {
	topic, system document
	extensions    []*extension
	blocks        []string
	problems      Problems
}

// Check combines a topic's policy with the system-wide one and with those of the
// extensions that are built in. It returns every problem, and a plan unless one of
// them is an error. Either text may be empty.
func Check(topic, system Source) (*Plan, Problems) {
	c := new(checker)
	c.topic, c.system = parse(topic, &c.problems), parse(system, &c.problems)
	var plan Plan
	if c.gather(topic.File) {
		for _, e := range c.extensions {
			c.resolve(e)
		}
		order := c.order()
		for _, block := range c.blocks {
			c.trace(block, order)
		}
		c.traceBody()
		for _, i := range order {
			plan.Steps = append(plan.Steps, c.extensions[i].step())
		}
		c.advise(&plan)
	}
	slices.SortStableFunc(c.problems, func(a, b Problem) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
	if len(c.problems.Errors()) > 0 {
		return nil, c.problems
	}
	return &plan, c.problems
}

// Syntax returns the lines of a policy that cannot be read. Whatever else is wrong with a
// system-wide one shows only with a topic, in [Check].
func Syntax(s Source) (problems Problems) {
	parse(s, &problems)
	return problems
}

func (c *checker) index(name string) int {
	return slices.IndexFunc(c.extensions, func(e *extension) bool { return e.name == name })
}

// gather lists the extensions, edges and blocks. It reports whether they are within the limits.
func (c *checker) gather(file string) bool {
	line := c.topic.sections
	if len(c.topic.ordered) > 0 {
		line = nil
	} else if len(line) == 0 {
		for _, name := range defaultOrder {
			line = append(line, mention{Citation{File: file, Text: "the default order"}, name})
		}
	}
	for i, m := range slices.Concat(line, c.topic.sections, c.topic.ordered, c.system.ordered) {
		if c.index(m.name) >= 0 {
			continue
		}
		if len(c.extensions) == maxExtensions {
			c.problems.add(Error, 0, m.Citation, fmt.Sprintf("a topic runs at most %d extensions", maxExtensions), "use fewer", m.Citation)
			return false
		}
		if 0 < i && i < len(line) {
			c.topic.edges = append(c.topic.edges, edge{m.Citation, c.extensions[len(c.extensions)-1].name, m.name})
		}
		c.add(m)
	}
	// Whoever encrypts means subscribers to decrypt, before they do anything else.
	if i := c.index(Encryption); i >= 0 && c.index(Decryption) < 0 {
		c.add(mention{c.extensions[i].Citation, Decryption})
		c.extensions[c.index(Decryption)].leads = true
	}
	c.blocks = []string{HashBlock, EncryptedBlock}
	for _, r := range slices.Concat(c.topic.rules, c.system.rules) {
		if r.block == body || slices.Contains(c.blocks, r.block) {
			continue
		}
		if c.blocks = append(c.blocks, r.block); len(c.blocks) > maxBlocks {
			c.problems.add(Error, 0, r.Citation, fmt.Sprintf("a topic has at most %d blocks", maxBlocks), "use fewer", r.Citation)
			return false
		}
	}
	return true
}

func (c *checker) add(m mention) {
	own, placed := builtins[m.name]
	e := &extension{mention: m, place: own.place, grants: map[string]grant{}}
	first := Citation{File: "built-in " + m.name, Text: "at " + own.place.String()}
	for _, p := range slices.Concat(c.system.places, c.topic.places) {
		switch {
		case p.name != m.name:
		case !placed:
			e.place, first, placed = p.place, p.Citation, true
		case p.place != e.place:
			c.problems.add(Error, 1, m.Citation, m.name+" cannot run in two places", "remove this line", p.Citation, first)
		}
	}
	c.extensions = append(c.extensions, e)
}

func (e *extension) step() Step {
	s := Step{Name: e.name, Place: e.place, Body: e.grants[body].Permission, Blocks: map[string]Permission{}}
	for block, g := range e.grants {
		if block != body && g.Permission != (Permission{}) {
			s.Blocks[block] = g.Permission
		}
	}
	return s
}

// advise says what a policy leaves out or relies on.
func (c *checker) advise(plan *Plan) {
	for _, e := range c.extensions {
		if !isBuiltIn(e.name) {
			c.problems.add(Note, 0, e.Citation, e.name+" is not built in, so events fail at the "+e.place.String()+" without its code",
				"check the spelling, or register it through the Go API", e.Citation)
		}
	}
	if len(plan.Steps) == 0 {
		return
	}
	if first := c.extensions[0].Citation; !plan.Runs(Encryption) {
		c.problems.add(Note, 0, first, "nothing encrypts this topic, so nodes can read and store its bodies", "add "+Encryption+" as the publisher's last extension")
	}
}
