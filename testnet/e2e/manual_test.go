package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// installed returns the path of a program, and skips the test if that is missing. .ci/run
// installs them all, and fails without one.
func installed(t *testing.T, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		t.Skipf("this test needs %s on PATH: %v", program, err)
	}
	return path
}

// using returns the actor with another program.
func (a actor) using(program string) actor {
	a.t.Helper()
	var err error
	a.program, err = filepath.Rel(bin, installed(a.t, program))
	check(a.t, err)
	return a
}

func (a actor) with(env ...string) actor {
	a.env = slices.Concat(a.env, env)
	return a
}

// in returns the actor for a subtest.
func (a actor) in(t *testing.T) actor {
	a.t = t
	return a
}

func writeFile(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// blocks returns the text of a page's code blocks in one language.
func blocks(t *testing.T, page, language string) (text string) {
	t.Helper()
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(readFile(t, "../../docs", page), -1) {
		text += string(match[1])
	}
	if text == "" {
		t.Fatalf("%s has no %s block", page, language)
	}
	return text
}

// follows types a page's console blocks into one shell, in dir. Each command must print what
// the page shows, where "..." is any text within a line.
func (a actor) follows(page, dir string) {
	a.t.Helper()
	const separator = "\x1e"
	steps := strings.Split("\n"+blocks(a.t, page, "console"), "\n$ ")[1:]
	script := `cd "$0" || exit` + "\n"
	for _, step := range steps {
		command, _, _ := strings.Cut(step, "\n")
		script += fmt.Sprintf("%s\nprintf %s\n", command, separator)
	}
	r := a.using("bash").ok("-c", script, dir)
	for i, got := range strings.Split(r.stdout, separator)[:len(steps)] {
		command, want, _ := strings.Cut(strings.TrimSpace(steps[i]), "\n")
		if !regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(want), `\.\.\.`, ".*") + "$").MatchString(strings.TrimSpace(got)) {
			a.t.Errorf("%s: $ %s\n%s\nwant:\n%s\nstderr:\n%s", page, command, got, want, r.stderr)
		}
	}
}
