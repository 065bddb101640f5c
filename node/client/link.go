package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/libp2p/go-libp2p/core/network"

	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
	"github.com/quorate/quorate/protocols/wire/frugal"
)

const (
	dialTimeout          = 10 * time.Second
	minRedial, maxRedial = 20 * time.Millisecond, 500 * time.Millisecond
)

// link is the one long-lived stream to a node. It redials for as long as the
// client is open.
type link struct {
	client  *Client
	node    quorum.Node
	ctx     context.Context // ends when the client hangs up, or the node retires
	retire  context.CancelFunc
	reached atomic.Bool // a stream is open

	mu        sync.Mutex
	queue     *swarm.Queue   // nil while the node is down, and what is sent is dropped
	epoch     roster.Epoch   // that the node has or was sent; zero if unknown
	status    *wire.Status   // the answer to the last ping on this stream
	used      bool           // the queue took an envelope
	heads     []*wire.Signed // that the node's auditors have yet to be shown
	reporting *time.Timer
	ending    bool
	ended     chan struct{} // closed when run returns
}

func newLink(c *Client, n quorum.Node) *link {
	l := &link{client: c, node: n, queue: swarm.NewQueue(), ended: make(chan struct{})}
	l.ctx, l.retire = context.WithCancel(c.hungUp)
	return l
}

// send queues a frame, behind whatever the node lacks of the roster. A nil link drops it.
func (l *link) send(frame *wire.ClientFrame) {
	if l == nil {
		return
	}
	encoded := swarm.Frame(frame)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.queue != nil {
		l.teach()
		l.queue.Push(encoded)
		l.used = l.used || frame.Envelope != nil || frame.Heads != nil
	}
}

// teach needs the mutex.
func (l *link) teach() {
	for r := l.client.roster.Load(); l.epoch != 0 && l.epoch < r.Epoch(); {
		page := r.Page(l.epoch)
		l.queue.Push(swarm.Frame(&wire.ClientFrame{Changes: page}))
		l.epoch += roster.Epoch(len(page))
	}
}

func (l *link) run() {
	defer close(l.ended)
	c := l.client
	for pause := minRedial; ; pause = min(2*pause, maxRedial) {
		began := time.Now()
		err := l.serve()
		l.mu.Lock()
		l.queue, l.status, l.epoch, l.used = nil, nil, 0, false
		ending := l.ending
		l.mu.Unlock()
		if ending {
			return
		}
		c.caller.Outlook.SetDown(l.node, describe(err))
		c.router.broadcast(0)
		if time.Since(began) > maxRedial {
			pause = minRedial
		}
		if !wake.Sleep(l.ctx, pause) {
			return
		}
	}
}

// problem is a node's own word on why it takes no requests.
type problem string

func (p problem) Error() string { return string(p) }

// describe says in a few words why a node cannot be used.
func describe(err error) string {
	if p, ok := errors.AsType[problem](err); ok {
		return printable(string(p))
	}
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return "connection refused"
	case errors.Is(err, context.DeadlineExceeded):
		return "no answer"
	case errors.Is(err, io.EOF), errors.Is(err, network.ErrReset), errors.Is(err, syscall.ECONNRESET):
		return "connection lost"
	}
	return printable(err.Error())
}

// printable keeps a node's words from acting on a terminal.
func printable(text string) string {
	quoted := fmt.Sprintf("%.300q", text)
	return quoted[1 : len(quoted)-1]
}

func (l *link) serve() error {
	c := l.client
	r := c.roster.Load()
	ctx, cancel := context.WithTimeout(l.ctx, dialTimeout)
	stream, err := c.dialer.Open(ctx, r.Members()[l.node], swarm.AccessProtocol)
	if cancel(); err != nil {
		return err
	}
	l.reached.Store(true)
	defer l.reached.Store(false)
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stream.Reset()
	defer stream.Bind(l.ctx)()
	if err := stream.Send(&wire.ClientFrame{Hello: c.sender.Hello(uint64(r.Epoch()))}); err != nil {
		return err
	}
	// The first stream carries what was queued while it was dialed. A later one
	// takes nothing until the node has said that it is well.
	l.mu.Lock()
	queue := l.queue
	l.mu.Unlock()
	if queue == nil {
		queue = swarm.NewQueue()
	}
	writer.Go(func() { queue.Drain(stream) })
	defer queue.End()
	for {
		body, err := stream.Next(wire.MaxFrame)
		if err != nil {
			return err
		}
		var frame wire.NodeFrame
		if err := frugal.DecodeInPlace(&frame, body); err != nil {
			return err
		}
		if err := l.receive(&frame, queue); err != nil {
			return err
		}
	}
}

func (l *link) receive(frame *wire.NodeFrame, queue *swarm.Queue) error {
	c := l.client
	if len(frame.Changes) > 0 {
		if err := c.extend(frame.Changes...); errors.Is(err, roster.ErrUnlinked) {
			return l.followRestore()
		} else if err != nil {
			return fmt.Errorf("it sent a bad roster: %w", err)
		}
		c.router.broadcast(0)
	}
	if len(frame.Locations) > 0 {
		c.learn(frame.Locations)
	}
	if frame.Status != nil {
		switch r := c.roster.Load(); {
		case frame.Status.Restored < r.Restored().Time && frame.Status.Problem == "":
			return errUnrestored
		case frame.Status.Restored > r.Restored().Time && r.User(c.caller.Key.Public()) != nil:
			return l.followRestore() // a user was sent all that follows from its epoch, so the chains have parted
		}
		return l.takeStatus(frame.Status, queue)
	}
	if len(frame.Answers) == 0 {
		return nil
	}
	events, err := c.caller.Accept(l.node, frame)
	if err != nil {
		return err
	}
	l.mu.Lock()
	l.epoch = max(l.epoch, roster.Epoch(events[0].Head.Epoch))
	l.heads = append(l.heads, frame.Head.Detached())
	if len(l.heads) == 1 {
		l.reporting = time.AfterFunc(reportEvery, l.report)
	}
	l.mu.Unlock()
	c.route(events)
	c.outbox.answered(l.node, events)
	return nil
}

func (l *link) takeStatus(status *wire.Status, queue *swarm.Queue) error {
	if status.Problem != "" {
		return problem(status.Problem)
	}
	var reconnected quorum.Set
	l.mu.Lock()
	if l.ending && l.queue == nil {
		l.mu.Unlock()
		return ErrClosed
	}
	if l.queue == nil {
		l.queue, reconnected = queue, quorum.Only(l.node)
	}
	if status.Ping >= l.status.GetPing() {
		l.status = status
	}
	l.epoch = max(l.epoch, roster.Epoch(status.Epoch))
	l.teach()
	l.mu.Unlock()
	for _, conviction := range status.Convictions {
		l.client.caller.Outlook.Convicts(l.client.roster.Load().Quorums(), l.node, quorum.Node(conviction.GetNode()))
	}
	l.client.caller.Outlook.SetDown(l.node, "")
	l.client.router.broadcast(reconnected)
	return nil
}

// flushLinks closes the streams for writing, and waits until the nodes have read
// them to the end: a connection that is just closed can take releases with it. A
// node that was never reached has granted nothing, and gets only a moment.
func (c *Client) flushLinks() {
	const ifReached, ifNot = time.Second, 20 * time.Millisecond
	for _, l := range c.allLinks() {
		l.report()
	}
	c.accusing.Wait()
	var used []*link
	for _, l := range c.allLinks() {
		l.mu.Lock()
		if l.ending = true; l.queue != nil && l.used {
			l.queue.End()
			used = append(used, l)
		}
		l.mu.Unlock()
	}
	start := time.Now()
	for _, limit := range []time.Duration{ifNot, ifReached} {
		for _, l := range used {
			if limit == ifNot || l.reached.Load() {
				select {
				case <-l.ended:
				case <-time.After(limit - time.Since(start)):
				}
			}
		}
	}
}
