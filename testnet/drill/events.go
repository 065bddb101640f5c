package drill

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/quorate/quorate/node/client"
)

// inbox is how far one subscriber has come in each stream.
type inbox struct {
	mu  sync.Mutex
	got map[string]uint64
}

func newInbox() *inbox { return &inbox{got: map[string]uint64{}} }

// take fails unless the event is the next of its stream.
func (in *inbox) take(body []byte) error {
	var stream string
	var place uint64
	_, err := fmt.Sscan(string(body), &stream, &place)
	in.mu.Lock()
	defer in.mu.Unlock()
	last := in.got[stream]
	if in.got[stream] = place; err != nil || place != last+1 {
		return fmt.Errorf("the event %q came after number %d of its stream", body, last)
	}
	return nil
}

// lacks fails unless all acknowledged events have come.
func (in *inbox) lacks(records []record) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, r := range byName(records, "publish")[topic] {
		if in.got[r.ID] < r.Result.Version {
			return fmt.Errorf("%d of the %d events of %s came", in.got[r.ID], r.Result.Version, r.ID)
		}
	}
	return nil
}

// subscribe follows the topic from its start, until ctx ends.
func (d *drill) subscribe(ctx context.Context, in *inbox) {
	var sub *client.Subscription
	err := persist(ctx, "subscribe", func(ctx context.Context) (err error) {
		sub, err = d.admin.Subscribe(ctx, topic, client.SubscribeOptions{Start: client.FromStart})
		return err
	})
	if err == nil {
		defer func() { _ = sub.Close() }() // it has no cursor to lose
	}
	for err == nil {
		var e client.Event
		if e, err = sub.Next(ctx); err == nil {
			err = in.take(e.Body)
		} else if errors.Is(err, client.ErrNoQuorum) {
			err = ctx.Err()
		}
	}
	if ctx.Err() == nil {
		d.violate("G12: %v", err)
	}
}

// checkEvents waits for the subscriber that lived through the faults, and for a new one.
func (d *drill) checkEvents(ctx context.Context, records []record, live *inbox) {
	ctx, stop := context.WithTimeout(ctx, time.Minute)
	var reader sync.WaitGroup
	defer reader.Wait()
	defer stop()
	late := newInbox()
	reader.Go(func() { d.subscribe(ctx, late) })
	for which, in := range map[string]*inbox{"the first subscriber": live, "a new subscriber": late} {
		if err := persist(ctx, "wait for "+which, func(context.Context) error { return in.lacks(records) }); err != nil {
			d.violate("G12: %v", err)
		}
	}
}
