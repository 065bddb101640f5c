package repo

import (
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestEachGuaranteeNamesTestsThatExist(t *testing.T) {
	var covered []string
	for line := range strings.Lines(read(t, "docs/guarantees.md")) {
		for _, named := range regexp.MustCompile("`(Test\\w+)`(?: \\| | in )`([\\w/]+)`").FindAllStringSubmatch(line, -1) {
			sources, err := fs.Glob(root, named[2]+"/*_test.go")
			check(t, err)
			if !slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(read(t, source), "\nfunc "+named[1]+"(") }) {
				t.Errorf("%s has no %s", named[2], named[1])
			}
			covered = append(covered, regexp.MustCompile(`\bG\d+\b`).FindAllString(line, -1)...)
		}
	}
	for g := 1; g <= 12; g++ {
		if !slices.Contains(covered, fmt.Sprint("G", g)) {
			t.Errorf("G%d names no test", g)
		}
	}
}
