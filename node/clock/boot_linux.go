package clock

import (
	"os"

	"golang.org/x/sys/unix"
)

const sinceBoot = unix.CLOCK_BOOTTIME

// Boot returns a text that is different after each boot of the machine.
func Boot() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(id), err
}
