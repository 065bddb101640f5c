package child

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// groupLeader starts a process in a new group. The parent-death signal covers
// the instant before the guard has learnt that group's id.
func groupLeader() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// onlyZombies reports whether the group has members and all have exited.
func (g group) onlyZombies() bool {
	entries, _ := os.ReadDir("/proc")
	found := false
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if id, err := syscall.Getpgid(pid); err != nil || group(id) != g {
			continue
		}
		status, err := os.ReadFile(filepath.Join("/proc", entry.Name(), "status"))
		// A process whose first thread has exited shows as a zombie while its others run.
		if err != nil || !bytes.Contains(status, []byte("\nState:\tZ")) || !bytes.Contains(status, []byte("\nThreads:\t1\n")) {
			return false
		}
		found = true
	}
	return found
}
