package cli

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Relax lets the system end this process's sleeps a little late. Whenever a server wakes, Go's
// monitor thread polls every 20 µs, and idle threads sleep for 3 µs before they steal work. That
// costs a busy node a tenth of its processor time. Input is not delayed.
func Relax() {
	const slack = time.Millisecond
	_, _, _ = syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(slack), 0) // a build with cgo goes without
}
