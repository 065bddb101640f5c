package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/events/remote"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/protocols/event"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/policy"
	"github.com/quorate/quorate/protocols/roster"
)

// ErrNoCursor says that a subscription cannot keep its cursor in the home.
var ErrNoCursor = errors.New("the cursor cannot be kept")

// Event is what a subscriber gets.
type Event struct {
	Topic, Sender string
	// Recipient is empty unless the event was for this user alone.
	Recipient string
	// Stream stands for one [Publisher], and Seq counts its events from 1.
	Stream string
	Seq    uint64
	// Time is by the publisher's clock.
	Time       time.Time
	Body       []byte
	Attributes map[string]string
	// Blocks are those that the extensions left, but for the hash.
	Blocks map[string][]byte
	// Hash is the HMAC-SHA256 of the body under Salt, on a topic that runs add_hash. Logged is
	// what the audit log shows: that hash, or the Merkle root over the events signed with this one.
	Hash, Salt, Logged []byte
}

// Gap is the error that tells of events which a subscriber will never get. The subscription
// goes on after it.
type Gap struct {
	// Sender, Stream, First and Last are zero if all trace of the events is gone.
	Sender, Stream string
	First, Last    uint64
	// Time is no earlier than that of the last one.
	Time   time.Time
	Reason string
}

func (g *Gap) Error() string {
	if g.Sender == "" {
		return fmt.Sprintf("gap: events up to %s may have been missed: %s", g.Time.Format(time.RFC3339), g.Reason)
	}
	return fmt.Sprintf("gap: events %d to %d of %s's stream %s were missed: %s", g.First, g.Last, g.Sender, g.Stream, g.Reason)
}

// Start says where a subscription begins.
type Start uint8

const (
	// Resume goes on from the cursor, or else is [FromNow].
	Resume Start = iota
	// FromNow begins with the events that are sent once Subscribe has returned.
	FromNow
	// FromStart begins with the oldest that are retained.
	FromStart
)

// SubscribeOptions configure a [Subscription]. The zero value is ready for use.
type SubscribeOptions struct {
	Start Start
	// Where, if set, passes over events that lack any of these attributes.
	Where map[string]string
	// Name, if set, keeps the cursor in the home. Each topic, name and filter has its own.
	Name string
	// Cursor, if set, is the output of [Subscription.Cursor], and goes before the home's.
	Cursor []byte
	// Extensions are those that the topic may run at the subscriber, beside the built-in ones.
	Extensions []Extension
}

// Subscription yields each retained event of a topic once, in its publisher's order, or tells
// of the gap. It reads only as fast as it is asked. It is not safe for concurrent use.
type Subscription struct {
	feed     *feed
	opener   opener
	fetcher  remote.Fetcher
	notifier *notifier
	file     *home.Cursor // nil without a name

	cursor *event.Cursor // past what was returned
	steps  []event.Step  // decided, and not yet opened
	items  []item        // opened, and not yet returned
}

// Subscribe starts a subscription. It takes the subscribe right, and fails with [ErrNoCursor] if
// its name is in use. Close it before the client.
func (c *Client) Subscribe(ctx context.Context, topic string, options SubscribeOptions) (*Subscription, error) {
	streams, t, err := c.newStreams(ctx, topic, roster.Subscribe)
	if err != nil {
		return nil, err
	}
	options.Where = maps.Clone(options.Where)
	s := &Subscription{
		feed: &feed{streams: streams}, opener: newOpener(c, options), fetcher: remote.Fetcher{Topic: streams.Topic},
		cursor: event.NewCursor(c.roster.Load().Swarm(), t.Name), notifier: newNotifier(streams),
	}
	if _, err = event.NewChain(t.Plan(), policy.Subscriber, options.Extensions); err == nil {
		err = s.begin(ctx, options)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Subscription) begin(ctx context.Context, options SubscribeOptions) (err error) {
	saved := options.Cursor
	if c := s.feed.client; options.Name != "" {
		if s.file, err = c.home.Cursor(fmt.Sprintf("%s %q %q %q", c.Swarm(), s.feed.Name, options.Name, options.Where)); err != nil {
			return fault.Because(ErrNoCursor, err.Error(), err)
		}
		if saved == nil {
			if saved, err = s.file.Load(); err != nil {
				return err
			}
		}
	}
	switch {
	case options.Start == FromStart:
		s.cursor.Since = clock.Now().Wall
	case options.Start == Resume && saved != nil:
		if err := s.cursor.Load(saved); err != nil {
			return err
		}
	default:
		options.Start = FromNow
	}
	if s.cursor, err = s.feed.begin(ctx, s.cursor, options.Start == FromNow); err != nil {
		return err
	}
	return s.Commit()
}

// Next waits for the next event. A [*Gap] is an error after which it should be called again.
// So it can be after [ErrNoQuorum] or the end of ctx, and nothing is then lost.
func (s *Subscription) Next(ctx context.Context) (Event, error) {
	for !s.Ready() {
		if err := s.fill(ctx); err != nil {
			return Event{}, err
		}
	}
	it := s.pass()
	if it.gap != nil {
		return Event{}, it.gap
	}
	if s.cursor.Since = 0; it.notify {
		s.notifier.took(it)
	}
	return *it.event, nil
}

// Ready reports whether Next would return without waiting. If not, it is a good time to commit.
func (s *Subscription) Ready() bool {
	for len(s.items) > 0 {
		if it := s.items[0]; it.event != nil || it.gap != nil && (!it.gone || it.gap.Time.UnixMicro() >= s.cursor.Since) {
			return true
		}
		s.pass()
	}
	return false
}

// pass moves the cursor past the first item.
func (s *Subscription) pass() item {
	it := s.items[0]
	s.items[0], s.items = item{}, s.items[1:]
	if it.parcel != nil {
		s.cursor.Pass(it.stream, it.seq, it.parcel.Time)
	} else {
		s.cursor.Raise(it.gap.Time.UnixMicro() + 1)
	}
	return it
}

// fill does the next piece of work towards more items.
func (s *Subscription) fill(ctx context.Context) (err error) {
	if s.notifier.tend(ctx); len(s.steps) == 0 {
		s.cursor.Raise(s.feed.merge.Floor())
		s.steps, err = s.feed.next(ctx)
		return err
	}
	var parcels []*event.Listed
	for _, step := range s.steps[:min(len(s.steps), remote.MaxFetch)] {
		if step.Listed != nil {
			parcels = append(parcels, step.Listed)
		}
	}
	parcels = parcels[:remote.Run(parcels)]
	if err := s.feed.patiently(ctx, func() error { return s.fetcher.Fetch(ctx, s.feed.Roster().Quorums(), parcels) }); err != nil {
		return err
	}
	for len(s.steps) > 0 && (s.steps[0].Listed == nil || slices.Contains(parcels, s.steps[0].Listed)) {
		items, err := s.opener.open(ctx, s.steps[0])
		if err != nil {
			if len(s.items) > 0 {
				return nil // it shows again once these are taken
			}
			return err
		}
		s.steps[0], s.steps, s.items = event.Step{}, s.steps[1:], append(s.items, items...)
	}
	return nil
}

// Cursor returns the place after the last event that Next returned. A program that stores it in
// one transaction with its own work handles each event exactly once, through any crash.
func (s *Subscription) Cursor() []byte { return s.cursor.Bytes() }

// Commit says that all events which Next has returned are dealt with. It saves the cursor if the
// subscription has a name. On a topic that runs notify_delivery, the deliveries then go on the
// record and to their publishers, during a later call of Next or in Close.
func (s *Subscription) Commit() error {
	if s.file != nil {
		if err := s.file.Save(s.Cursor()); err != nil {
			return fmt.Errorf("save the cursor: %w", err)
		}
	}
	s.notifier.commit()
	return nil
}

// Close ends the subscription, without a commit.
func (s *Subscription) Close() error {
	s.notifier.close()
	if s.feed.close(); s.file != nil {
		return s.file.Close()
	}
	return nil
}
