package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// contender is a `quorate lock` whose command, once in, stays until it is told to leave.
type contender struct{ *process }

func (a actor) contend(args ...string) contender {
	a.t.Helper()
	const stay = `trap 'exit 0' TERM; sleep 600 & echo "$QUORATE_FENCE,$QUORATE_GROUP"; wait`
	return contender{a.start(slices.Concat([]string{"lock"}, args, []string{"--", "sh", "-c", stay})...)}
}

// queue returns a contender that waits for name, once the nodes list it.
func (a actor) queue(name string, flags ...string) contender {
	a.t.Helper()
	before := len(a.locks(name))
	c := a.contend(append([]string{name}, flags...)...)
	c.await(&c.stderr, "waiting for")
	eventually(a.t, "the waiter is listed", func() bool { return len(a.locks(name)) > before })
	return c
}

func (c contender) isIn() bool { return c.stdout.String() != "" }

func (c contender) enters() contender {
	c.t.Helper()
	c.await(&c.stdout, "\n")
	return c
}

// leaves has the command exit with 0, which is the lock's code only if it was never lost.
func (c contender) leaves() {
	c.t.Helper()
	c.enters().signal(syscall.SIGTERM).wait().exits(0)
}

func (c contender) fence() uint64 {
	c.t.Helper()
	text, _, _ := strings.Cut(c.enters().stdout.String(), ",")
	fence, err := strconv.ParseUint(text, 10, 64)
	check(c.t, err)
	return fence
}

func (c contender) group() string {
	c.t.Helper()
	_, group, _ := strings.Cut(c.enters().stdout.String(), ",")
	return strings.TrimSpace(group)
}

// follows checks that the contender enters with a higher fence than an earlier one.
func (c contender) follows(earlier contender) contender {
	c.t.Helper()
	if c.fence() <= earlier.fence() {
		c.t.Errorf("fence %d follows %d", c.fence(), earlier.fence())
	}
	return c
}

func (p *process) hasEnded() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// request is a line of `quorate locks --json`.
type request struct {
	Name, User, State, Group string
	Fence                    uint64
	Durable                  bool
	Since                    time.Time
}

func (r request) String() string {
	text := strings.TrimSpace(fmt.Sprintln(r.Name, r.User, r.State, r.Group))
	if r.Durable {
		text += " durable"
	}
	return text
}

func (a actor) locks(prefix string) []request {
	a.t.Helper()
	return decode[request](a.ok("locks", prefix, "--json"))
}

// seesLocks checks that `quorate locks` shows exactly those lines, in that order.
func (a actor) seesLocks(prefix string, want ...string) []request {
	a.t.Helper()
	requests := a.locks(prefix)
	if !slices.EqualFunc(requests, want, func(r request, line string) bool { return r.String() == line }) {
		a.t.Fatalf("the locks under %q are %q, want %q", prefix, requests, want)
	}
	return requests
}
