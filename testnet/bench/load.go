package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// unit is what a workload's figure counts.
type unit string

const (
	perSecond unit = "/s"
	millis    unit = " ms"
	megabytes unit = " MB/s"
	mebibytes unit = " MiB"
)

func (u unit) format(figure float64) string {
	if figure < 10 {
		return fmt.Sprintf("%.2f%s", figure, u)
	}
	return fmt.Sprintf("%.0f%s", figure, u)
}

// advantage is above one if ours is the better figure.
func (u unit) advantage(ours, theirs float64) float64 {
	if u == perSecond {
		return ours / theirs
	}
	return theirs / ours
}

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
	return slices.Concat(latencies...), time.Since(start), errors.Join(slices.Compact(errs)...)
}

// measure warms up for a second. Each trial then gives a rate or a median latency.
func measure(ctx context.Context, u unit, callers int, do operation) (figures []float64, err error) {
	l := load{do, make([]int, callers)}
	if _, _, err := l.run(ctx, time.Second, maxOps); err != nil {
		return nil, err
	}
	for range *trials {
		latencies, took, err := l.run(ctx, *duration, maxOps)
		if err != nil {
			return nil, err
		}
		if slices.Sort(latencies); u == perSecond {
			figures = append(figures, float64(len(latencies))/took.Seconds())
		} else {
			figures = append(figures, latencies[len(latencies)/2].Seconds()*1000)
		}
	}
	return figures, nil
}
