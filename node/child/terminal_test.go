package child

import (
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/creack/pty"
)

// session is a shell script on a terminal of its own, in which "hold" stands for quorate lock.
type session struct {
	*transcript
	keyboard io.Writer
}

func startSession(t *testing.T, script string) session {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", "-c", `hold() { `+holderRole+`=1 "$0" "$@"; }; `+script, os.Args[0])
	tty, err := pty.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	s := session{transcript: new(transcript), keyboard: tty}
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(s.transcript, tty)
	}()
	t.Cleanup(func() {
		_ = tty.Close()
		_ = cmd.Wait()
		<-copied
	})
	return s
}

func (s session) press(t *testing.T, keys string) {
	t.Helper()
	if _, err := io.WriteString(s.keyboard, keys); err != nil {
		t.Fatal(err)
	}
}

func TestTerminalIsLentAndTakenBack(t *testing.T) {
	for name, command := range map[string]string{
		"interactive":   `hold sh -c 'read a; echo "inner $a"'`,
		"in a pipeline": `echo | hold sh -c 'read a </dev/tty; echo "inner $a"' | cat`,
		"failed start":  `hold /dev/null; read a; echo "inner $a"`,
	} {
		t.Run(name, func(t *testing.T) {
			s := startSession(t, command+`; read b; echo "outer $b"`)
			s.press(t, "one\n")
			s.await(t, "inner one")
			s.press(t, "two\n")
			s.await(t, "outer two")
		})
	}
}

func TestControlCReachesTheCommand(t *testing.T) {
	s := startSession(t, `hold sh -c 'echo ready; read a'; echo "exit $?"`)
	s.await(t, "ready")
	s.press(t, "\x03")
	s.await(t, "exit 130")
}

func TestControlZDoesNotSuspendAHolder(t *testing.T) {
	s := startSession(t, `hold sh -c 'echo ready; read a; echo "inner $a"'`)
	s.await(t, "ready")
	s.press(t, "\x1a")
	s.await(t, "cannot be suspended")
	s.press(t, "one\n")
	s.await(t, "inner one")
}

func TestBackgroundJobGetsTheTerminalAfterFg(t *testing.T) {
	s := startSession(t, `set -m; hold sh -c 'echo ready; read a; echo "inner $a"' & read b; echo "outer $b"; fg`)
	s.await(t, "ready")
	s.press(t, "one\n")
	s.await(t, "outer one")
	s.press(t, "two\n")
	s.await(t, "inner two")
}
