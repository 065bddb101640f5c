package repo

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan  = regexp.MustCompile("`[^`]*`")
	link      = regexp.MustCompile(`\]\(([^)\s]*)[^)]*\)`)
	heading   = regexp.MustCompile(`(?m)^#+ +(.*?) *$`)
	notInSlug = regexp.MustCompile(`[^\pL\pN _-]`)
)

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := fs.ReadFile(root, name)
	check(t, err)
	return string(text)
}

// links returns the targets of a page's links and images.
func links(t *testing.T, page string) (targets []string) {
	t.Helper()
	prose := codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(read(t, page), ""), "")
	for _, match := range link.FindAllStringSubmatch(prose, -1) {
		targets = append(targets, match[1])
	}
	return targets
}

// anchors names a page's headings as GitHub does.
func anchors(t *testing.T, page string) (names []string) {
	t.Helper()
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(read(t, page), ""), -1) {
		slug := strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(link.ReplaceAllString(match[1], "")), ""), " ", "-")
		name := slug
		for i := 1; slices.Contains(names, name); i++ {
			name = fmt.Sprint(slug, "-", i)
		}
		names = append(names, name)
	}
	return names
}

func TestLinksAndAnchorsResolve(t *testing.T) {
	for _, page := range files(t, ".md") {
		for _, target := range links(t, page) {
			if strings.Contains(target, "://") {
				continue
			}
			file, anchor, anchored := strings.Cut(target, "#")
			if file == "" {
				file = path.Base(page)
			}
			file = path.Join(path.Dir(page), file)
			if _, err := fs.Stat(root, file); err != nil {
				t.Errorf("%s links to %s: %v", page, target, err)
			} else if anchored && !slices.Contains(anchors(t, file), anchor) {
				t.Errorf("%s links to %s, but that page has only %v", page, target, anchors(t, file))
			}
		}
	}
}

func TestREADMELinksToEveryPage(t *testing.T) {
	listed := links(t, "README.md")
	for _, page := range files(t, ".md") {
		if dir := path.Dir(page); (dir == "." || dir == "docs") && page != "README.md" && !slices.Contains(listed, page) {
			t.Errorf("the README has no link to %s", page)
		}
	}
}

// The README's sh blocks build and test, which no test can afford. Its console block is run in e2e.
func TestCIRunsTheREADMEsCommands(t *testing.T) {
	script := read(t, ".ci/run")
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(read(t, "README.md"), -1)
	if len(blocks) == 0 {
		t.Fatal("the README has no sh block")
	}
	for _, block := range blocks {
		for line := range strings.Lines(block[1]) {
			command, _, _ := strings.Cut(line, "#")
			if command = strings.TrimSpace(command); !regexp.MustCompile(`(?m)^(\w+=\S* )*` + regexp.QuoteMeta(command) + `$`).MatchString(script) {
				t.Errorf(".ci/run does not run %q", command)
			}
		}
	}
}
