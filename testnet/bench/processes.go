package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/testnet"
)

// sharedCallers are spread over the processes, so that few share a connection or a signature.
const sharedCallers = 64

// part is what one process has measured.
type part struct{ Rates, P99 []float64 }

func ourProcesses(count int) ourRun {
	return func(ctx context.Context, s *session) ([]float64, error) {
		return inProcesses(ctx, &s.meter, count, quorate, s.net.Dir)
	}
}

func etcdProcesses(count int) peerRun {
	return func(ctx context.Context, c *cluster, m *meter) ([]float64, error) {
		return inProcesses(ctx, m, count, etcd, c.dir)
	}
}

// inProcesses adds up the processes' rates. Their trials follow each other with no pause, so the
// work that the last leaves behind is charged to each.
func inProcesses(ctx context.Context, m *meter, count int, of system, dir string) ([]float64, error) {
	parts := make([]part, count)
	var workers errgroup.Group
	for i := range parts {
		workers.Go(func() error {
			cmd, err := again(ctx, []string{"-worker", string(of)}, dir, strconv.Itoa(max(sharedCallers/count, 1)))
			if err != nil {
				return err
			}
			out, err := cmd.Output()
			return errors.Join(err, json.Unmarshal(out, &parts[i]))
		})
	}
	if err := workers.Wait(); err != nil {
		return nil, err
	}
	start := time.Now()
	if m.settle != nil {
		if err := m.settle(ctx); err != nil {
			return nil, err
		}
	}
	share := duration.Seconds() / (*duration + time.Since(start)).Seconds()
	sums := make([]float64, *trials)
	for _, p := range parts {
		for trial, rate := range p.Rates {
			sums[trial] += rate * share
		}
		m.p99 = append(m.p99, p.P99...)
	}
	return sums, nil
}

// work takes the folder of a swarm or a cluster, and a number of callers.
func work(ctx context.Context, of string, args []string) (err error) {
	var dir string
	var callers int
	if len(args) == 2 {
		dir = args[0]
		callers, err = strconv.Atoi(args[1])
	}
	if err != nil || callers < 1 {
		return errors.New("-worker is for this program's own use")
	}
	var p part
	if system(of) == etcd {
		m := &meter{unit: perSecond}
		p.Rates, err = onEtcd(callers, (*etcdSession).lock)(ctx, &cluster{dir: dir}, m)
		p.P99 = m.p99
	} else {
		s, openErr := openSession(ctx, testnet.Net{Dir: dir}, fmt.Sprint("process", os.Getpid()), perSecond)
		if openErr != nil {
			return openErr
		}
		s.settle = nil // the others are still at work
		p.Rates, err = looping(callers, (*session).lock)(ctx, s)
		p.P99, err = s.p99, errors.Join(err, s.Close())
	}
	return errors.Join(err, json.NewEncoder(os.Stdout).Encode(p))
}
