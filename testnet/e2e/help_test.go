package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// section returns what a help has under a heading, up to the next blank line.
func section(help, heading string) string {
	_, text, _ := strings.Cut(help, "\n"+heading+":\n")
	text, _, _ = strings.Cut(text, "\n\n")
	return text
}

func TestEveryCommandsHelpHasAnExampleOfIt(t *testing.T) {
	t.Parallel()
	check(t, watchCommands())
	seen := 0
	var walk func(a actor, path ...string)
	walk = func(a actor, path ...string) {
		seen++
		help, command := a.ok(append(slices.Clone(path), "--help")...).stdout, strings.Join(append([]string{a.program}, path...), " ")
		examples, under := section(help, "Examples"), section(help, "Available Commands")
		if !strings.Contains(examples, command) {
			t.Errorf("the help of `%s` has no example of it", command)
		}
		for _, own := range regexp.MustCompile(command+`( [^|;)\n]*)`).FindAllStringSubmatch(examples, -1) {
			flags, _, _ := strings.Cut(own[1], " -- ")
			for _, flag := range regexp.MustCompile(` --[a-z-]+`).FindAllString(flags, -1) {
				if under == "" && !regexp.MustCompile(flag+`[ []`).MatchString(section(help, "Flags")+section(help, "Global Flags")) {
					t.Errorf("an example of `%s` has the unknown flag%s", command, flag)
				}
			}
		}
		for line := range strings.Lines(under) {
			if name := strings.Fields(line)[0]; name != "help" {
				walk(a, append(slices.Clone(path), name)...)
			}
		}
	}
	walk(at(t, t.TempDir()))
	walk(testnetCommand(t))
	if seen < 60 {
		t.Errorf("only %d commands were found", seen)
	}
}
