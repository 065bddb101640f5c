// Package testnet runs local swarms: real node processes on loopback, with an admin
// and three users, all in one folder.
package testnet

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/roster"
)

// patience bounds each wait for a node.
const patience = 30 * time.Second

// Net is the swarm in a folder.
type Net struct {
	Dir string
	// Quorate and Cheater are the paths of quorate and quorate-testnet.
	Quorate, Cheater string
	// Front, if set, returns the loopback port of a proxy to a node's port. It is then
	// the only way to the node that anyone is told of.
	Front func(node string, port int) (int, error)
	// Host, if set, takes the place of loopback. It returns a node's IPv4 address, and a command that
	// becomes the program whose arguments follow, on the host with that address.
	Host func(node string) (ip string, enter []string)
}

func (t Net) host(node string) (ip string, enter []string) {
	if t.Host == nil {
		return "127.0.0.1", nil
	}
	return t.Host(node)
}

func (t Net) address(n member) string {
	ip, _ := t.host(n.Name)
	return fmt.Sprintf("/ip4/%s/tcp/%d", ip, n.Port)
}

// Home returns the home of a node, of admin, or of alice, bob or carol.
func (t Net) Home(name string) string { return filepath.Join(t.Dir, name) }

func (t Net) announced(n member) (_ string, err error) {
	if t.Front != nil {
		n.Port, err = t.Front(n.Name, n.Port)
	}
	return t.address(n), err
}

func (t Net) newNode(n member) (client.NewNode, error) {
	id, err := client.Identify(t.options(n.Name))
	address, addressErr := t.announced(n)
	return client.NewNode{Name: n.Name, Address: address + "/p2p/" + id}, errors.Join(err, addressErr)
}

func (t Net) options(name string) client.Options {
	return client.Options{Home: t.Home(name), Patience: patience}
}

// Up starts the nodes that do not run, founds the swarm if that is still to do, and
// returns when it is ready. If it fails, it stops the nodes that it started.
func (t Net) Up(ctx context.Context, shape Shape) (err error) {
	p, err := t.plan(shape)
	if err != nil {
		return err
	}
	admin, err := client.Identify(t.options("admin"))
	if err != nil {
		return err
	}
	started := make([]bool, len(p.Nodes))
	defer func() {
		for i, n := range p.Nodes {
			if err != nil && started[i] {
				err = errors.Join(err, t.stop(n.Name, syscall.SIGKILL))
			}
		}
	}()
	err = inParallel(p.Nodes, func(i int, n member) (err error) {
		if n.changed {
			if err := t.stop(n.Name, syscall.SIGTERM); err != nil {
				return err
			}
		}
		started[i], err = t.launch(ctx, n, admin)
		return err
	})
	if err == nil && !p.Founded {
		err = t.found(ctx, p)
	}
	if err != nil {
		return err
	}
	return t.await(ctx, func(s client.Status) bool {
		return s.Up == len(s.Nodes) && slices.ContainsFunc(s.Nodes, func(n client.NodeStatus) bool { return n.Leader })
	})
}

func inParallel(nodes []member, f func(int, member) error) error {
	errs := make([]error, len(nodes))
	var all sync.WaitGroup
	for i, n := range nodes {
		all.Go(func() { errs[i] = f(i, n) })
	}
	all.Wait()
	return errors.Join(errs...)
}

// found may be run again after an interruption.
func (t Net) found(ctx context.Context, p *plan) error {
	founding := client.Founding{RecoveryFile: filepath.Join(t.Dir, "recovery.key")}
	for i, n := range p.Nodes {
		node, err := t.newNode(n)
		if err != nil {
			return err
		}
		founding.Nodes = append(founding.Nodes, node)
		if i < p.Owners {
			founding.Owners = append(founding.Owners, n.Name)
		}
	}
	if err := client.Init(ctx, t.options("admin"), founding); err != nil {
		return err
	}
	admin, err := client.Open(ctx, t.options("admin"))
	if err != nil {
		return err
	}
	if err := errors.Join(t.addUsers(ctx, admin), admin.Close()); err != nil {
		return err
	}
	p.Founded = true
	return t.save(p)
}

func (t Net) addUsers(ctx context.Context, admin *client.Client) error {
	known, err := admin.Users(ctx)
	if err != nil {
		return err
	}
	for _, name := range users {
		if err := client.Join(ctx, t.options(name), admin.Invite()); err != nil {
			return err
		}
		id, err := client.Identify(t.options(name))
		if err == nil && !slices.ContainsFunc(known, func(u client.User) bool { return u.Name == name }) {
			err = admin.AddUser(ctx, name, id)
		}
		if err == nil && name != "carol" {
			err = admin.Grant(ctx, name, client.Ticket{Rights: roster.AllRights.Names(), Scope: "*"})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t Net) await(ctx context.Context, ready func(client.Status) bool) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	admin, err := client.Open(ctx, t.options("admin"))
	if err != nil {
		return err
	}
	defer func() { _ = admin.Close() }()
	for {
		status, err := admin.Status(ctx)
		if err != nil || ready(status) {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("the swarm did not get ready: %v: %w", status.Warnings, ctx.Err())
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Down stops all nodes cleanly. Their data stays.
func (t Net) Down(context.Context) error {
	p, err := t.load()
	if err != nil {
		return err
	}
	return inParallel(p.Nodes, func(_ int, n member) error { return t.stop(n.Name, syscall.SIGTERM) })
}

// Kill ends a node with SIGKILL, and returns when it is gone.
func (t Net) Kill(_ context.Context, name string) error {
	if _, err := t.member(name); err != nil {
		return err
	}
	return t.stop(name, syscall.SIGKILL)
}

// Start runs a node again, and returns when it serves.
func (t Net) Start(ctx context.Context, name string) error {
	n, err := t.member(name)
	if err != nil {
		return err
	}
	admin, err := client.Identify(t.options("admin"))
	if err == nil {
		_, err = t.launch(ctx, n, admin)
	}
	return err
}

// Add plans one more node, for [Net.Start] and then an admin's change of members.
func (t Net) Add(name string) (client.NewNode, error) {
	p, err := t.load()
	ports, portErr := freePorts(1)
	if err := errors.Join(err, portErr); err != nil {
		return client.NewNode{}, err
	}
	n := member{Name: name, Port: ports[0]}
	p.Nodes = append(p.Nodes, n)
	node, err := t.newNode(n)
	return node, errors.Join(err, t.save(p))
}

// Turn has a node lie in that way from its next start on.
func (t Net) Turn(name, kind string) error {
	_, err := t.plan(Shape{Cheats: map[string]string{name: kind}})
	return err
}

// Pause freezes a node.
func (t Net) Pause(_ context.Context, name string) error {
	return t.signalRunning(name, syscall.SIGSTOP)
}

// Resume thaws a node.
func (t Net) Resume(_ context.Context, name string) error {
	return t.signalRunning(name, syscall.SIGCONT)
}

func (t Net) signalRunning(name string, sig syscall.Signal) error {
	if _, err := t.member(name); err != nil {
		return err
	}
	running, err := t.signal(name, sig)
	if err == nil && !running {
		return fmt.Errorf("%s is not running: use `quorate-testnet start`", name)
	}
	return err
}
