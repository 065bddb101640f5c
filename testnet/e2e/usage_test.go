package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMisuseExitsWithTwoAndSaysWhatToDo(t *testing.T) {
	t.Parallel()
	s := up(t, "--nodes", "1")
	for command, advice := range map[string]string{
		"":                                   "Usage",
		"user":                               "Usage",
		"gte doc":                            "did you mean `quorate get`",
		"get":                                "usage: quorate get NAME",
		"get a b":                            "usage: quorate get NAME",
		"get doc --loud":                     "quorate get --help",
		"get doc --version -1":               "--version",
		"get doc --timeout soon":             "--timeout",
		"get doc --timeout 0":                "more than zero",
		"lock job true":                      "then --",
		"lock job --":                        "then --",
		"lock job --ttl 999ms -- true":       "from 1s to 60s",
		"lock job --ttl 61s -- true":         "from 1s to 60s",
		"lock job --read --group g -- true":  "--read",
		"grant carol fly *":                  "choose from read,write",
		"grant carol read app/*":             `write "app/"`,
		"grant carol read * --for 0s":        "more than zero",
		"user add dave not-an-id":            "quorate id",
		"join not-a-token":                   "quorate invite",
		"init a=b":                           "--recovery",
		"init --recovery absent/key address": "NAME=ADDRESS",
		"node --log-level loud":              "debug, info",
	} {
		s.admin.fails(2, strings.Fields(command)...).says(advice)
	}
	if help := s.admin.ok("--help").stdout; !strings.Contains(help, "history") {
		t.Errorf("the help lacks a command:\n%s", help)
	}
}

func TestIdentityIsMadeOnceAndDamageIsReported(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "new")
	dave := at(t, dir)
	dave.fails(1, "get", "doc").says("quorate id")
	rivals := []*process{dave.start("id"), dave.start("id"), dave.start("id")}
	id := dave.line("id")
	for _, p := range rivals {
		p.wait().exits(0).prints(id + "\n")
	}
	dave.ok("id", "--json").prints(`{"id":"` + id + `"}` + "\n")

	check(t, os.WriteFile(filepath.Join(dir, "roster"), []byte("damaged"), 0o600))
	dave.fails(65, "get", "doc").says("quorate join")
	check(t, os.WriteFile(filepath.Join(dir, "identity.key"), []byte("damaged"), 0o600))
	dave.fails(65, "id").says("not an identity")
}
