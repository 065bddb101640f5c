package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"sync"

	"github.com/quorate/quorate/node/client"
)

const processes, callersEach = 8, 8

// lockProcesses is lock:64 with the callers spread over processes, so that few share
// a connection or a signature.
func lockProcesses(ctx context.Context, s *session) ([]float64, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	rates, errs := make([][]float64, processes), make([]error, processes)
	var workers sync.WaitGroup
	for i := range processes {
		workers.Go(func() {
			cmd := exec.CommandContext(ctx, self, "-worker", s.net.Home("alice"), "-trials", strconv.Itoa(*trials), "-duration", duration.String())
			cmd.Stderr = os.Stderr
			out, err := cmd.Output()
			errs[i] = errors.Join(err, json.Unmarshal(out, &rates[i]))
		})
	}
	workers.Wait()
	sums := make([]float64, *trials)
	for _, figures := range rates {
		for trial, rate := range figures {
			sums[trial] += rate
		}
	}
	return sums, errors.Join(errs...)
}

func work(ctx context.Context, home string) error {
	c, err := client.Open(ctx, client.Options{Home: home})
	if err != nil {
		return err
	}
	s := &session{Client: c, prefix: fmt.Sprint("process", os.Getpid())}
	rates, err := measure(ctx, perSecond, callersEach, s.operation((*session).lock))
	return errors.Join(err, c.Close(), json.NewEncoder(os.Stdout).Encode(rates))
}

var peakMemory = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// memory gives the largest figure in any node's status file, on Linux.
func memory(field *regexp.Regexp) func(context.Context, *session) ([]float64, error) {
	return func(_ context.Context, s *session) ([]float64, error) {
		var largest float64
		for _, node := range nodes {
			pid, err := s.net.PID(node)
			if err != nil {
				return nil, err
			}
			status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
			if err != nil {
				return nil, err
			}
			largest = max(largest, largestMatch(field, string(status))/1024)
		}
		return []float64{largest}, nil
	}
}
