package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/protocols/event"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/policy"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// MaxEvent is the largest body of an event, in bytes.
const MaxEvent = event.MaxBody

// window is how many parcels a publisher has on their way at most.
const window = 8

type (
	// Extension is code that events pass through, where and when their topic's policy says.
	Extension = event.Extension
	// View is all that an [Extension] has of an event.
	View = event.View
)

// PublishOptions configure a [Publisher]. The zero value is ready for use.
type PublishOptions struct {
	// To names the only user who can open the events.
	To string
	// Extensions are those that the topic may run at the publisher, beside the built-in ones.
	Extensions []Extension
	// OnDelivery, if set, is told when a subscriber says that it took events, on a topic
	// that runs notify_delivery. It must not block.
	OnDelivery func(Delivery)
}

// Delivery says that a user took Count of a publisher's events from First to Last.
type Delivery struct {
	User               string
	First, Last, Count uint64
}

// Publisher is one stream of events on a topic. Subscribers get them in the order in which
// they were sent. It is safe for concurrent use, and events that wait together share one
// signature. After a failure of the nodes, every call returns that failure.
type Publisher struct {
	client  *Client
	topic   string
	options PublishOptions
	to, id  []byte
	wake    wake.Bell // tells the courier to look
	stop    context.CancelFunc
	done    chan struct{} // closed when the courier has ended

	mu       sync.Mutex
	progress chan struct{} // closed and replaced when retained or err changes
	err      error
	term     keyTerm
	filling  wire.Payload
	size     int // of filling
	sent     uint64
	packed   uint64 // the last event that is in a parcel
	retained uint64 // the last up to which all are on a quorum
	time     int64  // of the last parcel
	flying   []*flight
}

// keyTerm is a key, and the policy that goes with it.
type keyTerm struct {
	epoch   roster.Epoch
	until   time.Duration
	capsule []byte
	chain   *event.Chain
	trip    event.Trip
}

// flight is a parcel that a quorum has yet to retain. Only the courier changes it.
type flight struct {
	*event.Parcel
	begun bool
	// direct are the nodes that were sent it on their present streams.
	direct, acks quorum.Set
}

// Publisher starts a stream on a topic. It takes the publish right. Close it before the client.
func (c *Client) Publisher(ctx context.Context, topic string, options PublishOptions) (*Publisher, error) {
	s, _, err := c.newStreams(ctx, topic, roster.Publish)
	if err != nil {
		return nil, err
	}
	p := &Publisher{
		client: c, topic: s.Name, options: options, id: make([]byte, event.StreamSize),
		wake: wake.New(), done: make(chan struct{}), progress: make(chan struct{}),
	}
	rand.Read(p.id)
	s.request = func() *wire.EventRequest { return &wire.EventRequest{Kind: &wire.EventRequest_Publish{Publish: p.id}} }
	courier := newCourier(p, s)
	if err = courier.connect(ctx); err == nil {
		err = p.address()
	}
	if err == nil {
		err = p.rekey(c.roster.Load())
	}
	if err != nil {
		s.close()
		return nil, err
	}
	ctx, p.stop = context.WithCancel(c.closing)
	go func() {
		defer close(p.done)
		defer s.close()
		err := courier.run(ctx)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.err = err
		p.notify()
	}()
	return p, nil
}

func (p *Publisher) address() error {
	if p.options.To == "" {
		return nil
	}
	user := p.client.roster.Load().Named(p.options.To)
	switch {
	case user == nil:
		return fault.New(ErrNotFound, "the swarm has no user %q; see `quorate user ls`", p.options.To)
	case !user.May(roster.Subscribe, p.topic, clock.Now().Wall):
		return user.Denial(roster.Subscribe, p.topic)
	}
	p.to = user.Key[:]
	return nil
}

// rekey draws a key, in a capsule that a quorum opens only for a subscriber of the topic.
func (p *Publisher) rekey(r *roster.Roster) error {
	topic, err := r.Topic(p.topic)
	if err != nil {
		return err
	}
	if p.to != nil && !topic.Plan().Runs(policy.Encryption) {
		return fault.New(ErrInvalid, "the topic %q does not run encryption, so the nodes could read what is meant for %s alone: use another topic", p.topic, p.options.To)
	}
	self, secret := p.client.caller.Key.Public(), make([]byte, threshold.SecretSize)
	rand.Read(secret)
	capsule, err := r.Key().Encapsulate(rand.Reader, history.Label(r, wire.Label_TOPIC, p.topic, p.to), secret)
	if err != nil {
		return err
	}
	term := keyTerm{epoch: r.Epoch(), until: clock.Now().Mono + event.KeyLife, capsule: capsule.Bytes()}
	term.trip.Route = event.Route{Topic: p.topic, Sender: r.NameOf(self), Recipient: p.options.To}
	if term.trip.Key, err = event.NewKey(secret, event.StreamOf(self[:], p.id)); err != nil {
		return err
	}
	if term.chain, err = event.NewChain(topic.Plan(), policy.Publisher, p.options.Extensions); err != nil {
		return err
	}
	p.pack()
	p.term = term
	return nil
}

// Publish is [Publisher.Send], and then waits until the event is synced on a quorum.
func (p *Publisher) Publish(ctx context.Context, body []byte, attributes map[string]string) error {
	seq, err := p.Send(ctx, body, attributes)
	if err != nil {
		return err
	}
	return p.await(ctx, seq)
}

// Send queues an event, and returns its number in the stream. It waits only while the nodes
// are behind. The event is published once [Publisher.Flush] returns nil. One that is over the
// limit, or that an extension stops, takes no number and does the stream no harm.
func (p *Publisher) Send(ctx context.Context, body []byte, attributes map[string]string) (uint64, error) {
	e, err := event.New(body, attributes)
	if err != nil {
		return 0, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.until(ctx, func() bool { return len(p.flying) < window && p.err == nil }); err != nil {
		return 0, err
	}
	if r := p.client.roster.Load(); r.Epoch() != p.term.epoch || clock.Now().Mono >= p.term.until {
		if err := p.rekey(r); err != nil {
			return 0, err
		}
	}
	p.term.trip.Seq = p.sent + 1
	if err := p.term.chain.Run(&p.term.trip, e); err != nil {
		return 0, err
	}
	size := e.SizeVT()
	if size > event.MaxSize {
		return 0, fault.New(ErrInvalid, "with all that extensions added, the event is over the limit of %d KiB", event.MaxSize>>10)
	}
	e.Body = bytes.Clone(e.Body)
	p.filling.Events, p.size, p.sent = append(p.filling.Events, e), p.size+size, p.sent+1
	if p.size >= event.FullParcel || len(p.filling.Events) == event.MaxCount {
		p.pack()
	} else if len(p.filling.Events) == 1 {
		p.wake.Ring()
	}
	return p.sent, nil
}

// pack signs the events that wait, if there are any. It needs the mutex.
func (p *Publisher) pack() {
	if len(p.filling.Events) == 0 {
		return
	}
	w := &wire.Waybill{
		Topic: p.topic, Stream: p.id, First: p.packed + 1, To: p.to, Epoch: uint64(p.term.epoch),
		Time: max(clock.Now().Wall, p.time+1), After: p.time,
	}
	p.filling.Capsule = p.term.capsule
	p.flying = append(p.flying, &flight{Parcel: event.Pack(p.client.roster.Load().Notary(), p.client.caller.Key, w, &p.filling)})
	p.filling.Events, p.size, p.packed, p.time = nil, 0, p.sent, w.Time
	p.wake.Ring()
}

// land lets go of the oldest parcels that a quorum has, and returns the others and whether
// there were such. A parcel that is not full leaves only when no other is on its way.
func (p *Publisher) land(quorums quorum.System) (flying []*flight, landed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.flying) > 0 && quorums.IsQuorum(p.flying[0].acks) {
		p.retained, p.flying, landed = p.flying[0].Last(), slices.Delete(p.flying, 0, 1), true
	}
	if landed {
		p.notify()
	}
	if len(p.flying) == 0 {
		p.pack()
	}
	return slices.Clone(p.flying), landed
}

func (p *Publisher) notify() {
	close(p.progress)
	p.progress = make(chan struct{})
}

// until waits for a condition. It needs the mutex, and lets go of it meanwhile.
func (p *Publisher) until(ctx context.Context, holds func() bool) error {
	for !holds() {
		if err := errors.Join(p.err, ctx.Err()); err != nil {
			return err
		}
		progress := p.progress
		p.mu.Unlock()
		select {
		case <-progress:
		case <-ctx.Done():
		}
		p.mu.Lock()
	}
	return nil
}

func (p *Publisher) await(ctx context.Context, seq uint64) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	err := p.until(ctx, func() bool { return p.retained >= seq })
	if p.err == nil && errors.Is(err, context.DeadlineExceeded) {
		return fault.Because(ErrNoQuorum, "no quorum has retained the events in time; see `quorate status`", err)
	}
	return err
}

// Flush waits until all events that were sent are synced on a quorum. After an error,
// those past [Publisher.Published] may or may not reach subscribers.
func (p *Publisher) Flush(ctx context.Context) error {
	p.mu.Lock()
	sent := p.sent
	p.mu.Unlock()
	return p.await(ctx, sent)
}

// Published returns how many events, from the first on, are synced on a quorum.
func (p *Publisher) Published() uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.retained
}

// Close flushes, and ends the stream.
func (p *Publisher) Close(ctx context.Context) error {
	err := p.Flush(ctx)
	p.stop()
	<-p.done
	return err
}

// Publish publishes one event to all subscribers. For many, a [Publisher] is much faster.
func (c *Client) Publish(ctx context.Context, topic string, body []byte, attributes map[string]string) error {
	p, err := c.Publisher(ctx, topic, PublishOptions{})
	if err != nil {
		return err
	}
	if _, err := p.Send(ctx, body, attributes); err != nil {
		return errors.Join(err, p.Close(ctx))
	}
	return p.Close(ctx)
}
