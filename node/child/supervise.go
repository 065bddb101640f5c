package child

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

const (
	// leftoverGrace separates TERM from KILL for processes that the command leaves behind.
	leftoverGrace = 2 * time.Second
	// groupPoll is how often those are looked for: they are not ours to wait on.
	groupPoll = 5 * time.Millisecond
	// terminalPoll is how often a command that is stopped for want of the
	// terminal is reconsidered: a shell's fg sends a running job no signal.
	terminalPoll = 100 * time.Millisecond
)

// change is a stop or the end of the group's leader.
type change struct {
	status syscall.WaitStatus
	err    error
}

// supervise returns once the leader and the rest of its group have ended.
func (c Command) supervise(leader *os.Process, tty *terminal) (int, error) {
	g := group(leader.Pid)
	changes := make(chan change)
	go watchLeader(leader, changes)
	losses := make(chan Hold, len(c.Holds))
	for _, hold := range c.Holds {
		defer context.AfterFunc(hold.Context(), func() { losses <- hold })()
	}

	var (
		end          *change
		kill         deadline
		pollGroup    <-chan time.Time
		pollTerminal <-chan time.Time
	)
	for end == nil || g.alive() {
		select {
		case sig := <-c.Signals:
			g.interrupt(sig)
		case hold := <-losses:
			// Half of the time is the command's, to tidy up; half is for KILL to take effect.
			if grace := hold.Remaining() / 2; grace > 0 {
				g.interrupt(syscall.SIGTERM)
				kill.within(grace)
			} else {
				g.signal(syscall.SIGKILL)
			}
		case <-kill.due:
			g.signal(syscall.SIGKILL)
		case next := <-changes:
			switch {
			case next.err != nil || !next.status.Stopped():
				end = &next
				if g.alive() {
					g.interrupt(syscall.SIGTERM)
					kill.within(leftoverGrace)
					pollGroup = time.Tick(groupPoll)
				}
			case wantsTerminal(next.status.StopSignal()):
				pollTerminal = time.After(0)
			case next.status.StopSignal() == syscall.SIGTSTP || tty.belongsTo(g):
				g.signal(syscall.SIGCONT)
				if c.Notice != nil {
					c.Notice("a command cannot be suspended while it holds a lock; interrupt it instead")
				}
			}
		case <-pollTerminal:
			if tty.handTo(g) {
				g.signal(syscall.SIGCONT)
			} else {
				pollTerminal = time.After(terminalPoll)
			}
		case <-pollGroup:
		}
	}

	if err := firstLoss(c.Holds); err != nil {
		return 0, err
	}
	switch {
	case end.err != nil:
		return 0, fmt.Errorf("wait for %q: %w", c.Args[0], end.err)
	case end.status.Signaled():
		return SignalCode(end.status.Signal()), nil
	default:
		return end.status.ExitStatus(), nil
	}
}

// watchLeader reports each stop of the leader, then reaps it and reports its
// end. [os.Process.Wait] would hide the stops.
func watchLeader(leader *os.Process, changes chan<- change) {
	defer func() { _ = leader.Release() }()
	for {
		var next change
		_, next.err = syscall.Wait4(leader.Pid, &next.status, syscall.WUNTRACED, nil)
		if errors.Is(next.err, syscall.EINTR) {
			continue
		}
		changes <- next
		if next.err != nil || !next.status.Stopped() {
			return
		}
	}
}

// deadline is a timer that can only be brought forward.
type deadline struct {
	at  time.Time
	due <-chan time.Time
}

func (d *deadline) within(wait time.Duration) {
	if at := time.Now().Add(wait); d.due == nil || at.Before(d.at) {
		d.at, d.due = at, time.After(wait)
	}
}
