package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/testnet"
)

type workload struct {
	name string
	unit unit
	// peer is etcd or vault, and theirs its name for the workload.
	peer, theirs string
	run          func(context.Context, *session) ([]float64, error)
}

var workloads = []workload{
	{"lock:1", millis, "etcd", "lock:1", looping(1, (*session).lock)},
	{"lock:64", perSecond, "etcd", "lock:64", looping(64, (*session).lock)},
	{"lock-processes:8", perSecond, "", "", lockProcesses},
	{"contend:16", perSecond, "etcd", "contend:16", looping(16, (*session).contend)},
	{"read:1", millis, "vault", "read:1", filled(looping(1, (*session).read))},
	{"read:64", perSecond, "vault", "read:64", filled(looping(64, (*session).read))},
	{"read-once:64", perSecond, "vault", "read:64", readOnce},
	{"gateway:1", millis, "", "", throughGateway(1)},
	{"gateway:64", perSecond, "", "", throughGateway(64)},
	{"write:1", millis, "vault", "write:1", looping(1, (*session).write)},
	{"write:64", perSecond, "vault", "write:64", looping(64, (*session).write)},
	{"rmw:64", perSecond, "etcd", "rmw:64", filled(looping(64, (*session).update))},
	{"cli", millis, "vault", "cli", filled(looping(1, (*session).command))},
	{"rss", mebibytes, "etcd", "rss", memory(peakMemory)},
	{"kill", millis, "etcd", "kill", stall(syscall.SIGKILL)},
	{"freeze", millis, "etcd", "freeze", stall(syscall.SIGSTOP)},
	{"flooded", millis, "", "", flooded},
	{"drain:100", millis, "", "", drain(100)},
	{"drain:1000", millis, "", "", drain(1000)},
	{"drain:10000", millis, "", "", drain(10000)},
	{"names:100000", mebibytes, "", "", lockedOnce(100_000)},
	{"names:1000000", mebibytes, "", "", lockedOnce(1_000_000)},
	{"objects:1000", millis, "", "", among(1000)},
	{"objects:1000000", millis, "", "", among(1_000_000)},
	{"reshare:100", millis, "", "", asAdmin(100, reshare)},
	{"reshare:100000", millis, "", "", asAdmin(100_000, reshare)},
	{"member-add:100", millis, "", "", asAdmin(100, addMember)},
	{"member-add:10000", millis, "", "", asAdmin(10_000, addMember)},
	{"large:1GiB", megabytes, "", "", roundTrip(1<<30, false)},
	{"large-kill:1GiB", megabytes, "", "", roundTrip(1<<30, true)},
	{"large-kill:10GiB", megabytes, "", "", roundTrip(10<<30, true)},
	{"audit-query", millis, "", "", auditQuery},
	{"run:vote", perSecond, "", "", runChain()},
	{"run:sample", perSecond, "", "", runChain("--sample", "0.2")},
	{"run:no-replay", perSecond, "", "", runChain("--sample", "0")},
	{"run:jq", perSecond, "", "", plainJQ},
	{"run-memory:1000000", mebibytes, "", "", runMemory(1_000_000)},
	{"run-memory:10000000", mebibytes, "", "", runMemory(10_000_000)},
	{"events", perSecond, "", "", delivering(ahead, ourEvents)},
	{"events-gossipsub", perSecond, "", "", delivering(ahead, bareGossip)},
	{"events-jetstream", perSecond, "", "", delivering(ahead, jetStream)},
	{"event:1", millis, "", "", delivering(1, ourEvents)},
}

const names = 1000

var nodes = []string{"n1", "n2", "n3", "n4"}

// session is one workload's client.
type session struct {
	*client.Client
	workload
	net     testnet.Net
	callers int
	prefix  string
	value   []byte
}

func (w workload) measure(ctx context.Context, net testnet.Net) ([]float64, error) {
	c, err := client.Open(ctx, client.Options{Home: net.Home("alice")})
	if err != nil {
		return nil, err
	}
	s := &session{Client: c, workload: w, net: net, prefix: w.name, value: make([]byte, *size)}
	rand.Read(s.value)
	figures, err := w.run(ctx, s)
	if err == nil {
		err = s.keptUp(ctx)
	}
	return figures, errors.Join(err, c.Close())
}

// keptUp fails if the figure was bought by letting the audit log, or its auditors, fall behind.
func (s *session) keptUp(ctx context.Context) error {
	const allowed, shipmentsPerSecond = 8 << 20, 5 // about a second's worth
	status, err := s.Status(ctx)
	allowedEntries := uint64(shipmentsPerSecond * len(status.Nodes))
	for _, n := range status.Nodes {
		if n.Backlog > allowed {
			return fmt.Errorf("the audit log is %d MiB behind %s", n.Backlog>>20, n.Name)
		}
		if n.Unaudited > allowedEntries {
			return fmt.Errorf("the auditor on %s is %d entries behind the log", n.Name, n.Unaudited)
		}
	}
	return err
}

type step func(s *session, ctx context.Context, caller, i int) error

func (s *session) operation(do step) operation {
	return func(ctx context.Context, caller, i int) error { return do(s, ctx, caller, i) }
}

func looping(callers int, do step) func(context.Context, *session) ([]float64, error) {
	return func(ctx context.Context, s *session) ([]float64, error) {
		s.callers = callers
		return measure(ctx, s.unit, callers, s.operation(do))
	}
}

func (s *session) name(n int) string { return fmt.Sprintf("%s/%d", s.prefix, n) }

// spread gives each caller its own part of the names.
func (s *session) spread(caller, i int) string { return s.name(caller + i%(names/s.callers)*s.callers) }

// once has 64 callers visit each of count names, and returns how many a second.
func (s *session) once(ctx context.Context, count int, visit func(name string) error) (float64, error) {
	const callers = 64
	l := load{func(_ context.Context, caller, i int) error { return visit(s.name(caller + i*callers)) }, make([]int, callers)}
	done, took, err := l.run(ctx, time.Hour, (count+callers-1)/callers)
	return float64(len(done)) / took.Seconds(), err
}

func (s *session) fill(ctx context.Context, count int) error {
	_, err := s.once(ctx, count, func(name string) error {
		_, err := s.Put(ctx, name, s.value)
		return err
	})
	return err
}

func filled(run func(context.Context, *session) ([]float64, error)) func(context.Context, *session) ([]float64, error) {
	return func(ctx context.Context, s *session) ([]float64, error) {
		if err := s.fill(ctx, names); err != nil {
			return nil, err
		}
		return run(ctx, s)
	}
}

func (s *session) lockName(ctx context.Context, name string) error {
	hold, err := s.Lock(ctx, name)
	if err != nil {
		return err
	}
	return hold.Release(ctx)
}

func (s *session) lock(ctx context.Context, caller, _ int) error {
	return s.lockName(ctx, s.name(caller))
}

func (s *session) contend(ctx context.Context, _, _ int) error { return s.lock(ctx, 0, 0) }

func (s *session) check(data []byte, err error) error {
	if err == nil && !bytes.Equal(data, s.value) {
		return errors.New("a read gave other bytes than were written")
	}
	return err
}

func (s *session) read(ctx context.Context, caller, i int) error {
	o, err := s.Get(ctx, s.spread(caller, i))
	return s.check(o.Data, err)
}

func (s *session) write(ctx context.Context, caller, i int) error {
	_, err := s.Put(ctx, s.spread(caller, i), s.value)
	return err
}

func (s *session) update(ctx context.Context, caller, _ int) error {
	hold, err := s.Lock(ctx, s.name(caller))
	if err != nil {
		return err
	}
	o, err := hold.Get(ctx)
	if err = s.check(o.Data, err); err == nil {
		_, err = hold.Put(ctx, s.value)
	}
	return errors.Join(err, hold.Release(ctx))
}

func (s *session) command(ctx context.Context, _, i int) error {
	return s.check(exec.CommandContext(ctx, s.net.Quorate, "get", "--home", s.net.Home("alice"), s.spread(0, i)).Output())
}

// readOnce reads versions for which no node has computed its share yet.
func readOnce(ctx context.Context, s *session) (figures []float64, err error) {
	count := max(64, min(8*names, 256<<20/max(*size, 1)))
	for trial := range *trials {
		s.prefix = fmt.Sprint("once", trial)
		if err := s.fill(ctx, count); err != nil {
			return nil, err
		}
		rate, err := s.once(ctx, count, func(name string) error {
			o, err := s.Get(ctx, name)
			return s.check(o.Data, err)
		})
		if err != nil {
			return nil, err
		}
		figures = append(figures, rate)
	}
	return figures, nil
}

// stall stops each node in turn under one caller of locks, and gives the longest
// time that any lock and unlock took.
func stall(sig syscall.Signal) func(context.Context, *session) ([]float64, error) {
	return func(ctx context.Context, s *session) (figures []float64, err error) {
		stop := s.net.Pause
		if sig == syscall.SIGKILL {
			stop = s.net.Kill
		}
		for range *trials {
			var longest time.Duration
			for _, node := range nodes {
				var stopper sync.WaitGroup
				var stopErr error
				stopper.Go(func() {
					time.Sleep(300 * time.Millisecond)
					stopErr = stop(ctx, node)
				})
				latencies, _, err := (&load{s.operation((*session).lock), []int{0}}).run(ctx, time.Second, maxOps)
				stopper.Wait()
				if err := errors.Join(err, stopErr, s.net.Up(ctx, testnet.Shape{})); err != nil {
					return nil, err
				}
				time.Sleep(time.Second) // for the client to reconnect
				for _, latency := range latencies {
					longest = max(longest, latency)
				}
			}
			figures = append(figures, longest.Seconds()*1000)
		}
		return figures, nil
	}
}
