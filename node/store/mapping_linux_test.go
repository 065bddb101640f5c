package store

import (
	"bytes"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// mapping returns a field of the one mapping of a file in dir with that extension.
func mapping(t *testing.T, dir, ext, field string) string {
	all, err := os.ReadFile("/proc/self/smaps")
	check(t, err)
	match := regexp.MustCompile(regexp.QuoteMeta(dir) + `/\d+\` + ext + `\n(?s:.*?)\n` + field + `: +(.*)`).FindSubmatch(all)
	if match == nil {
		t.Fatalf("no %s file is mapped", ext)
	}
	return string(match[1])
}

func TestLogsAreNotReadAheadAndLargeValuesLeaveMemory(t *testing.T) {
	dir := t.TempDir()
	s, value := openStore(t, dir), string(bytes.Repeat([]byte("value"), 1<<20))
	check(t, s.Write(set("large", value)))
	for range 2 {
		wantValue(t, s, "large", value)
	}
	if resident, err := strconv.Atoi(strings.TrimSuffix(mapping(t, dir, valueExt, "Rss"), " kB")); err != nil || resident > 1024 {
		t.Errorf("%d KiB of the value log are in memory, %v", resident, err)
	}
	for _, ext := range []string{memExt, valueExt} {
		if flags := mapping(t, dir, ext, "VmFlags"); !strings.Contains(flags, " rr") {
			t.Errorf("the %s file has the flags %s", ext, flags)
		}
	}
}
