// Package drill puts real node processes through a seeded schedule of faults while client
// processes work, and then holds what those saw against the guarantees. It runs on Linux,
// in namespaces of its own. See docs/testing.md.
package drill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/testnet"
)

const (
	// roleVariable tells a process that the drill started it: as "inside", or as the client that it names.
	roleVariable = "QUORATE_DRILL_ROLE"
	// The elders are never ended, so that a leak in a node or a client has time to show.
	elderNode, elderClient = "n1", "c1"
	topic, function        = "drill", "drill"
	// recovery bounds the wait for anything that must succeed in the end.
	recovery = 3 * time.Minute
)

// users has the user of each client process.
var users = map[string]string{elderClient: "alice", "c2": "bob", "c3": "alice"}

// Options describe a drill.
type Options struct {
	Seed     uint64
	Duration time.Duration
	// Out gets a line for each fault, and the findings.
	Out io.Writer
}

// Run reports whether the guarantees held. It starts this process's command line again, for
// the namespaces and for each client, and that must lead to the same call.
func Run(ctx context.Context, net testnet.Net, options Options) (passed bool, err error) {
	switch role := os.Getenv(roleVariable); role {
	case "":
		return isolate(ctx, net, options.Out)
	case "inside":
		d := &drill{Options: options, net: net, began: time.Now(), faults: map[string]int{}, liars: map[string]string{}, convicted: map[string]bool{}}
		d.fleet.taken, d.fleet.clients = map[string]bool{}, map[string]*exec.Cmd{}
		if err := d.run(ctx); err != nil {
			d.violate("the drill broke off: %v", err)
		}
		return d.report(), nil
	default:
		return true, work(ctx, net, role)
	}
}

// isolate runs the drill in namespaces with no way out. All their processes end with it.
func isolate(ctx context.Context, net testnet.Net, out io.Writer) (bool, error) {
	if entries, _ := os.ReadDir(net.Dir); len(entries) > 0 {
		return false, fmt.Errorf("%s is not empty: a drill needs a new folder", net.Dir)
	}
	cmd := exec.CommandContext(ctx, "unshare", slices.Concat([]string{
		"--user", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc",
		"sh", "-c", `"$@"; exit`, "sh", net.Cheater, // the shell stays, to collect orphans
	}, os.Args[1:])...)
	cmd.Env = append(os.Environ(), roleVariable+"=inside", "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	cmd.Stdout, cmd.Stderr = out, os.Stderr
	err := cmd.Run()
	if _, ran := errors.AsType[*exec.ExitError](err); ran || err == nil {
		return err == nil, ctx.Err()
	}
	return false, fmt.Errorf("a drill takes Linux with user namespaces, unshare, nsenter and ip: %w", err)
}

type drill struct {
	Options
	net   testnet.Net
	began time.Time
	admin *client.Client
	fleet fleet

	mu         sync.Mutex
	faults     map[string]int
	violations int
	liars      map[string]string // how each node lied that ever did
	convicted  map[string]bool
}

func (d *drill) say(format string, args ...any) {
	_, _ = fmt.Fprintf(d.Out, "%7.1fs  %s\n", time.Since(d.began).Seconds(), fmt.Sprintf(format, args...))
}

func (d *drill) violate(format string, args ...any) {
	const enough = 50
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.violations++; d.violations <= enough {
		d.say("VIOLATION: "+format, args...)
	}
}

// inject counts a fault.
func (d *drill) inject(kind, format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.faults[kind]++
	d.say(kind+" "+format, args...)
}

func (d *drill) run(ctx context.Context) (err error) {
	d.say("seed %d", d.Seed)
	if err := d.setUp(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.admin.Close(), d.keepEvidence(err)) }()
	ctx, stop := context.WithCancel(ctx)
	var watchers sync.WaitGroup
	defer watchers.Wait()
	defer stop()
	live, gauges := newInbox(), &gauges{}
	watchers.Go(func() { d.subscribe(ctx, live) })

	end := time.Now().Add(d.Duration)
	var lanes sync.WaitGroup
	var passingErr, graveErr error
	lanes.Go(func() { passingErr = d.play(ctx, end, passing, rand.New(rand.NewPCG(d.Seed, 1))) })
	lanes.Go(func() { graveErr = d.play(ctx, end, grave, rand.New(rand.NewPCG(d.Seed, 2))) })
	lanes.Go(func() { gauges.watch(ctx, end, d) })
	lanes.Wait()
	if err := cmp.Or(passingErr, graveErr); err != nil {
		return err
	}
	d.say("the faults are over")
	gauges.check(d)
	return d.examine(ctx, live)
}

func (d *drill) setUp(ctx context.Context) (err error) {
	if err := d.wire(); err != nil {
		return err
	}
	if err := d.found(ctx); err != nil {
		return err
	}
	if d.admin, err = client.Open(ctx, client.Options{Home: d.net.Home("admin")}); err != nil {
		return err
	}
	err = errors.Join(d.admin.Grant(ctx, "admin", client.Ticket{Rights: roster.AllRights.Names(), Scope: "*"}),
		d.admin.AddTopic(ctx, client.Topic{Name: topic}), d.register(ctx))
	for name := range users {
		err = errors.Join(err, d.start(ctx, name))
	}
	return err
}

// found moves a new swarm onto its small disks, since a testnet starts only in an empty folder.
func (d *drill) found(ctx context.Context) error {
	if err := cmp.Or(d.net.Up(ctx, testnet.Shape{}), d.net.Down(ctx)); err != nil {
		return err
	}
	for _, node := range d.fleet.members() {
		first := d.disk(node) + ".first"
		if err := cmp.Or(os.Rename(d.disk(node), first), d.mount(node), run("cp", "-a", first+"/.", d.disk(node))); err != nil {
			return err
		}
	}
	return d.net.Up(ctx, testnet.Shape{})
}

// persist repeats a step, as an operator would, until it succeeds or recovery is over.
func persist(ctx context.Context, what string, step func(context.Context) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, recovery)
	defer cancel()
	for ctx.Err() == nil {
		last := step(ctx)
		if last == nil {
			return nil
		} else if err == nil || ctx.Err() == nil {
			err = last
		}
		sleep(ctx, 300*time.Millisecond)
	}
	return fmt.Errorf("%s, for %v: %w", what, recovery, cmp.Or(err, ctx.Err()))
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// keepEvidence copies the members' data out of the namespaces, if anything went wrong.
func (d *drill) keepEvidence(failure error) (err error) {
	if failure == nil && d.violations == 0 {
		return nil
	}
	for _, name := range d.fleet.members() {
		err = errors.Join(err, d.net.Kill(context.Background(), name), run("cp", "-a", d.disk(name), filepath.Join(d.net.Home(name), "evidence")))
	}
	return err
}

func (d *drill) report() bool {
	total := 0
	var kinds []string
	for _, kind := range slices.Sorted(maps.Keys(d.faults)) {
		total, kinds = total+d.faults[kind], append(kinds, fmt.Sprint(kind, ":", d.faults[kind]))
	}
	d.say("%d faults: %v", total, kinds)
	if d.violations > 0 {
		d.say("FAILED with %d violations, under seed %d; the logs and the history are in %s", d.violations, d.Seed, d.net.Dir)
	} else {
		d.say("passed")
	}
	return d.violations == 0
}
