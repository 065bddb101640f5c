package drill

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
)

// fleet is the hosts that are in use, and which of them a fault is busy with.
type fleet struct {
	mu      sync.Mutex
	named   int
	nodes   []string
	taken   map[string]bool
	clients map[string]*exec.Cmd
}

func (f *fleet) nextName() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.named++
	return fmt.Sprint("n", f.named)
}

func (f *fleet) join(node string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.nodes = append(f.nodes, node)
}

func (f *fleet) leave(node string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.nodes = slices.DeleteFunc(f.nodes, func(n string) bool { return n == node })
}

func (f *fleet) members() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.nodes)
}

func (f *fleet) hosts() []string { return append(f.members(), clients()...) }

// take keeps other faults off a host until it is given back. It fails if one is there, or the host has gone.
func (f *fleet) take(host string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.taken[host] || !slices.Contains(f.nodes, host) && users[host] == "" {
		return false
	}
	f.taken[host] = true
	return true
}

func (f *fleet) giveBack(hosts ...string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, host := range hosts {
		delete(f.taken, host)
	}
}

// start runs a node or a client. Only one goroutine at a time deals with the clients.
func (d *drill) start(ctx context.Context, host string) error {
	if users[host] == "" {
		return d.net.Start(ctx, host)
	}
	args := slices.Concat(d.enter(host), []string{d.net.Cheater}, os.Args[1:])
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env, cmd.Stderr = append(os.Environ(), roleVariable+"="+host), os.Stderr
	d.fleet.clients[host] = cmd
	return cmd.Start()
}

func (d *drill) kill(ctx context.Context, host string) error {
	if users[host] == "" {
		return errors.Join(d.alive(host), d.net.Kill(ctx, host))
	}
	cmd := d.fleet.clients[host]
	err := cmd.Process.Kill()
	if _ = cmd.Wait(); cmd.ProcessState.Exited() {
		d.violate("the client %s ended by itself, with %v", host, cmd.ProcessState)
	}
	return err
}

// alive reports a node that has ended by itself.
func (d *drill) alive(node string) error {
	pid, err := d.net.PID(node)
	if pid == 0 && err == nil {
		d.violate("%s ended by itself; see %s", node, d.net.LogPath(node))
	}
	return err
}

// freeze stops a host's process, and returns what lets it go on.
func (d *drill) freeze(ctx context.Context, host string) (thaw func() error, err error) {
	if users[host] == "" {
		return func() error { return d.net.Resume(ctx, host) }, d.net.Pause(ctx, host)
	}
	process := d.fleet.clients[host].Process
	return func() error { return process.Signal(syscall.SIGCONT) }, process.Signal(syscall.SIGSTOP)
}
