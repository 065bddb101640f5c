package policy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// The limits of one policy.
const (
	MaxText       = 32 << 10
	maxExtensions = 32
	maxBlocks     = 64
)

type verb uint8

// The read permissions and then the write permissions, each from the least. Deny is
// above hide alone.
const (
	hide verb = iota
	show
	require
	deny
	nowrite
	provide
	write
)

var verbs = map[string]verb{
	"hide": hide, "show": show, "require": require, "deny": deny, "nowrite": nowrite, "provide": provide, "write": write, "modify": write,
}

func (v verb) writes() bool { return v >= nowrite }

type rule struct {
	Citation
	verb      verb
	block     string
	extension string // empty if it is for all of them
	override  bool
}

// mention is a line that names an extension.
type mention struct {
	Citation
	name string
}

type placement struct {
	mention
	place Place
}

type edge struct {
	Citation
	from, to string
}

// document is one parsed policy.
type document struct {
	rules    []rule
	sections []mention // the <Extension> lines
	ordered  []mention // the names in order lines
	places   []placement
	edges    []edge
}

var (
	opening = regexp.MustCompile(`^<\s*extension\s+(\S+?)\s*>$`)
	closing = regexp.MustCompile(`^<\s*/\s*extension\s*>$`)
	word    = regexp.MustCompile(`^[a-z0-9_]([a-z0-9_.-]{0,62}[a-z0-9_])?$`)
	endings = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

type parser struct {
	document
	problems *Problems
	at       Citation
	section  *mention // the one that is open
}

// parse reads all the lines that it can, and reports the others.
func parse(s Source, problems *Problems) document {
	p := parser{problems: problems, at: Citation{File: s.File, Line: 1}}
	switch {
	case len(s.Text) > MaxText:
		problems.add(Error, 0, p.at, fmt.Sprintf("the policy is over the limit of %d KiB", MaxText>>10), "shorten it")
		return p.document
	case !utf8.ValidString(s.Text) || strings.ContainsRune(s.Text, 0):
		problems.add(Error, 0, p.at, "the policy is not UTF-8 text", "save it as UTF-8")
		return p.document
	}
	for i, line := range strings.Split(endings.Replace(strings.TrimPrefix(s.Text, "\ufeff")), "\n") {
		line, _, _ = strings.Cut(line, "#")
		line, _, _ = strings.Cut(line, "//")
		if line = strings.Join(strings.Fields(strings.TrimRight(line, "; \t")), " "); line != "" {
			p.at.Line, p.at.Text = i+1, line
			p.line(strings.ToLower(line))
		}
	}
	p.unclosed()
	return p.document
}

func (p *parser) fail(message, fix string) { p.problems.add(Error, 0, p.at, message, fix, p.at) }

func (p *parser) unclosed() {
	if s := p.section; s != nil {
		p.problems.add(Error, 0, s.Citation, "this section is never closed", "add </Extension> after its last rule", s.Citation)
	}
}

func (p *parser) line(line string) {
	keyword, rest, _ := strings.Cut(line, " ")
	switch open := opening.FindStringSubmatch(line); {
	case open != nil:
		p.unclosed()
		if p.section = (&mention{p.at, open[1]}); p.named(open[1]) {
			p.sections = append(p.sections, *p.section)
		}
	case closing.MatchString(line):
		if p.section == nil {
			p.fail("no section is open here", "remove this line, or add <Extension NAME> above its rules")
		}
		p.section = nil
	case line[0] == '<':
		p.fail("this is neither the start nor the end of a section", "write <Extension NAME> or </Extension>, on a line of its own")
	case keyword == "order":
		p.order(rest)
	case keyword == "at":
		p.place(rest)
	case keyword == "override":
		p.rule(rest, true)
	default:
		p.rule(line, false)
	}
}

func (p *parser) named(name string) bool {
	ok := word.MatchString(name)
	if !ok {
		p.fail(fmt.Sprintf("%.80q cannot name an extension", name), "use 1 to 64 ASCII letters, digits and _ . -, with -> or a comma between two names")
	}
	return ok
}

// order reads "a -> b, c -> d".
func (p *parser) order(list string) {
	if p.section != nil {
		p.fail("an order belongs to the whole policy", "move this line below </Extension>")
		return
	}
	if strings.Count(list, ",") >= maxExtensions {
		p.fail(fmt.Sprintf("this order names more than the limit of %d extensions", maxExtensions), "use fewer")
		return
	}
	var before []string
	for group := range strings.SplitSeq(list, "->") {
		var names []string
		for name := range strings.SplitSeq(group, ",") {
			if name = strings.TrimSpace(name); !p.named(name) {
				return
			}
			names, p.ordered = append(names, name), append(p.ordered, mention{p.at, name})
			for _, from := range before {
				p.edges = append(p.edges, edge{p.at, from, name})
			}
		}
		before = names
	}
}

func (p *parser) place(name string) {
	i := slices.IndexFunc(placeNames, func(place string) bool { return strings.TrimSuffix(place, "s") == strings.TrimSuffix(name, "s") })
	switch {
	case p.section == nil:
		p.fail("a place belongs to one extension", "move this line into its <Extension> section")
	case i < 0:
		p.fail(fmt.Sprintf("%.80q is not a place", name), "choose from "+strings.Join(placeNames, ", "))
	default:
		p.places = append(p.places, placement{mention{p.at, p.section.name}, Place(i)})
	}
}

func (p *parser) rule(text string, override bool) {
	keyword, block, _ := strings.Cut(text, " ")
	v, known := verbs[keyword]
	label, prefixed := strings.CutPrefix(block, blockPrefix)
	switch {
	case !known:
		p.fail(fmt.Sprintf("%.80q is not a keyword", keyword), "start the line with hide, show, require, deny, nowrite, provide, write, modify, override, order or at")
	case block == body && (v == require || v == deny || v == provide):
		p.fail("the body is always there, so "+keyword+" does not apply to it", "use hide, show, nowrite or modify")
	case block != body && (!prefixed || !word.MatchString(label)):
		p.fail(fmt.Sprintf("%.80q is not a block", block), "name one block, such as "+HashBlock+", or the body")
	default:
		r := rule{Citation: p.at, verb: v, block: block, override: override}
		if p.section != nil {
			r.extension = p.section.name
		}
		p.rules = append(p.rules, r)
	}
}
