package child

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/quorate/quorate/node/client"
)

// stubborn ignores TERM, and so does the process that it starts.
const stubborn = `trap '' TERM; sleep 60 & echo ready; `

func TestExitCodes(t *testing.T) {
	plain := filepath.Join(t.TempDir(), "plain")
	if err := os.WriteFile(plain, []byte("text"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct {
		args []string
		want int
	}{
		"success":        {[]string{"true"}, 0},
		"failure":        {[]string{"sh", "-c", "exit 42"}, 42},
		"signalled":      {[]string{"sh", "-c", "kill -TERM $$"}, 143},
		"not on PATH":    {[]string{"no-such-program"}, 127},
		"no such file":   {[]string{plain + "-not"}, 127},
		"not executable": {[]string{plain}, 126},
		"a folder":       {[]string{filepath.Dir(plain)}, 126},
	} {
		t.Run(name, func(t *testing.T) { startHolder(t, nil, test.args...).exits(t, test.want) })
	}
}

func TestArgumentsInputAndFencesPassThrough(t *testing.T) {
	h := startHolder(t, strings.NewReader("input"), "sh", "-c",
		`printf '[%s]' "$@" "$QUORATE_FENCE" "$QUORATE_FENCES" "${QUORATE_GROUP-unset}"; cat`, "sh", "two words", "", "$HOME")
	h.exits(t, 0)
	if want := "[two words][][$HOME][7][7 9][]input"; h.String() != want {
		t.Errorf("got %q, want %q", h, want)
	}
}

func TestSignalsReachTheCommand(t *testing.T) {
	for name, sig := range map[string]syscall.Signal{
		"TERM": syscall.SIGTERM, "INT": syscall.SIGINT, "HUP": syscall.SIGHUP, "QUIT": syscall.SIGQUIT,
	} {
		t.Run(name, func(t *testing.T) {
			h, _ := startScript(t, "ulimit -c 0; trap 'exit 9' "+name+"; echo ready; while :; do sleep 0.1; done")
			h.signal(t, sig)
			h.exits(t, 9)
		})
	}
}

func TestSignalReachesAStoppedCommand(t *testing.T) {
	h, g := startScript(t, "echo ready; exec sleep 60")
	g.signal(syscall.SIGSTOP)
	h.signal(t, syscall.SIGTERM)
	h.exits(t, 143)
}

func TestKilledHolderTakesTheGroupAndTheSocket(t *testing.T) {
	h, g := startScript(t, `echo "$QUORATE_HOLDS"; trap '' TERM; sleep 60 & trap 'echo supervised' TERM; echo ready; wait; wait`)
	h.signal(t, syscall.SIGTERM)
	h.await(t, "supervised")
	inherited, err := parseEnclosures(strings.Split(h.String(), "\n")[1])
	if err != nil {
		t.Fatal(err)
	}
	group(h.cmd.Process.Pid).signal(syscall.SIGKILL)
	h.exits(t, -1)
	if !eventually(func() bool { return !g.alive() }) {
		t.Error("the group outlived its holder")
	}
	if !eventually(func() bool {
		_, err := os.Stat(filepath.Dir(inherited[0].Socket))
		return errors.Is(err, fs.ErrNotExist)
	}) {
		t.Error("the socket's folder outlived its holder")
	}
}

func TestLossSendsTermFirst(t *testing.T) {
	h, _ := startScript(t, "trap 'echo tidied; exit 0' TERM; echo ready; while :; do sleep 0.1; done")
	h.signal(t, syscall.SIGUSR1)
	h.exits(t, exitLost)
	h.await(t, "tidied")
	h.await(t, `"b" was lost`)
}

func TestLossKillsTheGroupBeforeTheLeaseEnds(t *testing.T) {
	h, g := startScript(t, stubborn+"wait")
	lost := time.Now()
	h.signal(t, syscall.SIGUSR1)
	h.exits(t, exitLost)
	if took := time.Since(lost); took >= remaining || g.alive() {
		t.Errorf("after %v of %v, alive = %v", took, remaining, g.alive())
	}
}

func TestLeftoversEndBeforeRunReturns(t *testing.T) {
	for name, script := range map[string]string{"obedient": "sleep 60 & echo ready; ", "stubborn": stubborn} {
		t.Run(name, func(t *testing.T) {
			h, g := startScript(t, script+"exit 3")
			h.exits(t, 3)
			if g.alive() {
				t.Error("the group outlived Run")
			}
		})
	}
}

func TestNothingStartsAfterALossOrASignal(t *testing.T) {
	ran := filepath.Join(t.TempDir(), "ran")
	ctx, lose := context.WithCancel(t.Context())
	defer lose()
	signals := make(chan os.Signal, 1)
	command := Command{Args: []string{"touch", ran}, Holds: []Hold{&fakeHold{name: "a", ctx: ctx}}, Signals: signals}

	signals <- syscall.SIGINT
	if code, err := command.Run(); code != 130 || err != nil {
		t.Errorf("after INT: %d, %v", code, err)
	}
	lose()
	if _, err := command.Run(); !errors.Is(err, client.ErrLockLost) {
		t.Errorf("after a loss: %v", err)
	}
	if _, err := os.Stat(ran); err == nil {
		t.Error("the command ran")
	}
}
