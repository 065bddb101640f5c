package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"strconv"
)

const heavy = 64 // callers

// The fields of a process's status. The peak includes the files that it has mapped.
var (
	peakMemory      = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)
	anonymousMemory = regexp.MustCompile(`RssAnon:\s*(\d+) kB`)
)

// loadedMemory puts the nodes under the heavy loads, and gives the largest peak since they started.
func loadedMemory(ctx context.Context, s *session) ([]float64, error) {
	for _, do := range []step{(*session).lock, (*session).read, (*session).write, (*session).update} {
		if _, err := filled(heavy, do)(ctx, s); err != nil {
			return nil, err
		}
	}
	s.p99 = nil
	return memory(peakMemory)(ctx, s)
}

// etcdMemory is [loadedMemory] for etcd, at Go's default GOGC, which the nodes have.
func etcdMemory(ctx context.Context, c *cluster, _ *meter) ([]float64, error) {
	c.collection = 100
	err := c.startEtcd(ctx)
	for _, do := range []etcdStep{(*etcdSession).lock, (*etcdSession).update} {
		if err == nil {
			_, err = onEtcd(heavy, do)(ctx, c, &meter{})
		}
	}
	if err != nil {
		return nil, err
	}
	var pids []int
	for _, server := range c.servers {
		pids = append(pids, server.Process.Pid)
	}
	peak, err := largestMemory(peakMemory, pids)
	c.collection = peerCollection
	return peak, cmp.Or(err, c.startEtcd(ctx))
}

// memory gives the largest figure of any node.
func memory(field *regexp.Regexp) ourRun {
	return func(_ context.Context, s *session) ([]float64, error) {
		var pids []int
		for _, node := range nodes {
			pid, err := s.net.PID(node)
			if err != nil {
				return nil, err
			}
			pids = append(pids, pid)
		}
		return largestMemory(field, pids)
	}
}

func largestMemory(field *regexp.Regexp, pids []int) ([]float64, error) {
	var largest float64
	for _, pid := range pids {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		match := field.FindSubmatch(status)
		if match == nil {
			return nil, cmp.Or(err, fmt.Errorf("process %d has ended", pid))
		}
		kibibytes, _ := strconv.ParseFloat(string(match[1]), 64) // they are digits
		largest = max(largest, kibibytes/1024)
	}
	return []float64{largest}, nil
}
