// Package policy reads the policies that say what each extension may do to an event,
// and checks them before anything runs. It follows Shand and Rashbass, "Security for
// Middleware Extensions" (MidSec 2008).
package policy

import (
	"fmt"
	"slices"
	"strings"
)

// Source is the text of a policy, and the name by which problems refer to it.
type Source struct{ File, Text string }

// Place is where an extension runs. An event passes the places in this order.
type Place uint8

// The places.
const (
	Publisher Place = iota
	Nodes
	Subscriber
)

var placeNames = []string{"publisher", "nodes", "subscriber"}

func (p Place) String() string { return placeNames[p] }

// Presence is what is known or demanded of a block.
type Presence uint8

// Maybe is the union of the other two. Zero demands nothing.
const (
	Absent Presence = 1 << iota
	Present
	Maybe = Absent | Present
)

// Writing is a write permission. They are ordered from the least.
type Writing uint8

// The write permissions.
const (
	NoWrite Writing = iota
	Provide         // must be written
	Write           // may be set, replaced or removed
)

// Permission is what one extension may do with one block, or with the body. The zero
// value is (hide, nowrite).
type Permission struct {
	Read  bool
	Write Writing
	// Needs is the precondition: Present for require, and Absent for deny.
	Needs Presence
}

// Step is one extension, with all its rules resolved.
type Step struct {
	Name   string
	Place  Place
	Body   Permission
	Blocks map[string]Permission
}

// Plan is a policy that passed, with its steps in an order that it allows. It never changes.
type Plan struct{ Steps []Step }

// Runs reports whether the plan has that extension.
func (p *Plan) Runs(name string) bool {
	return slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Name == name })
}

// Severity says what a problem means for its policy.
type Severity string

// Only an Error keeps a policy from being used.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	// Deferred is a check that is left to run time.
	Deferred Severity = "deferred"
	Note     Severity = "note"
)

// Citation is one line of a policy.
type Citation struct {
	File string `json:"file"`
	// Line is zero in a policy that is built in.
	Line int    `json:"line"`
	Text string `json:"text"`
}

func (c Citation) where() string {
	if c.Line == 0 {
		return c.File
	}
	return fmt.Sprintf("%s:%d", c.File, c.Line)
}

// Problem is one finding of a check.
type Problem struct {
	Severity Severity `json:"severity"`
	// Class is 1 for permissions, 2 for order, 3 for run time, and 0 for anything else.
	Class   int    `json:"class"`
	File    string `json:"file"`
	Line    int    `json:"line"`
	Message string `json:"message"`
	// Rules are the lines in conflict.
	Rules []Citation `json:"rules"`
	Fix   string     `json:"fix"`
}

// String returns several lines, the first in the form that compilers use.
func (p Problem) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s: %s", Citation{File: p.File, Line: p.Line}.where(), p.Severity)
	if p.Class != 0 {
		fmt.Fprintf(&b, " (class %d)", p.Class)
	}
	b.WriteString(": " + p.Message)
	for _, c := range p.Rules {
		fmt.Fprintf(&b, "\n    %s: %s", c.where(), c.Text)
	}
	b.WriteString("\n    fix: " + p.Fix)
	return b.String()
}

// Problems is all that a check found.
type Problems []Problem

// Errors returns those that keep the policy from being used.
func (ps Problems) Errors() Problems {
	return slices.DeleteFunc(slices.Clone(ps), func(p Problem) bool { return p.Severity != Error })
}

func (ps Problems) String() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// add places a problem at the first of its rules that is in a file, or else at home.
func (ps *Problems) add(severity Severity, class int, home Citation, message, fix string, rules ...Citation) {
	if i := slices.IndexFunc(rules, func(c Citation) bool { return c.Line != 0 }); i >= 0 {
		home = rules[i]
	}
	*ps = append(*ps, Problem{severity, class, home.File, home.Line, message, append([]Citation{}, rules...), fix})
}
