package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/testnet"
)

type step func(s *session, ctx context.Context, caller, i int) error

func (s *session) operation(callers int, do step) operation {
	s.callers, s.fences = callers, make([]uint64, callers)
	return func(ctx context.Context, caller, i int) error { return do(s, ctx, caller, i) }
}

func looping(callers int, do step) ourRun {
	return func(ctx context.Context, s *session) ([]float64, error) {
		return s.measure(ctx, callers, s.operation(callers, do))
	}
}

// filled is [looping] over objects that are there.
func filled(callers int, do step) ourRun {
	return func(ctx context.Context, s *session) ([]float64, error) {
		if err := s.fill(ctx, objects(callers)); err != nil {
			return nil, err
		}
		return looping(callers, do)(ctx, s)
	}
}

// writing is [looping] for writes. Afterwards each object must have a version for each, and the value.
func writing(callers int, do step) ourRun {
	return func(ctx context.Context, s *session) ([]float64, error) {
		counts := make([]uint64, objects(callers))
		figures, err := looping(callers, func(s *session, ctx context.Context, caller, i int) error {
			counts[spread(callers, caller, i)]++
			return do(s, ctx, caller, i)
		})(ctx, s)
		for n := 0; n < len(counts) && err == nil; n++ {
			if counts[n] > 0 {
				o, getErr := s.Get(ctx, s.name(n))
				if err = s.check(o.Data, getErr); err == nil && o.Number != counts[n] {
					err = fmt.Errorf("%d writes left version %d", counts[n], o.Number)
				}
			}
		}
		return figures, err
	}
}

// exclusion notices two holders of one lock.
type exclusion struct{ inside atomic.Int32 }

func (e *exclusion) visit() error {
	defer e.inside.Add(-1)
	count := e.inside.Add(1)
	if runtime.Gosched(); count != 1 {
		return errors.New("two callers hold one lock")
	}
	return nil
}

func (s *session) holding(ctx context.Context, name string, f func(*client.Hold) error) error {
	hold, err := s.Lock(ctx, name)
	if err != nil {
		return err
	}
	return errors.Join(f(hold), hold.Release(ctx))
}

func (s *session) lockName(ctx context.Context, name string) error {
	return s.holding(ctx, name, func(*client.Hold) error { return nil })
}

// fenced takes the fence of a hold on the n-th name.
func (s *session) fenced(n int, fence uint64) error {
	if fence <= s.fences[n] {
		return fmt.Errorf("fence %d came after %d", fence, s.fences[n])
	}
	s.fences[n] = fence
	return nil
}

func (s *session) lock(ctx context.Context, caller, _ int) error {
	return s.holding(ctx, s.name(caller), func(h *client.Hold) error { return s.fenced(caller, h.Fence()) })
}

func (s *session) contend(ctx context.Context, _, _ int) error {
	return s.holding(ctx, s.name(0), func(h *client.Hold) error { return errors.Join(s.turns.visit(), s.fenced(0, h.Fence())) })
}

func (s *session) read(ctx context.Context, caller, i int) error {
	return s.readName(ctx, s.spread(caller, i))
}

func (s *session) write(ctx context.Context, caller, i int) error {
	_, err := s.Put(ctx, s.spread(caller, i), s.value)
	return err
}

func (s *session) update(ctx context.Context, caller, _ int) error {
	return s.holding(ctx, s.name(caller), func(h *client.Hold) error {
		o, err := h.Get(ctx)
		if err := s.check(o.Data, err); err != nil {
			return err
		}
		version, err := h.Put(ctx, s.value)
		if err == nil && version != o.Number+1 {
			return fmt.Errorf("version %d followed %d", version, o.Number)
		}
		return err
	})
}

func (s *session) command(ctx context.Context, user string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, s.net.Quorate, append([]string{"--home", s.net.Home(user)}, args...)...)
}

// output says why a command failed, if it did.
func output(cmd *exec.Cmd) ([]byte, error) {
	out, err := cmd.Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w: %.300s", err, failed.Stderr)
	}
	return out, err
}

func (s *session) commandGet(ctx context.Context, caller, i int) error {
	return s.check(output(s.command(ctx, "alice", "get", s.spread(caller, i))))
}

func (s *session) commandPut(ctx context.Context, caller, i int) error {
	cmd := s.command(ctx, "alice", "put", s.spread(caller, i))
	cmd.Stdin = bytes.NewReader(s.value)
	_, err := output(cmd)
	return err
}

func (s *session) commandLock(ctx context.Context, caller, _ int) error {
	var fence uint64
	out, err := output(s.command(ctx, "alice", "lock", s.name(caller), "--", "printenv", "QUORATE_FENCE"))
	if err == nil {
		_, err = fmt.Sscan(string(out), &fence)
	}
	return cmp.Or(err, s.fenced(caller, fence))
}

// readOnce reads versions for which no node has computed its share yet.
func readOnce(callers int) ourRun {
	return func(ctx context.Context, s *session) (figures []float64, err error) {
		count := 8 * objects(callers) / callers * callers
		for range *trials {
			s.prefix += "-"
			if err := errors.Join(s.fill(ctx, count), s.caughtUp(ctx)); err != nil {
				return nil, err
			}
			l, each := s.visiting(callers, count, func(name string) error { return s.readName(ctx, name) })
			rate, err := s.trial(ctx, l, time.Hour, each)
			if err != nil {
				return nil, err
			}
			figures = append(figures, rate)
		}
		return figures, nil
	}
}

// stall stops each node in turn under one caller of locks, and gives the longest
// time that any lock and unlock took.
func stall(sig syscall.Signal) ourRun {
	return func(ctx context.Context, s *session) (figures []float64, err error) {
		stop := s.net.Pause
		if sig == syscall.SIGKILL {
			stop = s.net.Kill
		}
		figures = make([]float64, *trials)
		for trial := range figures {
			for _, node := range nodes {
				longest, err := longestStall(ctx, time.Second, s.operation(1, (*session).lock), func() error { return stop(ctx, node) })
				if err := errors.Join(err, s.net.Up(ctx, testnet.Shape{})); err != nil {
					return nil, err
				}
				figures[trial] = max(figures[trial], longest)
				time.Sleep(time.Second) // for the client to reconnect
			}
		}
		return figures, nil
	}
}
