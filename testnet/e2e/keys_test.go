package e2e

import (
	"os"
	"path/filepath"
	"testing"
)

func TestRecoveryKeyIsSplitAmongCustodians(t *testing.T) {
	t.Parallel()
	admin, heir, key := at(t, t.TempDir()), at(t, t.TempDir()), filepath.Join(t.TempDir(), "key")
	with := func(args []string, parts ...string) []string {
		for _, part := range parts {
			args = append(args, "--recovery", key+part)
		}
		return args
	}
	nodes, initArgs := emptyNodes(admin, key, "a")
	admin.fails(2, append(initArgs, "--recovery-shares", "1/5")...).says("3/5")
	initArgs = append(initArgs, "--recovery-shares", "3/5")

	obstacle := filepath.Join(nodes[0].home, "node", "share.key")
	check(t, os.Mkdir(obstacle, 0o700))
	admin.fails(1, initArgs...).says(key+".5", "run the same command again")
	check(t, os.Remove(obstacle))
	admin.ok(initArgs...).says("any 3 of them")
	private(t, key+".1")
	if _, err := os.Stat(key); err == nil {
		t.Error("the whole key was written too")
	}

	admin.ok(with([]string{"recovery", "split", "--recovery-shares", "2/2", "-o", key + "-new"}, ".1", ".2", ".3")...)
	admin.ok(with([]string{"recovery", "check"}, "-new.1", "-new.2")...).prints(admin.status().Swarm + "\n")
	heir.ok("join", admin.line("invite"))
	heir.fails(2, with([]string{"admin", "reset"}, ".5", ".2")...).says("1 more")
	heir.ok(with([]string{"admin", "reset"}, ".5", ".2", ".4")...)
	heir.ok("grant", "admin", "read", "*")
	admin.fails(77, "grant", "admin", "write", "*")
}
