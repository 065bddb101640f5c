package compute

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// confine bounds the worker's memory, has it end with its node, and makes it the first to
// go if the machine runs short. The limit is on data, as Go reserves far more addresses.
func confine() error {
	return errors.Join(
		unix.Setrlimit(unix.RLIMIT_DATA, &unix.Rlimit{Cur: workerMemory, Max: workerMemory}),
		unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0),
		os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0))
}
