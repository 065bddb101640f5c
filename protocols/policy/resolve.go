package policy

import (
	"fmt"
	"slices"
)

// grant is a permission, with the rules that decided it.
type grant struct {
	Permission
	reading, writing, needing Citation
}

// resolve gives an extension its permission on the body and on each block (class 1).
func (c *checker) resolve(e *extension) {
	for _, block := range append([]string{body}, c.blocks...) {
		g := grant{Read: block == body}
		if rules := c.contenders(e, block, false); len(rules) > 0 {
			least := c.least(e, rules)
			g.Read, g.reading = least.verb == show || least.verb == require, least.Citation
			for _, r := range rules {
				switch r.verb {
				case require:
					g.Needs, g.needing = Present, r.Citation
				case deny:
					g.Needs, g.needing = Absent, r.Citation
				}
			}
		}
		if rules := c.contenders(e, block, true); len(rules) > 0 {
			least := c.least(e, rules)
			g.Write, g.writing = Writing(least.verb-nowrite), least.Citation
		}
		e.grants[block] = g
		if isBuiltIn(e.name) {
			c.suffices(e, block, g)
		}
	}
}

// contenders returns the read or write rules on a block that no override displaces,
// one for each verb. The system's overrides go before the topic's, and one for the
// extension before one for all.
func (c *checker) contenders(e *extension, block string, writes bool) (rules []rule) {
	top := 0
	for source, list := range [][]rule{c.topic.rules, c.system.rules, ownRules(e.name)} {
		for _, r := range list {
			if r.block != block || r.verb.writes() != writes || r.extension != "" && r.extension != e.name {
				continue
			}
			rank := 0
			if r.override {
				if rank = 1 + 2*source; r.extension != "" {
					rank++
				}
			}
			if rank > top {
				top, rules = rank, nil
			}
			if rank == top && !slices.ContainsFunc(rules, func(o rule) bool { return o.verb == r.verb }) {
				rules = append(rules, r)
			}
		}
	}
	return rules
}

// least returns the least of the rules, and reports their conflicts.
func (c *checker) least(e *extension, rules []rule) rule {
	least := slices.MinFunc(rules, func(a, b rule) int { return int(a.verb) - int(b.verb) })
	fix := fmt.Sprintf("remove one of the two, or choose with `override %s` in <Extension %s>", least.Text, e.name)
	for i, a := range rules {
		for _, b := range rules[i+1:] {
			low, high := min(a.verb, b.verb), max(a.verb, b.verb)
			switch {
			case high == deny && low != hide:
				c.problems.add(Error, 1, e.Citation, fmt.Sprintf("%s has both `%s` and `%s`, and neither is the lesser", e.name, a.Text, b.Text),
					fmt.Sprintf("remove one of the two, or choose with `override deny %s` in <Extension %s>", a.block, e.name), a.Citation, b.Citation)
			case low == least.verb:
				message := fmt.Sprintf("%s has both `%s` and `%s`, and gets the lesser, `%s`", e.name, a.Text, b.Text, least.Text)
				if high == require || high == deny {
					message += "; the precondition is still checked"
				}
				c.problems.add(Warning, 1, e.Citation, message, fix, a.Citation, b.Citation)
			}
		}
	}
	return least
}

// suffices holds a permission against what the code of a built-in extension does.
func (c *checker) suffices(e *extension, block string, g grant) {
	own := builtins[e.name]
	fail := func(cause Citation, verb, what string) {
		c.problems.add(Error, 1, e.Citation, fmt.Sprintf("%s cannot work under `%s`", e.name, cause.Text),
			fmt.Sprintf("remove that rule, or add `override %s %s` to <Extension %s>", verb, block, e.name),
			cause, Citation{File: "built-in " + e.name, Text: what + " " + block})
	}
	if !g.Read && slices.Contains(own.reads, block) {
		fail(g.reading, "show", "it reads")
	}
	switch needed := slices.Contains(own.writes, block); {
	case needed && g.Write == NoWrite, block == own.removes && g.Write == Provide:
		fail(g.writing, "write", "it changes")
	case g.Write == Provide && block != own.sets:
		fail(g.writing, "nowrite", "it never writes")
	}
}
