package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"strconv"
)

// The fields of a process's status. The peak includes the files that it has mapped.
var (
	peakMemory      = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)
	anonymousMemory = regexp.MustCompile(`RssAnon:\s*(\d+) kB`)
)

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
