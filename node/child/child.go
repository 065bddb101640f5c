// Package child runs a command for no longer than its locks are held.
//
// The command leads a process group of its own, and that group is what the
// package answers for: it is gone before [Command.Run] returns, before a lost
// lease runs out, and moments after this process is killed. A process that
// leaves the group is on its own, and only the fence protects data from it.
//
// The command's descendants reach the holds through a socket: see [Do].
package child

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/quorate/quorate/node/client"
)

// The exit codes that shells give to a command that did not exit by itself.
const (
	exitCannotRun = 126
	exitNotFound  = 127
	exitSignalled = 128
)

// Hold is the part of [client.Hold] that a command runs under.
type Hold interface {
	Name() string
	Fence() uint64
	Group() string
	Context() context.Context
	Remaining() time.Duration
	objects
}

// objects reads and writes the versions of one name.
type objects interface {
	Get(context.Context, ...client.ReadOption) (client.Object, error)
	Put(context.Context, []byte, ...client.WriteOption) (uint64, error)
	Remove(context.Context, ...client.WriteOption) (uint64, error)
}

// Holder is the user, in one swarm, to whom a hold belongs.
type Holder struct {
	User  string `json:"user"`
	Swarm string `json:"swarm"`
}

// Command is a program to run under holds. It inherits this process's
// environment, open files and terminal.
type Command struct {
	Args    []string // the program and its arguments
	Env     []string // added to the environment
	Holder  Holder
	Holds   []Hold           // the first, if there is one, gives QUORATE_FENCE and QUORATE_GROUP
	Signals <-chan os.Signal // passed on to the process group; see [Notify]
	Notice  func(string)     // if set, is told of what the user would otherwise find puzzling
}

// StartError reports a program that could not be started.
type StartError struct {
	Program string
	Err     error
}

func (e *StartError) Error() string {
	if e.ExitCode() == exitNotFound {
		return fmt.Sprintf("cannot run %q: it does not exist; check its spelling and PATH", e.Program)
	}
	return fmt.Sprintf("cannot run %q: %v; check that it is an executable program", e.Program, e.Err)
}

func (e *StartError) Unwrap() error { return e.Err }

// ExitCode is 127 if the program does not exist and 126 otherwise, as in a shell.
func (e *StartError) ExitCode() int {
	if errors.Is(e.Err, exec.ErrNotFound) || errors.Is(e.Err, fs.ErrNotExist) {
		return exitNotFound
	}
	return exitCannotRun
}

// SignalCode is the exit code of a process that sig ended.
func SignalCode(sig os.Signal) int {
	number, _ := sig.(syscall.Signal)
	return exitSignalled + int(number)
}

// Notify catches the signals that ask a program to end, until stop is called.
// Call it before taking the locks, so that no signal falls between the waiting
// and the command. HUP stays ignored under nohup.
func Notify() (signals <-chan os.Signal, stop func()) {
	caught := make(chan os.Signal, 8)
	signal.Notify(caught, syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(caught, syscall.SIGHUP)
	}
	return caught, func() { signal.Stop(caught) }
}

// Run runs the command and returns its exit code as a shell would report it.
// No process of its group is left by then, so the caller may release the
// holds. If one of them was lost, the error is [client.ErrLockLost].
//
// Run takes over the process's job-control signals, so a process should run
// one command at a time.
func (c Command) Run() (int, error) {
	inherited, err := inherit()
	if err != nil {
		return 0, err
	}
	server, err := serve(c.Holds)
	if err != nil {
		return 0, err
	}
	defer server.close()
	guard, err := startGuard(server.socket)
	if err != nil {
		return 0, err
	}
	defer guard.dismiss()

	select {
	case sig := <-c.Signals:
		return SignalCode(sig), nil
	default:
	}
	if err := firstLoss(c.Holds); err != nil {
		return 0, err
	}

	tty := openTerminal()
	defer tty.close()

	// Linux sends the parent-death signal when the thread that forked ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd := exec.Command(c.Args[0], c.Args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = slices.Concat(os.Environ(), c.Env, c.variables())
	cmd.Env = append(cmd.Env, inherited.with(c.Holder, c.Holds, server.socket).variable())
	cmd.SysProcAttr = groupLeader()
	tty.offer(cmd.SysProcAttr)
	err = cmd.Start()
	if err == nil {
		guard.watch(group(cmd.Process.Pid))
	}
	tty.stayAwake()
	if err != nil {
		return 0, &StartError{Program: c.Args[0], Err: err}
	}
	return c.supervise(cmd.Process, tty)
}

// variables tells the command what it holds.
func (c Command) variables() []string {
	if len(c.Holds) == 0 {
		return nil
	}
	fences := make([]string, len(c.Holds))
	for i, hold := range c.Holds {
		fences[i] = strconv.FormatUint(hold.Fence(), 10)
	}
	return []string{
		"QUORATE_FENCE=" + fences[0],
		"QUORATE_FENCES=" + strings.Join(fences, " "),
		"QUORATE_GROUP=" + c.Holds[0].Group(),
	}
}

// firstLoss reports the first of holds that can no longer be relied on.
func firstLoss(holds []Hold) error {
	for _, hold := range holds {
		if hold.Context().Err() != nil {
			return lostError(hold.Name())
		}
	}
	return nil
}
