package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"

	_ "github.com/quorate/quorate/testnet/bench/internal/namesake"
)

// etcdAttempt bounds one request while a member is being lost.
const etcdAttempt = 250 * time.Millisecond

func etcdURL(i int) string { return loopback(23790 + i) }

// startEtcd starts all members with no data, anew if they run.
func (c *cluster) startEtcd(context.Context) (err error) {
	for i := range members {
		c.kill(i)
	}
	for i := range members {
		err = errors.Join(err, os.RemoveAll(c.path(fmt.Sprint(i, "/data"))), c.startEtcdMember(i))
	}
	return err
}

func (c *cluster) startEtcdMember(i int) error {
	var all []string
	for i := range members {
		all = append(all, fmt.Sprintf("m%d=%s", i, loopback(23800+i)))
	}
	args := []string{
		"--name", fmt.Sprint("m", i), "--data-dir", "data", "--log-level", "warn", "--initial-cluster", strings.Join(all, ","),
		"--listen-client-urls", etcdURL(i), "--advertise-client-urls", etcdURL(i),
		"--listen-peer-urls", loopback(23800 + i), "--initial-advertise-peer-urls", loopback(23800 + i),
		"--listen-client-http-urls", loopback(23810 + i), // or gRPC would go through the slower net/http
	}
	for _, side := range []string{"--", "--peer-"} {
		args = append(args, side+"client-cert-auth", side+"trusted-ca-file", c.path("cert.pem"), side+"cert-file", c.path("cert.pem"), side+"key-file", c.path("key.pem"))
	}
	return c.start(i, nil, *etcdPath, args...)
}

// etcdSession is a client with a lease for each caller, since callers that shared one would share its locks.
type etcdSession struct {
	*clientv3.Client
	leader int
	leases []*concurrency.Session
	prefix string
	value  string
	turns  exclusion
}

// withEtcd waits until all members name one leader. The client talks to that one alone, unless it is to be lost.
func (c *cluster) withEtcd(ctx context.Context, callers int, everyMember bool, f func(*etcdSession) error) (err error) {
	config := clientv3.Config{Logger: zap.NewNop()}
	for i := range members {
		config.Endpoints = append(config.Endpoints, etcdURL(i))
	}
	s := &etcdSession{prefix: fmt.Sprint("/", os.Getpid(), time.Now().UnixNano(), "/"), value: string(randomValue())}
	if config.TLS, err = c.tls(); err != nil {
		return err
	}
	if s.Client, err = clientv3.New(config); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if err := eventually(ctx, 100*time.Millisecond, s.findLeader); err != nil {
		return err
	}
	if !everyMember {
		s.SetEndpoints(etcdURL(s.leader))
	}
	for range callers {
		lease, err := concurrency.NewSession(s.Client)
		if err != nil {
			return err
		}
		defer lease.Orphan()
		s.leases = append(s.leases, lease)
	}
	return f(s)
}

func (s *etcdSession) findLeader(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	named := map[uint64]bool{}
	for i := range members {
		status, err := s.Status(ctx, etcdURL(i))
		if err != nil {
			return err
		}
		if named[status.Leader] = true; status.Leader == status.Header.MemberId {
			s.leader = i
		}
	}
	if len(named) != 1 || named[0] {
		return errors.New("the members agree on no leader")
	}
	return nil
}

type etcdStep func(s *etcdSession, ctx context.Context, caller int) error

func onEtcd(callers int, do etcdStep) peerRun {
	return func(ctx context.Context, c *cluster, m *meter) (figures []float64, err error) {
		err = c.withEtcd(ctx, callers, false, func(s *etcdSession) error {
			for caller := range callers {
				if _, err := s.Put(ctx, s.key("data", caller), s.value); err != nil {
					return err
				}
			}
			figures, err = m.measure(ctx, callers, func(ctx context.Context, caller, _ int) error { return do(s, ctx, caller) })
			return err
		})
		return figures, err
	}
}

func (s *etcdSession) key(kind string, n int) string { return fmt.Sprint(s.prefix, kind, "/", n) }

func (s *etcdSession) holding(ctx context.Context, caller, name int, f func() error) error {
	mutex := concurrency.NewMutex(s.leases[caller], s.key("lock", name))
	if err := mutex.Lock(ctx); err != nil {
		return err
	}
	return errors.Join(f(), mutex.Unlock(ctx))
}

func (s *etcdSession) lock(ctx context.Context, caller int) error {
	return s.holding(ctx, caller, caller, func() error { return nil })
}

func (s *etcdSession) contend(ctx context.Context, caller int) error {
	return s.holding(ctx, caller, 0, s.turns.visit)
}

func (s *etcdSession) update(ctx context.Context, caller int) error {
	return s.holding(ctx, caller, caller, func() error {
		got, err := s.Get(ctx, s.key("data", caller))
		if err == nil && (len(got.Kvs) != 1 || string(got.Kvs[0].Value) != s.value) {
			err = errOtherBytes
		}
		if err == nil {
			_, err = s.Put(ctx, s.key("data", caller), s.value)
		}
		return err
	})
}

// etcdStall stops the leader, whose loss costs the most.
func etcdStall(sig syscall.Signal) peerRun {
	return func(ctx context.Context, c *cluster, _ *meter) (figures []float64, err error) {
		for trial := 0; trial < *trials && err == nil; trial++ {
			err = c.withEtcd(ctx, 1, true, func(s *etcdSession) error {
				mutex := concurrency.NewMutex(s.leases[0], s.key("lock", 0))
				insist := func(ctx context.Context, f func(context.Context) error) error {
					return eventually(ctx, 10*time.Millisecond, func(ctx context.Context) error {
						ctx, cancel := context.WithTimeout(ctx, etcdAttempt)
						defer cancel()
						return f(ctx)
					})
				}
				longest, err := longestStall(ctx, 3*time.Second, func(ctx context.Context, _, _ int) error {
					return errors.Join(insist(ctx, mutex.Lock), insist(ctx, mutex.Unlock))
				}, func() error { return c.servers[s.leader].Process.Signal(sig) })
				figures = append(figures, longest)
				c.kill(s.leader)
				return errors.Join(err, c.startEtcdMember(s.leader))
			})
		}
		return figures, err
	}
}
