package odd

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/node/compute"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/protocols/roster"
)

// hung is when a wait is given up. It judges nobody's speed.
const hung = time.Minute

// The swarm has an object of each size, a topic and a function under these names.
const small, large, topic, function = "small", "large", "topic", "function"

var largeContent = bytes.Repeat([]byte("large"), client.MaxSmall/4)

func TestMain(m *testing.M) {
	// A provider starts its own program as the worker.
	if os.Args[len(os.Args)-1] == compute.WorkerCommand {
		if err := compute.Work(); err != nil {
			os.Exit(1)
		}
		return
	}
	m.Run()
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errOf[T any](_ T, err error) error { return err }

// network is four nodes in this process, so that a panic in one fails the test. The first is an
// owner, and stays down for a test to take its place. Alice and mallory may do anything.
type network struct {
	t      testing.TB
	dir    string
	nodes  [4]*node.Node
	roster *roster.Roster
}

const liar = 0

func newNetwork(t testing.TB) *network {
	s, ctx := &network{t: t, dir: t.TempDir()}, t.Context()
	t.Cleanup(s.stop)
	id, err := client.Identify(s.options("admin"))
	check(t, err)
	founding := client.Founding{RecoveryFile: filepath.Join(s.dir, "recovery.key")}
	for n := range s.nodes {
		s.start(n, id)
		founding.Nodes = append(founding.Nodes, client.NewNode{Name: nameOf(n), Address: s.nodes[n].Address()})
	}
	check(t, client.Init(ctx, s.options("admin"), founding))
	admin := s.client("admin")
	check(t, admin.AddTopic(ctx, client.Topic{Name: topic}))
	check(t, admin.AddFunction(ctx, function, client.Definition{JQ: ".", Providers: []string{"n1", "n2", "n3", "n4"}}))
	for _, user := range []string{"alice", "mallory"} {
		id, err := client.Identify(s.options(user))
		check(t, errors.Join(err, admin.AddUser(ctx, user, id), admin.Grant(ctx, user, client.Ticket{Rights: roster.AllRights.Names(), Scope: "*"})))
		check(t, client.Join(ctx, s.options(user), admin.Invite()))
	}
	check(t, s.nodes[liar].Close())
	alice := s.client("alice")
	check(t, errors.Join(errOf(alice.Put(ctx, small, []byte(small))), errOf(alice.Put(ctx, large, largeContent)), alice.Publish(ctx, topic, nil, nil)))
	check(t, errors.Join(admin.Close(), alice.Close()))
	s.roster, err = home.At(s.options("admin").Home).Roster()
	check(t, err)
	return s
}

func nameOf(n int) string { return fmt.Sprint("n", n+1) }

func (s *network) options(name string) client.Options {
	return client.Options{Home: filepath.Join(s.dir, name), Patience: hung}
}

func (s *network) key(name string) receipt.Key {
	key, err := home.At(s.options(name).Home).Identity()
	check(s.t, err)
	return key
}

func (s *network) client(user string) *client.Client {
	c, err := client.Open(s.t.Context(), s.options(user))
	check(s.t, err)
	s.t.Cleanup(func() { check(s.t, c.Close()) })
	return c
}

func (s *network) start(n int, admin string) {
	var err error
	s.nodes[n], err = node.Start(node.Config{Home: s.options(nameOf(n)).Home, Admin: admin, Log: slog.New(slog.DiscardHandler)})
	check(s.t, err)
}

// stop fails if a node has stopped by itself.
func (s *network) stop() {
	for _, n := range s.nodes {
		if n != nil {
			check(s.t, n.Close())
		}
	}
}

func (s *network) running(t testing.TB) {
	for n := liar + 1; n < len(s.nodes); n++ {
		select {
		case <-s.nodes[n].Done():
			t.Fatalf("%s stopped: %v", nameOf(n), s.nodes[n].Close())
		default:
		}
	}
}

// printed fails unless all of a report can be printed with --json.
func printed[T any](report iter.Seq2[T, error]) error {
	for item, err := range report {
		if err := errors.Join(err, errOf(json.Marshal(item))); err != nil {
			return err
		}
	}
	return nil
}

func printedWhole[T any](report T, err error) error {
	return errors.Join(err, errOf(json.Marshal(report)))
}

type operation func(context.Context, *client.Client) error

func get(name string, want []byte, options ...client.ReadOption) operation {
	return func(ctx context.Context, c *client.Client) error {
		o, err := c.Get(ctx, name, options...)
		if err == nil && !bytes.Equal(o.Data, want) {
			return fmt.Errorf("%s has other content", name)
		}
		return err
	}
}

// work is what one faulty node must not hinder.
var work = []operation{
	get(small, []byte(small), client.AtVersion(1)),
	get(large, largeContent, client.NoLock()),
	func(ctx context.Context, c *client.Client) error {
		if _, err := c.Put(ctx, "alice's", []byte("hers")); err != nil {
			return err
		}
		return errors.Join(get("alice's", []byte("hers"))(ctx, c), printedWhole(c.History(ctx, "alice's")))
	},
	func(ctx context.Context, c *client.Client) error {
		return errOf(c.Put(ctx, "alice's large", largeContent))
	},
	func(ctx context.Context, c *client.Client) error { return printed(c.List(ctx, "")) },
	func(ctx context.Context, c *client.Client) error { return printed(c.Locks(ctx, "")) },
	func(ctx context.Context, c *client.Client) error { return printedWhole(c.Status(ctx)) },
	func(ctx context.Context, c *client.Client) error { return printedWhole(c.Quotas(ctx)) },
	func(ctx context.Context, c *client.Client) error { return printedWhole(c.Verdicts(ctx)) },
	func(ctx context.Context, c *client.Client) error { return c.Publish(ctx, topic, nil, nil) },
	func(ctx context.Context, c *client.Client) error {
		events, err := c.Subscribe(ctx, topic, client.SubscribeOptions{Start: client.FromStart})
		if err != nil {
			return err
		}
		return errors.Join(printedWhole(events.Next(ctx)), events.Close())
	},
	func(ctx context.Context, c *client.Client) error {
		return printedWhole(c.Run(ctx, []string{function}, strings.NewReader("1\n"), new(bytes.Buffer), client.RunOptions{}))
	},
}

// questions are what one owner answers, so a faulty owner can falsify or refuse them.
var questions = []operation{
	func(ctx context.Context, c *client.Client) error { return printed(c.Audit(ctx, client.AuditQuery{})) },
	func(ctx context.Context, c *client.Client) error { return printed(c.Table(ctx, small)) },
	func(ctx context.Context, c *client.Client) error { return printedWhole(c.SLA(ctx, client.SLAQuery{})) },
	func(ctx context.Context, c *client.Client) error { return printedWhole(c.Attest(ctx, "")) },
	func(ctx context.Context, c *client.Client) error { return printedWhole(c.Checkpoint(ctx)) },
	func(ctx context.Context, c *client.Client) error { return errOf(c.Prove(ctx, 1)) },
}

// serves fails unless alice can do each of those.
func (s *network) serves(operations ...operation) {
	s.t.Helper()
	alice := s.client("alice")
	for i, do := range operations {
		ctx, cancel := context.WithTimeout(s.t.Context(), hung)
		err := do(ctx, alice)
		if cancel(); err != nil {
			s.t.Fatalf("operation %d: %v", i, err)
		}
	}
	check(s.t, alice.Close())
}
