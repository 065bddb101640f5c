package e2e

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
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

// typing runs quorate on a terminal, answers each prompt, and returns what was shown and the exit code.
func (a actor) typing(answers []string, args ...string) (string, int) {
	a.t.Helper()
	cmd := exec.CommandContext(a.t.Context(), filepath.Join(bin, a.program), args...)
	cmd.Env = append([]string{"PATH=" + bin + ":" + os.Getenv("PATH")}, a.env...)
	terminal, err := pty.Start(cmd)
	check(a.t, err)
	var shown output
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(&shown, terminal) // it ends with an error once the command has gone
	}()
	for i, answer := range answers {
		eventually(a.t, "it asks", func() bool { return strings.Count(shown.String(), ": ") > i })
		_, err := terminal.WriteString(answer + "\r")
		check(a.t, err)
	}
	eventually(a.t, "it ends without asking again", func() bool {
		select {
		case <-copied:
			return true
		default:
			return false
		}
	})
	_ = cmd.Wait() // the exit code tells
	check(a.t, terminal.Close())
	return shown.String(), cmd.ProcessState.ExitCode()
}

func TestIdentityIsProtectedByAPassphrase(t *testing.T) {
	t.Parallel()
	s := up(t, "--nodes", "1", "--owners", "1")
	s.alice.put("doc", "the secret")
	plain := string(readFile(t, s.Home("alice"), "identity.key"))
	knowing := func(passphrase string) (actor, string) {
		file := filepath.Join(t.TempDir(), "passphrase")
		check(t, os.WriteFile(file, []byte(passphrase), 0o600))
		a := at(t, s.Home("alice"))
		a.env = append(a.env, "QUORATE_PASSPHRASE_FILE="+file)
		return a, file
	}
	types := func(code int, want string, answers []string, args ...string) {
		t.Helper()
		if shown, got := s.alice.typing(answers, args...); got != code || !strings.Contains(shown, want) || strings.Contains(shown, "sesame") {
			t.Fatalf("%v exits with %d, and shows %q", args, got, shown)
		}
	}
	s.alice.fails(2, "passphrase", "set").says("--from")
	types(2, "differ", []string{"open sesame", "open sesamy"}, "passphrase", "set")
	types(0, "new passphrase", []string{"open sesame", "open sesame"}, "passphrase", "set")
	private(t, filepath.Join(s.Home("alice"), "identity.key"))
	s.alice.fails(77, "get", "doc").says("QUORATE_PASSPHRASE_FILE")
	types(130, "", []string{"\x03"}, "get", "doc")
	types(0, "the secretthe secret", []string{"open sesame"}, "lock", "a", "--", "sh", "-c", "quorate get doc && quorate lock b -- quorate get doc")
	types(7, "the secretthe secret", []string{"open sesame"}, "exec", "--env", "X=doc", "--", "sh", "-c", `printf %s "$X"; quorate get doc; exit 7`)

	before, _ := knowing("\uFEFFopen sesame\r\n")
	after, file := knowing("another")
	before.ok("passphrase", "set", "--from", file)
	before.fails(77, "get", "doc").says("not the passphrase")
	after.ok("passphrase", "rm")
	if string(readFile(t, s.Home("alice"), "identity.key")) != plain {
		t.Error("the identity is not what it was")
	}
}
