package e2e

import (
	"context"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
)

// stubbornFamily is a child and a grandchild that outlast TERM. It prints their ids.
const stubbornFamily = `trap '' TERM; sleep 600 & trap 'echo got TERM >&2' TERM; echo "$$,$!"; wait; wait`

// states returns a line from ps for each of a comma list of processes that exists.
func states(t *testing.T, pids string) string {
	t.Helper()
	ps := exec.Command("ps", "-o", "stat=", "-p", pids)
	out, err := ps.Output()
	if ps.ProcessState.ExitCode() != 1 { // it found none
		check(t, err)
	}
	return strings.TrimSpace(string(out))
}

// living counts the states other than that of a dead process that nobody has reaped.
func living(states string) (n int) {
	for state := range strings.FieldsSeq(states) {
		if state[0] != 'Z' {
			n++
		}
	}
	return n
}

func TestSignalsReachTheCommandAndTheReleaseFollowsItsExit(t *testing.T) {
	t.Parallel()
	s := up(t)
	for name, sig := range map[string]syscall.Signal{
		"TERM": syscall.SIGTERM, "INT": syscall.SIGINT, "HUP": syscall.SIGHUP, "QUIT": syscall.SIGQUIT,
	} {
		// The command notes the signal, and exits only on a second one.
		holder := s.alice.start("lock", "job", "--ttl", "60s", "--", "sh", "-c",
			`ulimit -c 0; trap 'trap "exit 9" $0; echo "got $0"' $0; echo in; while :; do sleep 0.1; done`, name)
		holder.await(&holder.stdout, "in\n")
		holder.signal(sig).await(&holder.stdout, "got "+name)
		s.bob.fails(75, "lock", "job", "--try", "--", "true")

		s.bob.queue("job", "--ttl", "60s").signal(sig).wait().exits(128 + int(sig)).prints("")
		s.bob.seesLocks("job", "job alice held")

		holder.signal(sig).wait().exits(9)
		s.bob.ok("lock", "job", "--try", "--", "true")
	}

	holder := s.alice.start("lock", "job", "--", "sh", "-c", stubbornFamily)
	holder.await(&holder.stdout, "\n")
	family := strings.TrimSpace(holder.stdout.String())
	if n := living(states(t, family)); n != 2 {
		t.Fatalf("%d of the child and the grandchild run", n)
	}
	holder.signal(syscall.SIGKILL)
	eventually(t, "no child of a killed holder runs", func() bool { return living(states(t, family)) == 0 })
}

func TestExitCodeArgumentsInputAndTerminalPassThrough(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.ok("lock", "job", "--", "true")
	s.alice.fails(42, "lock", "job", "--", "sh", "-c", "exit 42")
	s.alice.fails(143, "lock", "job", "--", "sh", "-c", "kill -TERM $$")
	s.alice.fails(127, "lock", "job", "--", "no-such-program")
	s.alice.seesLocks("job")
	s.alice.piping("in\x00put").ok("lock", "job", "--", "sh", "-c", `printf '[%s]' "$@"; cat; echo aside >&2`, "sh", "two words", "", "--try", "--", "$HOME", "*").
		prints("[two words][][--try][--][$HOME][*]in\x00put").says("aside")

	ctx, cancel := context.WithTimeout(t.Context(), hung)
	defer cancel()
	cmd := exec.CommandContext(ctx, filepath.Join(bin, "quorate"), "lock", "job", "--",
		"/bin/sh", "-c", `[ -t 0 ] && [ -t 1 ] && [ -t 2 ] && read -r word </dev/tty && echo "heard $word"`)
	cmd.Env = s.alice.env
	terminal, err := pty.Start(cmd)
	check(t, err)
	defer func() { check(t, terminal.Close()) }()
	_, err = io.WriteString(terminal, "hello\n")
	check(t, err)
	screen, _ := io.ReadAll(terminal) // Linux reports the hang-up as an error
	if err := cmd.Wait(); err != nil || !strings.Contains(string(screen), "heard hello") {
		t.Errorf("on a terminal, the command showed %q and ended with %v", screen, err)
	}
}
