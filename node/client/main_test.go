package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/node/client"
)

// hung is when a wait is given up. It judges nobody's speed.
const hung = time.Minute

// swarm is four nodes in this process. Alice and bob may do anything, and carol nothing.
type swarm struct {
	dir       string
	nodes     []*node.Node
	configure func(name string, config *node.Config) // may be nil
}

// shared serves the examples, as alice, and the tests that stop no node.
var shared swarm

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "quorate-client")
	if err != nil {
		log.Fatal(err)
	}
	shared.dir = dir
	if err = errors.Join(shared.start(), os.Setenv("QUORATE_HOME", shared.options("alice").Home)); err == nil {
		m.Run()
	}
	if err := errors.Join(err, shared.close(), os.RemoveAll(dir), goleak.Find()); err != nil {
		log.Fatal(err)
	}
}

func (s *swarm) options(user string) client.Options {
	return client.Options{Home: filepath.Join(s.dir, user), Patience: hung}
}

func (s *swarm) start() error {
	ctx := context.Background()
	id, err := client.Identify(s.options("admin"))
	if err != nil {
		return err
	}
	founding := client.Founding{RecoveryFile: filepath.Join(s.dir, "recovery.key")}
	for _, name := range []string{"n1", "n2", "n3", "n4"} {
		config := node.Config{Home: filepath.Join(s.dir, name), Admin: id, Log: slog.New(slog.DiscardHandler), Extensions: []client.Extension{needTag}}
		if s.configure != nil {
			s.configure(name, &config)
		}
		n, err := node.Start(config)
		if err != nil {
			return err
		}
		s.nodes, founding.Nodes = append(s.nodes, n), append(founding.Nodes, client.NewNode{Name: name, Address: n.Address()})
	}
	if err := client.Init(ctx, s.options("admin"), founding); err != nil {
		return err
	}
	admin, err := client.Open(ctx, s.options("admin"))
	if err != nil {
		return err
	}
	var errs []error
	for _, user := range []string{"alice", "bob", "carol"} {
		id, err := client.Identify(s.options(user))
		errs = append(errs, err, client.Join(ctx, s.options(user), admin.Invite()), admin.AddUser(ctx, user, id))
	}
	all := client.Ticket{Rights: []string{"read", "write", "lock", "audit"}, Scope: "*"}
	return errors.Join(append(errs, admin.Grant(ctx, "alice", all), admin.Grant(ctx, "bob", all), admin.Close())...)
}

func (s *swarm) close() (err error) {
	for _, n := range s.nodes {
		err = errors.Join(err, n.Close())
	}
	return err
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// is checks that an error is of each of the kinds.
func is(t *testing.T, what string, err error, kinds ...error) {
	t.Helper()
	for _, kind := range kinds {
		if !errors.Is(err, kind) {
			t.Errorf("%s: got the error %v, want one that is %q", what, err, kind)
		}
	}
}

func open(t *testing.T, options client.Options) *client.Client {
	t.Helper()
	c, err := client.Open(t.Context(), options)
	check(t, err)
	t.Cleanup(func() { check(t, c.Close()) })
	return c
}

// waiter returns a client, and a channel that receives the holder's name whenever
// it starts to wait for a lock.
func waiter(t *testing.T, user string) (*client.Client, <-chan string) {
	t.Helper()
	waits := make(chan string, 16)
	options := shared.options(user)
	options.OnWait = func(_, holder string) { waits <- holder }
	return open(t, options), waits
}

// fresh returns a name that no earlier run of the test has used.
func fresh(t *testing.T) string { return fmt.Sprint(t.Name(), "/", time.Now().UnixNano()) }

func lock(t *testing.T, c *client.Client, name string, options ...client.LockOption) *client.Hold {
	t.Helper()
	hold, err := c.Lock(t.Context(), name, options...)
	check(t, err)
	return hold
}

func errOf[T any](_ T, err error) error { return err }

func last[T any](items func(func(T, error) bool)) (err error) {
	for _, err = range items {
	}
	return err
}
