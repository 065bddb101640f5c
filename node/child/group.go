package child

import (
	"errors"
	"os"
	"syscall"
)

// group is a process group's id. The system does not reuse it while the group
// has a member, so it is safe to signal until alive has returned false.
type group int

// signal sends sig to every member. A member that has just ended, or that may
// not be signalled, is no error: alive decides when the group is gone.
func (g group) signal(sig os.Signal) {
	if number, ok := sig.(syscall.Signal); ok {
		_ = syscall.Kill(-int(g), number)
	}
}

// interrupt sends sig, and wakes stopped members so that they can act on it.
func (g group) interrupt(sig os.Signal) {
	g.signal(sig)
	g.signal(syscall.SIGCONT)
}

// alive reports whether any member can still run. Zombies cannot, and in a
// container without an init nobody ever reaps them.
func (g group) alive() bool {
	return !errors.Is(syscall.Kill(-int(g), 0), syscall.ESRCH) && !g.onlyZombies()
}
