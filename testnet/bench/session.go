package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/testnet"
)

// names is how many objects the reads and writes go round, unless those are large.
const names = 1000

var (
	nodes         = []string{"n1", "n2", "n3", "n4"}
	errOtherBytes = errors.New("a read gave other bytes than were written")
)

// session is one workload's client.
type session struct {
	*client.Client
	meter
	net     testnet.Net
	callers int
	prefix  string
	value   []byte
	fences  []uint64 // the last of each caller's name
	turns   exclusion
	rows    []result // of a workload that has several
}

func randomValue() []byte {
	value := make([]byte, *size)
	rand.Read(value)
	return value
}

func openSession(ctx context.Context, net testnet.Net, prefix string, u unit) (*session, error) {
	c, err := client.Open(ctx, client.Options{Home: net.Home("alice")})
	s := &session{Client: c, net: net, prefix: prefix, value: randomValue()}
	s.meter = meter{unit: u, settle: s.caughtUp}
	return s, err
}

func (w workload) measure(ctx context.Context, net testnet.Net) ([]result, error) {
	s, err := openSession(ctx, net, strings.NewReplacer("+", "-", "@", "-").Replace(w.name), w.unit)
	if err != nil {
		return nil, err
	}
	figures, err := w.run(ctx, s)
	if err == nil {
		err = s.caughtUp(ctx)
	}
	if err == nil && len(figures) > 0 {
		s.rows = append(s.rows, result{Name: w.name, Unit: w.unit, Quorate: summarize(figures, s.p99)})
	}
	return s.rows, errors.Join(err, s.Close())
}

// caughtUp returns once every node's journal is in the audit log, and the auditors have replayed it.
func (s *session) caughtUp(ctx context.Context) error {
	// Nodes that are never all idle at once, as under a flood, pass one by one.
	shipped, audited := map[string]bool{}, map[string]bool{}
	return eventually(ctx, 2*time.Millisecond, func(ctx context.Context) error {
		status, err := s.Status(ctx)
		all := len(shipped) == len(status.Nodes)
		for _, n := range status.Nodes {
			if n.Up && n.Backlog == 0 {
				shipped[n.Name] = true
			}
			if all && n.Up && n.Unaudited == 0 {
				audited[n.Name] = true
			}
		}
		if err == nil && len(audited) < len(status.Nodes) {
			return errors.New("a node is down, or the audit log or its auditors did not catch up")
		}
		return err
	})
}

func (s *session) name(n int) string { return fmt.Sprintf("%s/%d", s.prefix, n) }

// objects returns how many the callers go round: a thousand, or what fits in 256 MiB, and one each at least.
func objects(callers int) int { return max(callers, min(names, 256<<20/max(*size, 1))) }

// spread gives each caller its own part of the objects.
func spread(callers, caller, i int) int { return caller + i%(objects(callers)/callers)*callers }

func (s *session) spread(caller, i int) string { return s.name(spread(s.callers, caller, i)) }

// visiting returns the load in which the callers visit each of count names once.
func (s *session) visiting(callers, count int, visit func(name string) error) (l *load, opsEach int) {
	return &load{func(_ context.Context, caller, i int) error { return visit(s.name(caller + i*callers)) }, make([]int, callers)}, (count + callers - 1) / callers
}

func (s *session) once(ctx context.Context, count int, visit func(name string) error) error {
	l, each := s.visiting(min(count, 64), count, visit)
	_, _, err := l.run(ctx, time.Hour, each)
	return err
}

func (s *session) fill(ctx context.Context, count int) error {
	return s.once(ctx, count, func(name string) error {
		_, err := s.Put(ctx, name, s.value)
		return err
	})
}

func (s *session) check(data []byte, err error) error {
	if err == nil && !bytes.Equal(data, s.value) {
		return errOtherBytes
	}
	return err
}

func (s *session) readName(ctx context.Context, name string) error {
	o, err := s.Get(ctx, name)
	return s.check(o.Data, err)
}
