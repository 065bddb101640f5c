package clock

import "golang.org/x/sys/unix"

const sinceBoot = unix.CLOCK_MONOTONIC

// Boot returns a text that is different after each boot of the machine.
func Boot() (string, error) { return unix.Sysctl("kern.bootsessionuuid") }
