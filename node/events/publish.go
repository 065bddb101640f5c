package events

import (
	"context"
	"errors"
	"fmt"
	"sync"

	pubsub "github.com/libp2p/go-libp2p-pubsub"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/events/remote"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/event"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	maxConsignment = event.MaxPayload + 8<<10
	// maxUnread is how much a publisher may leave unread before its parcels wait too.
	maxUnread = 1 << 20
)

// arrival is a parcel on its way to the disk.
type arrival struct {
	*event.Parcel
	record *wire.Reply // nil if other nodes have it on record
}

// Join takes part in the gossip of parcels. A publisher's node floods each to all the
// others, so none passes it on; the publisher itself makes up for any that is lost.
func (s *Service) Join(router *pubsub.PubSub) error {
	r := s.Keeper.Roster()
	name, self := fmt.Sprintf("quorate/1/%x/events", r.Swarm()), swarm.PeerID(r.Members()[s.Self].Key)
	err := router.RegisterTopicValidator(name, func(_ context.Context, from peer.ID, m *pubsub.Message) pubsub.ValidationResult {
		if from == self {
			return pubsub.ValidationAccept
		}
		var w wire.Parcel
		if w.UnmarshalVTUnsafe(m.Data) == nil {
			// The publisher is not told of a failure, since a liar could replay an old parcel to cause one.
			if a, err := s.admit(&w); err == nil {
				s.queue(a)
			}
		}
		return pubsub.ValidationIgnore
	}, pubsub.WithValidatorConcurrency(2*maxArrivals))
	if err != nil {
		return err
	}
	topic, err := router.Join(name)
	if err != nil {
		return err
	}
	if _, err := topic.Relay(); err != nil {
		return err
	}
	s.gossip.Store(topic)
	return nil
}

// admit checks a parcel that is being published.
func (s *Service) admit(w *wire.Parcel) (*arrival, error) {
	r, wall := s.Keeper.Roster(), clock.Now().Wall
	p, err := event.Parse(w.GetWaybill())
	switch {
	case err != nil:
		return nil, lasting{err}
	case p.Epoch > uint64(r.Epoch()):
		return nil, errors.New("its roster is behind")
	case !p.Fresh(wall):
		return nil, lasting{fmt.Errorf("the events are dated more than %v from its clock: set the clocks right, and publish them again", event.Skew)}
	case p.Verify(r, p.Topic) != nil || !p.Fill(w.Payload):
		return nil, lasting{errors.New("the events are not signed by their publisher")}
	}
	record, err := event.Admit(r, p, wall, s.Extensions)
	if err != nil {
		return nil, lasting{err}
	}
	return &arrival{p, record}, nil
}

func (s *Service) queue(a *arrival) {
	select {
	case s.arrivals <- a:
	case <-s.ctx.Done():
	}
}

// publish takes a publisher's parcels, and tells it of all that the node retains of its
// stream, however they came.
func (s *Service) publish(stream *swarm.Stream, a asker, id []byte) {
	source, queue := event.StreamOf(a.key[:], id), swarm.NewQueue()
	s.mu.Lock()
	s.publishers[source] = queue
	s.mu.Unlock()
	ctx, cancel := context.WithCancel(s.ctx)
	var workers sync.WaitGroup
	workers.Go(func() { queue.Drain(stream) })
	workers.Go(func() {
		for queue.Push(swarm.Frame(s.frame())); wake.Sleep(ctx, remote.Beat); {
			queue.Push(swarm.Frame(s.frame()))
		}
	})

	err := s.consignments(stream, queue, a)
	if errors.Is(err, fault.ErrDenied) && a.check(s.Keeper.Roster(), roster.Publish) != nil {
		err = s.deny(a, roster.Publish, wire.Action_PUBLISH, err)
	}
	queue.Push(swarm.Frame(s.refusal(err)))
	queue.End()
	cancel()
	workers.Wait()
	s.mu.Lock()
	if s.publishers[source] == queue {
		delete(s.publishers, source)
	}
	s.mu.Unlock()
	// To close a stream that is still being written could cut off the refusal.
	for stream.Within(requestTimeout); err != nil; {
		if _, readErr := stream.Next(maxConsignment); readErr != nil {
			break
		}
	}
}

func (s *Service) consignments(stream *swarm.Stream, queue *swarm.Queue, from asker) error {
	for {
		queue.WaitBelow(maxUnread)
		body, err := stream.Next(maxConsignment)
		if err != nil {
			return err
		}
		var c wire.Consignment
		if err := c.UnmarshalVTUnsafe(body); err != nil {
			return lasting{err}
		}
		a, err := s.admit(c.Parcel)
		if err != nil {
			return err
		}
		if a.Sender() != from.key {
			return lasting{errors.New("the events are another user's")}
		}
		if topic := s.gossip.Load(); c.Spread && topic != nil {
			_ = topic.Publish(s.ctx, wire.Encode(a.Wire())) // gossip may fail in silence anyway
		}
		s.queue(a)
	}
}

// tell sends a frame to a publisher, if that is connected.
func (s *Service) tell(source event.Stream, frame *wire.EventFrame) {
	s.mu.Lock()
	queue := s.publishers[source]
	s.mu.Unlock()
	if queue != nil {
		queue.Push(swarm.Frame(frame))
	}
}

// commitOften stores whatever has piled up, and only then acknowledges it.
func (s *Service) commitOften() {
	for {
		topics := map[string][]*arrival{}
		select {
		case <-s.ctx.Done():
			return
		case a := <-s.arrivals:
			topics[a.Topic] = []*arrival{a}
		}
		for range len(s.arrivals) {
			a := <-s.arrivals
			topics[a.Topic] = append(topics[a.Topic], a)
		}
		for topic, arrivals := range topics {
			sh, err := s.shelf(topic)
			if err == nil {
				err = sh.add(arrivals)
			}
			if err != nil && s.ctx.Err() == nil {
				s.Log.Error("events were not retained", "topic", topic, "error", err)
			}
			s.acknowledge(arrivals, err)
		}
	}
}

// acknowledge reads the clock and the epoch only now that listings show the parcels. So
// no listing has called their time closed, and no newcomer has copied too early.
func (s *Service) acknowledge(arrivals []*arrival, err error) {
	frames, wall := map[event.Stream]*wire.EventFrame{}, clock.Now().Wall
	for _, a := range arrivals {
		source := a.Source()
		if frames[source] == nil {
			if frames[source] = s.frame(); err != nil {
				frames[source] = s.refusal(err)
			}
		}
		if err == nil && a.Fresh(wall) {
			frames[source].Retained = append(frames[source].Retained, []byte(a.Place))
		}
	}
	for source, frame := range frames {
		s.tell(source, frame)
	}
}

// delivered puts a subscriber's word on the record, and passes it on to the publishers.
func (s *Service) delivered(stream *swarm.Stream, a asker, list *wire.Deliveries) error {
	if a.member || len(list.GetDeliveries()) == 0 || len(list.Deliveries) > remote.MaxDeliveries {
		return lasting{errors.New("the deliveries are too few or too many")}
	}
	r := s.Keeper.Roster()
	var replies []*wire.Reply
	for _, d := range list.Deliveries {
		if len(d.Publisher) != len(a.key) || len(d.Stream) != event.StreamSize {
			return lasting{errors.New("a delivery is malformed")}
		}
		naming := func(user [32]byte) *wire.Delivery {
			return &wire.Delivery{Publisher: d.Publisher, Stream: d.Stream, First: d.First, Last: d.Last, Count: d.Count, User: r.NameOf(user)}
		}
		reply, frame := s.reply(a, wire.Action_DELIVER), s.frame()
		reply.Id, reply.Kind = d.Last, &wire.Reply_Delivered{Delivered: naming([32]byte(d.Publisher))}
		replies, frame.Deliveries = append(replies, reply), []*wire.Delivery{naming(a.key)}
		s.tell(event.StreamOf(d.Publisher, d.Stream), frame)
	}
	if err := s.Record(s.ctx, replies); err != nil {
		return err
	}
	return stream.Send(s.frame())
}
