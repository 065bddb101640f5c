package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/testnet"
)

// layout is the swarm that a workload runs on. The zero value is the default swarm.
type layout struct {
	nodes     int
	roundTrip time.Duration // between any two hosts, the client included
	objects   int           // if the workload has the swarm to itself
}

// latencies returns a lone caller's locks and reads on swarms of each size, near and
// far, and the layout for each name. They are named like lock@7 and read@31+50ms.
func latencies() (list []workload, layouts map[string]layout) {
	const objects = 64
	layouts = map[string]layout{"objects:1000": {objects: 1000}, "objects:1000000": {objects: 1_000_000}}
	read := func(ctx context.Context, s *session) ([]float64, error) {
		if err := s.fill(ctx, objects); err != nil {
			return nil, err
		}
		return measure(ctx, millis, 1, func(ctx context.Context, _, i int) error {
			o, err := s.Get(ctx, s.name(i%objects))
			return s.check(o.Data, err)
		})
	}
	for _, roundTrip := range []time.Duration{0, 50 * time.Millisecond} {
		for _, nodes := range []int{4, 7, 16, 31} {
			on, where := layout{nodes: nodes, roundTrip: roundTrip}, strings.TrimSuffix(fmt.Sprintf("@%d+%v", nodes, roundTrip), "+0s")
			layouts["lock"+where], layouts["read"+where] = on, on
			list = append(list,
				workload{name: "lock" + where, unit: millis, run: looping(1, (*session).lock)},
				workload{name: "read" + where, unit: millis, run: read})
		}
	}
	return list, layouts
}

// up starts a swarm, and returns it with what stops it, even if it failed.
func (l layout) up(ctx context.Context, swarm testnet.Net) (_ testnet.Net, down func() error, err error) {
	d := &distance{oneWay: l.roundTrip / 2, fronts: map[int]net.Listener{}}
	if l.roundTrip != 0 {
		swarm.Front = d.front
	}
	down = sync.OnceValue(func() error { return errors.Join(swarm.Down(ctx), d.close()) })
	return swarm, down, swarm.Up(ctx, testnet.Shape{Nodes: l.nodes})
}

// distance puts a proxy before each node, which holds back all bytes in both directions.
type distance struct {
	oneWay  time.Duration
	copiers sync.WaitGroup // end when the nodes have stopped

	mu     sync.Mutex
	fronts map[int]net.Listener // by the node's port
}

func (d *distance) front(port int) (_ int, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	front := d.fronts[port]
	if front == nil {
		if front, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return 0, err
		}
		d.fronts[port] = front
		d.copiers.Go(func() { d.serve(front, port) })
	}
	return front.Addr().(*net.TCPAddr).Port, nil
}

func (d *distance) serve(front net.Listener, port int) {
	for {
		near, err := front.Accept()
		if err != nil {
			return
		}
		far, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
		if err != nil {
			_ = near.Close() // the node is down
			continue
		}
		d.carry(near, far)
		d.carry(far, near)
	}
}

func (d *distance) carry(from, to net.Conn) {
	type packet struct {
		data []byte
		due  time.Time
	}
	underway := make(chan packet, 1024) // the reader closes it, and waits while it is full
	d.copiers.Go(func() {
		defer close(underway)
		for buffer := make([]byte, 32<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			underway <- packet{append([]byte(nil), buffer[:n]...), time.Now().Add(d.oneWay)}
		}
	})
	d.copiers.Go(func() {
		for p := range underway {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // if that end is gone, the other direction closes this one
		}
		_ = to.Close()
	})
}

func (d *distance) close() (err error) {
	for _, front := range d.fronts {
		err = errors.Join(err, front.Close())
	}
	d.copiers.Wait()
	return err
}
