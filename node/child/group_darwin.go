package child

import (
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// stateZombie is SZOMB of sys/proc.h.
const stateZombie = 5

// groupLeader starts a process in a new group.
func groupLeader() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}

// onlyZombies reports whether every member of the group has exited.
func (g group) onlyZombies() bool {
	members, err := unix.SysctlKinfoProcSlice("kern.proc.pgrp", int(g))
	return err == nil && !slices.ContainsFunc(members, func(member unix.KinfoProc) bool {
		return member.Proc.P_stat != stateZombie
	})
}
