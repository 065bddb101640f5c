package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// maxOps bounds the operations of one caller in one trial.
const maxOps = 1_000_000

// operation is one caller's i-th.
type operation func(ctx context.Context, caller, i int) error

// load is callers that each start an operation as soon as their last has ended.
type load struct {
	do   operation
	next []int
}

// run returns each operation's latency, and the time that they all took.
func (l *load) run(ctx context.Context, d time.Duration, opsEach int) ([]time.Duration, time.Duration, error) {
	latencies, errs := make([][]time.Duration, len(l.next)), make([]error, len(l.next))
	start := time.Now()
	var callers sync.WaitGroup
	for c := range l.next {
		callers.Go(func() {
			for began := start; errs[c] == nil && began.Sub(start) < d && len(latencies[c]) < opsEach; l.next[c]++ {
				errs[c] = l.do(ctx, c, l.next[c])
				ended := time.Now()
				latencies[c], began = append(latencies[c], ended.Sub(began)), ended
			}
		})
	}
	callers.Wait()
	return slices.Concat(latencies...), time.Since(start), cmp.Or(errs...)
}

// meter times one workload on one system.
type meter struct {
	unit unit
	// settle, if set, waits for the work that a trial has left behind. That counts as part of it.
	settle func(context.Context) error
	p99    []float64 // of each trial, in milliseconds
}

// measure warms up for a second. Each trial then gives a rate or a median latency.
func (m *meter) measure(ctx context.Context, callers int, do operation) (figures []float64, err error) {
	l := &load{do, make([]int, callers)}
	if _, err := (&meter{settle: m.settle}).trial(ctx, l, time.Second, maxOps); err != nil {
		return nil, err
	}
	for range *trials {
		figure, err := m.trial(ctx, l, *duration, maxOps)
		if err != nil {
			return nil, err
		}
		figures = append(figures, figure)
	}
	return figures, nil
}

func (m *meter) trial(ctx context.Context, l *load, d time.Duration, opsEach int) (float64, error) {
	start := time.Now()
	latencies, _, err := l.run(ctx, d, opsEach)
	if err == nil && m.settle != nil {
		err = m.settle(ctx)
	}
	took := time.Since(start)
	if err != nil || len(latencies) == 0 {
		return 0, cmp.Or(err, errors.New("no operation was made"))
	}
	slices.Sort(latencies)
	if m.p99 = append(m.p99, milliseconds(latencies[len(latencies)*99/100])); m.unit == perSecond {
		return float64(len(latencies)) / took.Seconds(), nil
	}
	return milliseconds(latencies[len(latencies)/2]), nil
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// longestStall has one caller work for a while, and stops a server meanwhile.
func longestStall(ctx context.Context, d time.Duration, do operation, stop func() error) (float64, error) {
	stopped := make(chan error, 1)
	time.AfterFunc(300*time.Millisecond, func() { stopped <- stop() })
	latencies, _, err := (&load{do, []int{0}}).run(ctx, d, maxOps)
	return milliseconds(slices.Max(latencies)), errors.Join(err, <-stopped)
}

// eventually repeats f until it succeeds, for a minute at most.
func eventually(ctx context.Context, pause time.Duration, f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		if err := f(ctx); err == nil || ctx.Err() != nil {
			return err
		}
		time.Sleep(pause)
	}
}
