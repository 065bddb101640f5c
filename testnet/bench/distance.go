package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/quorate/quorate/testnet"
)

// layout is the swarm that a workload runs on. The zero value is the default swarm.
type layout struct {
	nodes     int
	roundTrip time.Duration // between any two hosts, the client included
	slow      bool          // that is so only of the way to the last node
	cheat     string        // of the last node, which clients ask first
	own       string        // sets apart a swarm that other workloads must not share
}

// vary takes what follows the plus in a workload's name.
func (l *layout) vary(how string) {
	if d, err := time.ParseDuration(how); err == nil {
		l.roundTrip = d
	} else if how == "slow" {
		l.roundTrip, l.slow = 200*time.Millisecond, true
	} else {
		l.cheat = how
	}
}

// up starts a swarm, and returns it with what stops it, even if it failed.
func (l layout) up(ctx context.Context, swarm testnet.Net) (_ testnet.Net, down func() error, err error) {
	d := &distance{oneWay: l.roundTrip / 2, fronts: map[int]net.Listener{}}
	last, shape := fmt.Sprint("n", cmp.Or(l.nodes, len(nodes))), testnet.Shape{Nodes: l.nodes}
	swarm.Front = func(node string, port int) (int, error) {
		if l.roundTrip == 0 || l.slow && node != last {
			return port, nil
		}
		return d.front(port)
	}
	if l.cheat != "" {
		shape.Cheats = map[string]string{last: l.cheat}
	}
	down = sync.OnceValue(func() error { return errors.Join(swarm.Down(ctx), d.close()) })
	return swarm, down, swarm.Up(ctx, shape)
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
