package testnet

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A node inherits a lock on the file with its process id. So the id is believed only
// while that very process lives, and no other is ever signalled.
func (t Net) pidPath(name string) string { return filepath.Join(t.Home(name), "pid") }

// LogPath returns the file with a node's log.
func (t Net) LogPath(name string) string { return filepath.Join(t.Home(name), "node.log") }

func tryLock(f *os.File, how int) (bool, error) {
	err := syscall.Flock(int(f.Fd()), how|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, err
}

// PID returns the process id of a node, or zero if it does not run.
func (t Net) PID(name string) (int, error) {
	f, err := os.Open(t.pidPath(name))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer func() { _ = f.Close() }()
	if free, err := tryLock(f, syscall.LOCK_SH); free || err != nil {
		return 0, errors.Join(err, syscall.Flock(int(f.Fd()), syscall.LOCK_UN))
	}
	var pid int
	if _, err := fmt.Fscan(f, &pid); err != nil || pid <= 1 {
		return 0, fmt.Errorf("%s is just being started; try again", name)
	}
	return pid, nil
}

func (t Net) signal(name string, sig syscall.Signal) (running bool, err error) {
	pid, err := t.PID(name)
	if pid == 0 {
		return false, err
	}
	if err := syscall.Kill(pid, sig); err != nil && !errors.Is(err, syscall.ESRCH) {
		return true, fmt.Errorf("signal %s: %w", name, err)
	}
	return true, nil
}

// stop returns when the node is gone. One that does not heed the signal is killed.
func (t Net) stop(name string, sig syscall.Signal) error {
	running, err := t.signal(name, sig)
	for start := time.Now(); running && err == nil; time.Sleep(2 * time.Millisecond) {
		next := syscall.SIGCONT // a frozen node must thaw to stop
		if waited := time.Since(start); waited > patience {
			return fmt.Errorf("%s does not stop", name)
		} else if waited > patience/2 {
			next = syscall.SIGKILL
		}
		running, err = t.signal(name, next)
	}
	return err
}

// launch returns when the node listens, and whether it had to be started.
func (t Net) launch(ctx context.Context, n member, admin string) (started bool, err error) {
	if running, err := t.signal(n.Name, syscall.SIGCONT); running || err != nil {
		return false, err
	}
	if err := os.MkdirAll(t.Home(n.Name), 0o700); err != nil {
		return false, err
	}
	pidFile, err := os.OpenFile(t.pidPath(n.Name), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return false, err
	}
	defer func() { _ = pidFile.Close() }()
	if free, err := tryLock(pidFile, syscall.LOCK_EX); !free {
		return false, errors.Join(fmt.Errorf("%s is just being started by another command", n.Name), err)
	}
	log, err := os.OpenFile(t.LogPath(n.Name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return false, err
	}
	defer func() { _ = log.Close() }()

	announced, err := t.announced(n)
	if err != nil {
		return false, err
	}
	args := []string{t.Quorate, "node", "--home", t.Home(n.Name), "--listen", t.address(n), "--announce", announced, "--admin", admin}
	if n.Cheat != "" {
		args = slices.Concat([]string{t.Cheater}, args[1:], []string{"--cheat", n.Cheat})
	}
	_, enter := t.host(n.Name)
	args = slices.Concat(enter, args)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Stderr, cmd.ExtraFiles, cmd.SysProcAttr = t.Dir, log, []*os.File{pidFile}, &syscall.SysProcAttr{Setsid: true}
	stdout, err := cmd.StdoutPipe()
	if err = errors.Join(err, pidFile.Truncate(0)); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return false, fmt.Errorf("start %s: %w; quorate must lie beside quorate-testnet", n.Name, err)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	spare := context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })
	if _, err = pidFile.WriteString(strconv.Itoa(cmd.Process.Pid) + "\n"); err == nil {
		_, err = bufio.NewReader(stdout).ReadString('\n') // the node prints its address
	}
	if err == nil && spare() {
		go func() { _ = cmd.Wait() }() // ends with the node, or with this process
		return true, nil
	}
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	text, _ := os.ReadFile(log.Name())
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return false, errors.Join(fmt.Errorf("%s did not start; its log ends: %s", n.Name, lines[len(lines)-1]), ctx.Err())
}
