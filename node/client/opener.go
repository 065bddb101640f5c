package client

import (
	"context"
	"errors"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/protocols/caller"
	"github.com/quorate/quorate/protocols/event"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/policy"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// item moves a cursor to seq. It is an event, a gap or, with neither, what a filter passed over.
type item struct {
	parcel *wire.Waybill // nil in a gap of which no trace is left
	stream event.Stream
	seq    uint64
	event  *Event
	gap    *Gap
	gone   bool // the gap's events are not retained
	notify bool
}

// opener takes a subscription's parcels through the subscriber's extensions.
type opener struct {
	client  *Client
	options SubscribeOptions
	secrets *simplelru.LRU[string, []byte] // by the capsule's digest
}

func newOpener(c *Client, options SubscribeOptions) opener {
	secrets, err := simplelru.NewLRU[string, []byte](1024, nil)
	if err != nil {
		panic(err) // only for a size below one
	}
	return opener{c, options, secrets}
}

// open returns what a step amounts to. What its publisher made wrongly is a gap, so that it
// holds up no other event. After an error the step can be opened again.
func (o *opener) open(ctx context.Context, step event.Step) (items []item, err error) {
	const expired, missing = "they are past the topic's retention", "no quorum retains them"
	if step.Listed == nil {
		return []item{{gap: &Gap{Time: clock.Date(step.Forgotten), Reason: expired}, gone: true}}, nil
	}
	r, stream := o.client.roster.Load(), step.Source()
	trip := event.Trip{Route: step.Route(r)}
	common := Event{Topic: trip.Topic, Sender: trip.Sender, Recipient: trip.Recipient, Stream: stream.String(), Time: clock.Date(step.Time)}
	lose := func(first, last uint64, reason string) []item {
		gap := &Gap{common.Sender, common.Stream, first, last, common.Time, reason}
		return append(items, item{parcel: step.Waybill, stream: stream, seq: last, gap: gap, gone: reason == expired || reason == missing})
	}
	first := max(step.Next, step.First)
	if step.Next < first {
		items = lose(step.Next, first-1, missing)
	}
	if step.Content == nil {
		return lose(first, step.Last(), expired), nil
	}
	payload, err := step.Unpack()
	if err != nil {
		return lose(first, step.Last(), err.Error()), nil
	}
	topic, err := r.Topic(step.Topic)
	if err != nil {
		return nil, err
	}
	plan, _ := topic.PlanAt(roster.Epoch(step.Epoch))
	chain, err := event.NewChain(plan, policy.Subscriber, o.options.Extensions)
	if err != nil {
		return nil, err
	}
	if plan.Runs(policy.LogHash) {
		common.Logged = event.Root(event.Hashes(payload))
	}
	events := make([]Event, 0, step.Last()+1-first)
	for trip.Seq = first; trip.Seq <= step.Last(); trip.Seq++ {
		e := payload.Events[trip.Seq-step.First]
		if !event.Matches(e, o.options.Where) {
			continue
		}
		if trip.Key == nil && chain.NeedsKey() {
			if trip.Key, err = o.key(ctx, step.Parcel, payload); errors.Is(err, caller.ErrBadCapsule) {
				return lose(first, step.Last(), err.Error()), nil
			} else if err != nil {
				return nil, err
			}
		}
		if err := chain.Run(&trip, e); err != nil {
			items = lose(trip.Seq, trip.Seq, err.Error())
			continue
		}
		events = append(events, finish(common, &trip, e))
		items = append(items, item{parcel: step.Waybill, stream: stream, seq: trip.Seq, event: &events[len(events)-1], notify: trip.Notify})
	}
	return append(items, item{parcel: step.Waybill, stream: stream, seq: step.Last()}), nil
}

func finish(out Event, trip *event.Trip, e *wire.Event) Event {
	out.Seq, out.Body, out.Attributes = trip.Seq, e.Body, event.Attributes(e)
	for _, b := range e.Blocks {
		if b.Name == policy.HashBlock {
			if out.Hash = b.Value; trip.Key != nil {
				out.Salt = trip.Key.Salt(trip.Seq)
			}
			continue
		}
		if out.Blocks == nil {
			out.Blocks = map[string][]byte{}
		}
		out.Blocks[b.Name] = b.Value
	}
	return out
}

func (o *opener) key(ctx context.Context, p *event.Parcel, payload *wire.Payload) (*event.Key, error) {
	digest := string(history.CapsuleDigest(payload.Capsule))
	secret, known := o.secrets.Get(digest)
	if !known {
		capsule, err := p.Capsule(payload)
		if err != nil {
			return nil, errors.Join(caller.ErrBadCapsule, err)
		}
		if secret, err = o.client.openCapsule(ctx, p.Topic, capsule); err != nil {
			return nil, err
		}
		o.secrets.Add(digest, secret)
	}
	return event.NewKey(secret, p.Source())
}
