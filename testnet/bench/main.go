// Bench times a local swarm with its defaults, beside etcd and Vault if it is given
// a script that measures them. See docs/performance.md.
//
//	go run . [flags] [WORKLOAD...]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/quorate/quorate/testnet"
)

var (
	parent   = flag.String("dir", os.TempDir(), "folder on a real disk, in which the swarm keeps its data")
	binaries = flag.String("bin", "", "folder with quorate and quorate-testnet (default: build them)")
	peers    = flag.String("peers", "", "`SCRIPT` that measures the peers, run as SCRIPT etcd|vault WORKLOAD...")
	trials   = flag.Int("trials", 3, "trials of each workload")
	duration = flag.Duration("duration", 4*time.Second, "length of a trial")
	size     = flag.Int("size", 1024, "bytes in a value")
	worker   = flag.String("worker", "", "internal: the home as which to run one process's part of lock-processes")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := run(ctx)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	if *worker != "" {
		return work(ctx, *worker)
	}
	distant, layouts := latencies()
	workloads := slices.Concat(workloads, distant)
	chosen := workloads
	if flag.NArg() > 0 {
		chosen = nil
	}
	for _, name := range flag.Args() {
		i := slices.IndexFunc(workloads, func(w workload) bool { return w.name == name })
		if i < 0 {
			return fmt.Errorf("there is no workload %q", name)
		}
		chosen = append(chosen, workloads[i])
	}
	theirs, err := measurePeers(ctx, chosen)
	if err != nil {
		return err
	}

	dir, err := os.MkdirTemp(*parent, "quorate-bench")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if *binaries == "" {
		*binaries = dir
		build := exec.CommandContext(ctx, "go", "build", "-o", dir, "github.com/quorate/quorate/cmd/quorate", "github.com/quorate/quorate/cmd/quorate-testnet")
		if out, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("build quorate: %w\n%s", err, out)
		}
	}
	var net testnet.Net
	down := func() error { return nil }
	defer func() { err = errors.Join(err, down()) }()

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer func() { err = errors.Join(err, table.Flush()) }()
	_, _ = fmt.Fprintln(table, "WORKLOAD\tQUORATE\tRANGE\tPEER\tRATIO")
	for i, w := range chosen {
		if on := layouts[w.name]; i == 0 || on != layouts[chosen[i-1].name] {
			if err := down(); err != nil {
				return err
			}
			if net, down, err = on.up(ctx, testnet.Net{Dir: filepath.Join(dir, fmt.Sprint("swarm", i)), Quorate: filepath.Join(*binaries, "quorate"), Cheater: filepath.Join(*binaries, "quorate-testnet")}); err != nil {
				return err
			}
		}
		figures, err := w.measure(ctx, net)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		slices.Sort(figures)
		ours := figures[len(figures)/2]
		peer, ratio := "-", "-"
		if figure := theirs[w.name]; figure != 0 {
			peer, ratio = w.peer+" "+w.unit.format(figure), fmt.Sprintf("%.2f", w.unit.advantage(ours, figure))
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s to %s\t%s\t%s\n", w.name, w.unit.format(ours), w.unit.format(figures[0]), w.unit.format(slices.Max(figures)), peer, ratio)
	}
	return nil
}
