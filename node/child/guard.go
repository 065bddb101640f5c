package child

import (
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"syscall"
)

// guardScript reads a group's id, then waits for its input to end, which the
// system sees to however this process dies. It is a shell because a second copy
// of this program would take many times longer to start.
const guardScript = `trap '' HUP INT QUIT TERM
if read -r group; then
	read -r _
	kill -s KILL -- "-$group"
fi
rm -f -- "$1"
rmdir -- "$2"`

// guard is a process that kills the command's group, and removes the socket,
// if this process dies first.
type guard struct {
	cmd      *exec.Cmd
	lifeline io.Writer
}

func startGuard(socket string) (*guard, error) {
	cmd := exec.Command("/bin/sh", "-c", guardScript, "quorate-lock-guard", socket, filepath.Dir(socket))
	cmd.Env = []string{"PATH=/usr/bin:/bin"}
	// In a session of its own, it survives a KILL sent to our whole group.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	lifeline, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start /bin/sh, which ends the command if quorate is killed: %w", err)
	}
	return &guard{cmd: cmd, lifeline: lifeline}, nil
}

// watch names the group to kill. A command that has no guard must not run.
func (gd *guard) watch(g group) {
	if _, err := fmt.Fprintln(gd.lifeline, int(g)); err != nil {
		g.signal(syscall.SIGKILL)
	}
}

// dismiss ends the guard before it can act on an id that may be reused.
func (gd *guard) dismiss() {
	_ = gd.cmd.Process.Kill()
	_ = gd.cmd.Wait()
}
