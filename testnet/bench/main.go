// Bench times a local swarm with its defaults, beside etcd and Vault. It runs on Linux,
// in a network namespace that has only loopback. See docs/performance.md.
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
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/quorate/quorate/testnet"
)

var (
	parent   = flag.String("dir", os.TempDir(), "folder on a real disk, in which the servers keep their data")
	binaries = flag.String("bin", "", "folder with quorate and quorate-testnet (default: build them)")
	etcdPath = flag.String("etcd", "", "etcd's server (default: build it)")
	vaultBin = flag.String("vault", "vault", "Vault's program")
	alone    = flag.Bool("alone", false, "leave etcd and Vault out")
	trials   = flag.Int("trials", 3, "trials of each workload")
	duration = flag.Duration("duration", 4*time.Second, "length of a trial")
	size     = flag.Int("size", 1024, "bytes in a value")
	asJSON   = flag.Bool("json", false, "print a JSON object for each row")
	chart    = flag.String("chart", "", "draw the ratios in an SVG `FILE`")
	inside   = flag.String("inside", "", "internal: the folder of a run that has its namespace")
	worker   = flag.String("worker", "", "internal: the system for which to run one process's callers")
)

func main() {
	log.SetFlags(0)
	flag.Usage = func() {
		log.Print("Usage: go run . [flags] [WORKLOAD...]\n\nWith no workload, it runs those that have a target.\n\n", workloadNames(), "\n\n")
		flag.PrintDefaults()
	}
	flag.Parse()
	debug.SetGCPercent(peerCollection)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	if *worker != "" {
		return work(ctx, *worker, flag.Args())
	}
	if *trials < 1 || *duration <= 0 || *size < 0 {
		return errors.New("-trials and -duration must be above zero, and -size not below")
	}
	chosen, err := choose(flag.Args())
	if err != nil {
		return err
	}
	if *inside == "" {
		return isolate(ctx, chosen)
	}
	if err := raiseLoopback(); err != nil {
		return err
	}
	results, err := measureAll(ctx, chosen)
	return errors.Join(err, report(results))
}

// measureAll takes each workload through Quorate and then through its peer, so that the
// machine drifts little between the two. Servers idle while the others are measured.
func measureAll(ctx context.Context, chosen []workload) (results []result, err error) {
	var net testnet.Net
	down, peers := func() error { return nil }, peers{}
	defer peers.stop()
	defer func() { err = errors.Join(err, down()) }()
	for i, w := range chosen {
		if i == 0 || w.layout != chosen[i-1].layout {
			if err := down(); err != nil {
				return results, err
			}
			net = testnet.Net{Dir: filepath.Join(*inside, fmt.Sprint("swarm", i)), Quorate: filepath.Join(*binaries, "quorate"), Cheater: filepath.Join(*binaries, "quorate-testnet")}
			if net, down, err = w.layout.up(ctx, net); err != nil {
				return results, err
			}
		}
		rows, err := w.measure(ctx, net)
		if err == nil && w.peer != "" && !*alone {
			err = peers.measure(ctx, w, &rows[0])
		}
		if err != nil {
			return results, fmt.Errorf("%s: %w", w.name, err)
		}
		results = append(results, rows...)
	}
	return results, nil
}
