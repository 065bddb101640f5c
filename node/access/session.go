package access

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/access"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
	"github.com/quorate/quorate/protocols/wire/frugal"
)

const (
	helloTimeout = 10 * time.Second
	maxHello     = 4 << 10
	// maxUnread is how much a client may leave unread before its requests wait too.
	maxUnread = 4 << 20

	// Whoever is not a user shares this many frames a second with all the others,
	// each with room for a page of the roster that may make it one.
	strangerFrames   = 20
	maxStrangerFrame = 640 << 10
	// A stranger's denials go on the record, but only from a small envelope.
	maxStrangerEnvelope = 4 << 10
	strangerIdle        = time.Minute
)

// session is the stream of one client process.
type session struct {
	access.Client
	stream  *swarm.Stream
	queue   *swarm.Queue
	lane    *lane
	current func() *wire.Locations // [Config.Moves]

	mu    sync.Mutex
	epoch roster.Epoch    // that the client has, or was sent
	moves *wire.Locations // that it was sent
}

// send queues a frame, behind whatever the client lacks of the roster. A stranger
// is shown only the genesis.
func (c *session) send(r *roster.Roster, frame *wire.NodeFrame) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.epoch == 0 {
		c.queue.Push(swarm.Frame(&wire.NodeFrame{Changes: r.Since(0)[:1]}))
		c.epoch = 1
	}
	for c.epoch < r.Epoch() && (r.User(c.Key) != nil || r.IsRecovery(c.Key)) {
		page := r.Page(c.epoch)
		c.queue.Push(swarm.Frame(&wire.NodeFrame{Changes: page}))
		c.epoch += roster.Epoch(len(page))
	}
	if frame.Status != nil && c.current != nil {
		if moves := c.current(); moves != c.moves {
			frame.Locations, c.moves = moves.Locations, moves
		}
	}
	c.queue.Push(swarm.Frame(frame))
}

func (s *Service) deliver(deliveries []access.Delivery) {
	if len(deliveries) == 0 {
		return
	}
	to := make([]*session, len(deliveries))
	s.mu.Lock()
	r := s.core.Roster
	for i, d := range deliveries {
		to[i] = s.sessions[d.To]
	}
	s.mu.Unlock()
	for i, d := range deliveries {
		if to[i] != nil {
			to[i].send(r, d.Frame)
		}
	}
}

// dismiss tells every client of the node's problem, and ends its stream.
func (s *Service) dismiss() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.sessions {
		s.sendStatus(c, 0)
		c.queue.End()
	}
	s.room.Broadcast()
}

func (s *Service) sendStatus(c *session, ping uint64) {
	r := s.Keeper.Roster()
	status := s.status(r)
	if status.Ping = ping; r.User(c.Key) != nil {
		s.confide(status)
		if ping != 0 && r.IsAdmin(c.Key) {
			status.Usage = s.disk.usage.largest()
		} else if ping != 0 {
			status.Usage = []*wire.Usage{{User: c.Key[:], Bytes: s.disk.usage.of(c.Key)}}
		}
	}
	c.send(r, &wire.NodeFrame{Status: status})
}

// Announce sends every client a status, so that it learns of a conviction or a move.
func (s *Service) Announce() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.sessions {
		s.sendStatus(c, 0)
	}
}

// Serve handles a client's stream, whose connection has that key, until it ends.
func (s *Service) Serve(stream *swarm.Stream, connection receipt.PublicKey) {
	var first wire.ClientFrame
	stream.Within(helloTimeout)
	if stream.Receive(&first, maxHello) != nil {
		return
	}
	notary := s.Keeper.Roster().Notary()
	user, err := journal.CheckHello(notary, first.Hello, connection)
	if err != nil {
		_ = stream.Send(&wire.NodeFrame{Status: &wire.Status{Problem: err.Error()}}) // as a courtesy
		return
	}
	c := &session{
		Session: journal.SessionOf(user, connection), Key: user,
		lane:   s.turns.lane(s.Keeper.Roster().NameOf(user)),
		stream: stream, queue: swarm.NewQueue(), current: s.Moves, epoch: roster.Epoch(first.Hello.Epoch),
	}
	var writer sync.WaitGroup
	writer.Go(func() { c.queue.Drain(stream) })
	defer writer.Wait()
	defer c.queue.End()
	if !s.admit(c) {
		return
	}
	defer s.part(c)
	s.traffic.sessions.Add(1)
	defer s.traffic.sessions.Add(-1)
	s.sendStatus(c, 0)
	if err := s.read(c, journal.NewReceiver(notary, user, connection)); !errors.Is(err, io.EOF) {
		s.Log.Debug("a client's stream ended", "user", s.Keeper.Roster().NameOf(user), "error", err)
	}
}

// admit puts a session in the place of any earlier stream of the same process.
func (s *Service) admit(c *session) (admitted bool) {
	var old *session
	s.input(func() { old, s.sessions[c.Session], admitted = s.sessions[c.Session], c, true })
	if old != nil {
		old.stream.Reset()
	}
	return admitted
}

func (s *Service) part(c *session) {
	s.input(func() {
		if s.sessions[c.Session] == c {
			delete(s.sessions, c.Session)
			s.core.Leave(clock.Now(), c.Session)
		}
	})
}

func (s *Service) read(c *session, receiver *journal.Receiver) error {
	for known := false; ; {
		c.queue.WaitBelow(maxUnread)
		limit := wire.MaxFrame
		if s.Keeper.Roster().User(c.Key) == nil {
			known, limit = false, maxStrangerFrame
			c.stream.Within(strangerIdle)
		} else if !known {
			known = true
			c.stream.Within(0)
		}
		body, err := c.stream.Next(limit)
		if err == nil && !known {
			err = s.strangers.Wait(context.Background())
		}
		if err != nil {
			return err
		}
		var frame wire.ClientFrame
		if err := frugal.Decode(&frame, body); err != nil {
			return err
		}
		if err := s.handle(c, receiver, &frame); err != nil {
			return err
		}
	}
}

func (s *Service) handle(c *session, receiver *journal.Receiver, frame *wire.ClientFrame) error {
	if len(frame.Changes) > 0 {
		if err := s.Learn(frame.Changes); err != nil {
			return err
		}
	}
	if frame.Ping != 0 {
		s.Journal.Urged.Ring()
		s.sendStatus(c, frame.Ping)
	}
	if user := s.Keeper.Roster().User(c.Key); len(frame.Heads) > 0 && s.Court != nil && user != nil {
		s.Court.Report(user.Name, frame.Heads)
	}
	if frame.Envelope == nil {
		return nil
	}
	if s.Keeper.Roster().User(c.Key) == nil && frame.Envelope.SizeVT() > maxStrangerEnvelope {
		return errors.New("a stranger's envelope is over the limit")
	}
	var messages []journal.Incoming
	var err error
	c.lane.check(func() { messages, err = receiver.Unwrap(frame) })
	if err != nil || s.Hooks.Hear != nil && !s.Hooks.Hear(c.Session, messages) {
		return err
	}
	err = errors.New("the node is not taking requests on this stream")
	receive := func() {
		if s.awaitRoom(); s.problem() != "" {
			s.sendStatus(c, 0)
		} else if !s.stopped && s.sessions[c.Session] == c {
			s.core.Receive(clock.Now(), c.Client, frame.Envelope, messages)
			s.traffic.count(messages)
			err = nil
		}
	}
	c.lane.take(func() { s.input(receive) })
	return err
}
