package client

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/node/events/remote"
	"github.com/quorate/quorate/protocols/event"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// notifyEvery bounds how often a busy subscriber adds to the audit log.
const notifyEvery = 500 * time.Millisecond

// deliveries holds one for each stream.
type deliveries map[event.Stream]*wire.Delivery

func (ds deliveries) add(stream event.Stream, d *wire.Delivery) {
	if before := ds[stream]; before != nil {
		before.Last, before.Count = d.Last, before.Count+d.Count
	} else {
		ds[stream] = proto.CloneOf(d)
	}
}

// notifier tells the nodes which events a subscription has taken.
type notifier struct {
	streams          *streams
	taken, committed deliveries
	last             time.Time // of a report
}

func newNotifier(s *streams) *notifier {
	return &notifier{streams: s, taken: deliveries{}, committed: deliveries{}}
}

func (n *notifier) took(it item) {
	n.taken.add(it.stream, &wire.Delivery{Publisher: it.parcel.Publisher, Stream: it.parcel.Stream, First: it.seq, Last: it.seq, Count: 1})
}

func (n *notifier) commit() {
	for stream, d := range n.taken {
		n.committed.add(stream, d)
	}
	clear(n.taken)
}

// tend reports what is committed, if that is due and there is a quorum to hear it.
func (n *notifier) tend(ctx context.Context) {
	if s := n.streams; len(n.committed) > 0 && time.Since(n.last) >= notifyEvery && s.quorums.IsQuorum(s.up) {
		_ = n.report(ctx) // what fails is tried again
		n.last = time.Now()
	}
}

func (n *notifier) close() {
	const lastWord = 2 * time.Second
	ctx, cancel := context.WithTimeout(n.streams.client.closing, lastWord)
	defer cancel()
	if err := n.report(ctx); err != nil {
		n.streams.client.options.warn("no quorum took the last notice of delivery: %s", describe(err))
	}
}

func (n *notifier) report(ctx context.Context) error {
	for streams := range slices.Chunk(slices.Collect(maps.Keys(n.committed)), remote.MaxDeliveries) {
		list := new(wire.Deliveries)
		for _, stream := range streams {
			list.Deliveries = append(list.Deliveries, proto.CloneOf(n.committed[stream])) // a slow node's stream may outlast this call
		}
		if err := n.send(ctx, list); err != nil {
			return err
		}
		for _, stream := range streams {
			delete(n.committed, stream)
		}
	}
	return nil
}

func (n *notifier) send(ctx context.Context, list *wire.Deliveries) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	quorums := n.streams.Roster().Quorums()
	answers := n.streams.Ask(ctx, quorums.All(), &wire.EventRequest{Kind: &wire.EventRequest_Delivered{Delivered: list}})
	var recorded quorum.Set
	var reason error
	for range quorums.All().Len() {
		a := <-answers
		if reason = cmp.Or(a.Err, reason); a.Err == nil {
			if recorded |= quorum.Only(a.Node); quorums.IsQuorum(recorded) {
				return nil
			}
		}
	}
	return reason
}
