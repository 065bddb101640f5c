package child

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// terminal lends the controlling terminal, if there is one, to the command's group.
type terminal struct {
	file *os.File // nil without a controlling terminal
	lent bool
}

func openTerminal() *terminal {
	file, _ := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	return &terminal{file: file}
}

// wantsTerminal reports whether sig stops a group for using the terminal from the background.
func wantsTerminal(sig syscall.Signal) bool {
	return sig == syscall.SIGTTIN || sig == syscall.SIGTTOU
}

// offer starts the command in the foreground if it is plainly interactive. In
// a pipeline our neighbours, such as a pager, may need the terminal themselves,
// so there the command gets it only when it asks.
func (t *terminal) offer(attr *syscall.SysProcAttr) {
	if t.belongsTo(group(syscall.Getpgrp())) && term.IsTerminal(syscall.Stdin) && term.IsTerminal(syscall.Stdout) {
		attr.Foreground, attr.Ctty = true, int(t.file.Fd())
		t.lent = true
	}
}

// stayAwake keeps job control from stopping this process, which would end the
// renewals while the command ran on. Ignored signals are inherited, so it is
// called after the command has started.
func (t *terminal) stayAwake() {
	signal.Ignore(syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)
}

func (t *terminal) foreground() (g group, ok bool) {
	if t.file == nil {
		return 0, false
	}
	id, err := unix.IoctlGetInt(int(t.file.Fd()), unix.TIOCGPGRP)
	return group(id), err == nil
}

func (t *terminal) setForeground(g group) error {
	return unix.IoctlSetPointerInt(int(t.file.Fd()), unix.TIOCSPGRP, int(g))
}

func (t *terminal) belongsTo(g group) bool {
	current, ok := t.foreground()
	return ok && current == g
}

// handTo makes g the foreground group, if the terminal is ours to give.
func (t *terminal) handTo(g group) bool {
	if t.belongsTo(group(syscall.Getpgrp())) && t.setForeground(g) == nil {
		t.lent = true
	}
	return t.belongsTo(g)
}

// close takes the terminal back, unless a living group such as the shell already has.
func (t *terminal) close() {
	if t.file == nil {
		return
	}
	if current, ok := t.foreground(); ok && t.lent && !current.alive() {
		_ = t.setForeground(group(syscall.Getpgrp())) // fails only after a hang-up
	}
	_ = t.file.Close()
}
