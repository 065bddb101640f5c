package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/quorate/quorate/node/client"
)

const readings = 200_000

var programs = []string{
	`{location, date, max: (.temp_max|tonumber), min: (.temp_min|tonumber), weather}`,
	`select(.weather != "fog")`,
	`{location, date, range: (.max - .min)}`,
}

// register adds functions under the workload's name, and returns their names.
func (s *session) register(ctx context.Context, programs ...string) (functions []string, err error) {
	admin, err := client.Open(ctx, client.Options{Home: s.net.Home("admin")})
	if err != nil {
		return nil, err
	}
	for i, program := range programs {
		functions = append(functions, s.name(i))
		err = errors.Join(err, admin.AddFunction(ctx, s.name(i), client.Definition{JQ: program, Providers: []string{client.AllProviders}}))
	}
	return functions, errors.Join(err, admin.Close())
}

// input writes a file of count lines beside the swarm.
func (s *session) input(count int, line func(w io.Writer, i int)) (string, error) {
	f, err := os.Create(filepath.Join(s.net.Dir, "input.jsonl"))
	if err != nil {
		return "", err
	}
	w := bufio.NewWriter(f)
	for i := range count {
		line(w, i)
	}
	return f.Name(), errors.Join(w.Flush(), f.Close())
}

func reading(w io.Writer, i int) {
	_, _ = fmt.Fprintf(w, `{"location":"Town %d","date":"2020-%02d-%02d","precipitation":"%d.5","temp_max":"%d.7","temp_min":"%d.2","wind":"4.%d","weather":%q}`+"\n",
		i%97, 1+i%12, 1+i%28, i%13, 10+i%23, i%10, i%10, [...]string{"sun", "rain", "drizzle", "snow"}[i%4]) // Flush reports a failure
}

func (s *session) quorateRun(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.net.Quorate, append([]string{"run", "--home", s.net.Home("alice")}, args...)...)
	cmd.Env = append(os.Environ(), "TMPDIR="+s.net.Dir)
	return cmd
}

func jq(ctx context.Context, input string) *exec.Cmd {
	return exec.CommandContext(ctx, "jq", "-cS", strings.Join(programs, " | "), input)
}

// digest runs a command, and returns the hash of its output and how long it took.
func digest(cmd *exec.Cmd) ([]byte, time.Duration, error) {
	var stderr bytes.Buffer
	sum, start := sha256.New(), time.Now()
	cmd.Stdout, cmd.Stderr = sum, &stderr
	if err := cmd.Run(); err != nil {
		return nil, 0, fmt.Errorf("%w: %s", err, &stderr)
	}
	return sum.Sum(nil), time.Since(start), nil
}

// throughput times whole processes on the readings, and holds their output against jq's.
func (s *session) throughput(ctx context.Context, command func(input string) *exec.Cmd) (figures []float64, err error) {
	input, err := s.input(readings, reading)
	if err != nil {
		return nil, err
	}
	want, _, err := digest(jq(ctx, input))
	for trial := 0; err == nil && trial < *trials; trial++ {
		var got []byte
		var took time.Duration
		if got, took, err = digest(command(input)); err == nil && !bytes.Equal(got, want) {
			err = errors.New("the output is not jq's")
		}
		figures = append(figures, readings/took.Seconds())
	}
	return figures, err
}

func plainJQ(ctx context.Context, s *session) ([]float64, error) {
	return s.throughput(ctx, func(input string) *exec.Cmd { return jq(ctx, input) })
}

func runChain(flags ...string) ourRun {
	return func(ctx context.Context, s *session) ([]float64, error) {
		functions, err := s.register(ctx, programs...)
		if err != nil {
			return nil, err
		}
		args := append(functions, flags...)
		return s.throughput(ctx, func(input string) *exec.Cmd { return s.quorateRun(ctx, append(args, "-i", input)...) })
	}
}

// runMemory gives the peak memory of a sampled run of count records, on Linux.
func runMemory(count int) ourRun {
	return func(ctx context.Context, s *session) ([]float64, error) {
		functions, err := s.register(ctx, ". + 1")
		input, inputErr := s.input(count, func(w io.Writer, i int) { _, _ = fmt.Fprintln(w, i) })
		if err := errors.Join(err, inputErr); err != nil {
			return nil, err
		}
		cmd, want := s.quorateRun(ctx, functions[0], "--sample", "0.2", "-i", input), sha256.New()
		for i := range count {
			_, _ = fmt.Fprintln(want, i+1)
		}
		got, _, err := digest(cmd)
		if err != nil {
			return nil, err
		} else if !bytes.Equal(got, want.Sum(nil)) {
			return nil, errors.New("the output is wrong")
		}
		return []float64{float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024}, nil
	}
}

// runsAtOnce has that many processes each take its share of 32 MiB of records, of the size of a
// value, through a function that changes nothing. It gives the records a second of them all.
func runsAtOnce(processes int) ourRun {
	return func(ctx context.Context, s *session) (figures []float64, err error) {
		record := fmt.Sprintf("%q\n", strings.Repeat("x", max(*size-2, 0)))
		count := max(min(32<<20/len(record), readings)/processes, 1)
		functions, err := s.register(ctx, ".")
		input, inputErr := s.input(count, func(w io.Writer, _ int) { _, _ = io.WriteString(w, record) })
		want := sha256.Sum256([]byte(strings.Repeat(record, count)))
		l := &load{func(ctx context.Context, _, _ int) error {
			got, _, err := digest(s.quorateRun(ctx, functions[0], "-i", input))
			if err == nil && !bytes.Equal(got, want[:]) {
				err = errors.New("the output is wrong")
			}
			return err
		}, make([]int, processes)}
		for err = errors.Join(err, inputErr); err == nil && len(figures) < *trials; {
			var rate float64
			rate, err = s.trial(ctx, l, time.Hour, 1)
			figures = append(figures, rate*float64(count))
		}
		return figures, err
	}
}
