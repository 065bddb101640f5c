package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/node/events/remote"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/event"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// maxStreams publishers and subscriptions stay within the streams that a node allows one connection.
const maxStreams = 32

// streams keeps a stream of the events protocol to each member, whoever those are, for
// one publisher or subscription. One goroutine owns it.
type streams struct {
	*remote.Topic
	client  *Client
	right   roster.Rights
	request func() *wire.EventRequest // called for each new stream, from any goroutine
	ticker  *time.Ticker
	leave   func() // gives up its place among the client's

	quorums quorum.System
	news    chan news // never closed
	stop    context.CancelFunc
	readers sync.WaitGroup

	up, denied, refused quorum.Set
	reasons             [quorum.MaxNodes]string
	missed              int // ticks since a quorum was up
}

// news is a frame, or the end of a stream.
type news struct {
	node  quorum.Node
	frame *wire.EventFrame
	err   error
	// out writes to the stream. It is the same for all of one stream's frames.
	out *swarm.Queue
	// resume must be rung before the node's next frame is read.
	resume wake.Bell
}

// newStreams starts none until [streams.regroup].
func (c *Client) newStreams(ctx context.Context, topic string, right roster.Rights) (*streams, *roster.Topic, error) {
	topic, err := names.Clean(topic)
	if err != nil {
		return nil, nil, err
	}
	r, err := c.asUser(ctx)
	if err != nil {
		return nil, nil, err
	}
	t, err := r.Topic(topic)
	if err != nil {
		return nil, nil, err
	}
	waiting, cancel := context.WithTimeout(ctx, c.options.patience())
	defer cancel()
	if err := c.streaming.Acquire(waiting, 1); err != nil {
		return nil, nil, fault.Because(ErrBusy, fmt.Sprintf("this client has reached its limit of %d publishers and subscriptions: close one, or open another client", maxStreams), ctx.Err())
	}
	return &streams{
		leave:  sync.OnceFunc(func() { c.streaming.Release(1) }),
		Topic:  &remote.Topic{Name: topic, Dialer: c.dialer, Roster: c.roster.Load, Hello: c.sender.Hello(uint64(r.Epoch()))},
		client: c, right: right, stop: func() {}, ticker: time.NewTicker(event.TickEvery),
	}, t, nil
}

// regroup starts all streams afresh if the members have changed, and reports whether they have.
func (s *streams) regroup() bool {
	quorums := s.Roster().Quorums()
	if quorums == s.quorums {
		return false
	}
	s.stop()
	s.readers.Wait()
	ctx, stop := context.WithCancel(s.client.closing)
	s.quorums, s.news, s.stop, s.up, s.denied, s.refused = quorums, make(chan news, quorum.MaxNodes), stop, 0, 0, 0
	for n := range quorums.All().Nodes() {
		s.readers.Go(func() { s.redial(ctx, n) })
	}
	return true
}

func (s *streams) close() {
	s.stop()
	s.readers.Wait()
	s.ticker.Stop()
	s.leave()
}

func (s *streams) redial(ctx context.Context, n quorum.Node) {
	for wait := minRedial; ; wait = min(2*wait, maxRedial) {
		began := time.Now()
		err := s.read(ctx, n)
		if time.Since(began) > maxRedial {
			wait = minRedial
		}
		if r, ok := errors.AsType[remote.Refusal](err); ok {
			if s.learn(ctx, r.Epoch) != nil || r.Epoch < uint64(s.Roster().Epoch()) {
				r.Denied, r.Lasting = false, false // it was under another roster
			} else if r.Denied || r.Lasting {
				wait = maxRedial
			}
		}
		if !s.post(ctx, news{node: n, err: err}) || pause(ctx, wait) != nil {
			return
		}
	}
}

func (s *streams) post(ctx context.Context, n news) bool {
	select {
	case s.news <- n:
		return true
	case <-ctx.Done():
		return false
	}
}

// learn brings the roster up to a node's, so that nothing is decided by members who were replaced.
func (s *streams) learn(ctx context.Context, epoch uint64) error {
	if epoch <= uint64(s.Roster().Epoch()) {
		return nil
	}
	if err := s.client.refresh(ctx); err != nil {
		return err
	}
	if epoch > uint64(s.Roster().Epoch()) {
		return errors.New("its roster is ahead of the others'")
	}
	return nil
}

func (s *streams) read(ctx context.Context, n quorum.Node) error {
	conn, err := s.Open(ctx, n, s.request())
	if err != nil {
		return err
	}
	out, resume := swarm.NewQueue(), wake.New()
	var writer sync.WaitGroup
	writer.Go(func() { out.Drain(conn.Stream) })
	defer writer.Wait()
	defer out.End()
	defer conn.Close()
	for {
		frame, err := conn.Frame()
		if err == nil {
			err = s.learn(ctx, frame.Epoch)
		}
		if err != nil {
			return err
		}
		s.post(ctx, news{n, frame, nil, out, resume})
		select {
		case <-resume:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// note takes news, and returns an error once refusals leave no quorum.
func (s *streams) note(n news) error {
	node := quorum.Only(n.node)
	if n.err == nil {
		s.up, s.denied = s.up|node, s.denied&^node
		return nil
	}
	s.up, s.reasons[n.node] = s.up&^node, describe(n.err)
	if r, ok := errors.AsType[remote.Refusal](n.err); ok && (r.Denied || r.Lasting) {
		if s.refused |= node; r.Denied {
			s.denied |= node
		}
	}
	if !s.quorums.Blocks(s.refused) {
		return nil
	}
	kind := ErrCorrupt
	if s.quorums.HasHonest(s.denied) {
		user := s.Roster().User(s.client.caller.Key.Public())
		if kind = ErrDenied; !user.May(s.right, s.Name, time.Now().UnixMicro()) {
			return user.Denial(s.right, s.Name)
		}
	}
	return fault.New(kind, "the nodes refused the events of %q: %s", s.Name, s.explain(s.refused))
}

// served says that a node has done what was asked of it, whatever it refused before.
func (s *streams) served(n quorum.Node) { s.refused &^= quorum.Only(n) }

func (s *streams) explain(nodes quorum.Set) string {
	var list []string
	for n := range (nodes & s.quorums.All()).Nodes() {
		reason := s.reasons[n]
		if reason == "" || s.up.Has(n) && !s.refused.Has(n) {
			reason = "no answer"
		}
		list = append(list, fmt.Sprintf("%s (%s)", s.Roster().Members()[n].Name, reason))
	}
	return strings.Join(list, ", ")
}

// tick counts how long only those nodes have been of use, and fails when patience runs out.
// It counts ticks and not time, so that a process which was stopped blames nobody.
func (s *streams) tick(useful quorum.Set) error {
	if s.missed++; s.quorums.IsQuorum(useful) {
		s.missed = 0
	}
	if time.Duration(s.missed)*event.TickEvery < s.client.options.patience() {
		return nil
	}
	s.missed = 0
	return s.noQuorum(useful, nil)
}

func (s *streams) noQuorum(useful quorum.Set, cause error) error {
	return fault.Because(ErrNoQuorum, fmt.Sprintf("no quorum for the events of %q, since these nodes are missing: %s; bring them back, or see `quorate status`", s.Name, s.explain(^useful)), cause)
}
