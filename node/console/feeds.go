package console

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/quorate/quorate/node/client"
)

// pageSize is the most rows in an update. One reply of a node holds more.
const pageSize = 200

// feeds makes the source of each feed.
var feeds = map[string]func(*client.Client, topic) source{
	"status": status, "locks": locks, "objects": objects, "history": history,
	"audit": auditLog, "latency": latency, "verdicts": verdicts, "attest": attest,
}

// page is the start of a list.
type page[T any] struct {
	Rows []T  `json:"rows"`
	More bool `json:"more"`
}

// firstPage reads no further than it must.
func firstPage[T any](items iter.Seq2[T, error]) (page[T], error) {
	p := page[T]{Rows: []T{}}
	for item, err := range items {
		if p.More = len(p.Rows) == pageSize; err != nil || p.More {
			return p, err
		}
		p.Rows = append(p.Rows, item)
	}
	return p, nil
}

// status does not poll, which would rest the longest while a node hangs.
func status(c *client.Client, _ topic) source {
	return func(ctx context.Context, publish func(update)) {
		for awake := true; awake; awake = sleep(ctx, 2*time.Second) {
			s, err := c.Status(ctx)
			if errors.Is(err, client.ErrNoQuorum) {
				err = nil // the status tells of that, and of who is missing
			}
			publish(newUpdate(s, err))
		}
	}
}

func locks(c *client.Client, t topic) source {
	return poll(pace{2 * time.Second, 5 * time.Second}, func(ctx context.Context) (page[client.LockRequest], error) {
		return firstPage(c.Locks(ctx, t.name))
	})
}

var objectPace = pace{3 * time.Second, 15 * time.Second}

func objects(c *client.Client, t topic) source {
	return poll(objectPace, func(ctx context.Context) (page[client.Version], error) {
		return firstPage(c.ListAfter(ctx, t.name, t.after))
	})
}

// history has the newest version first.
func history(c *client.Client, t topic) source {
	return poll(objectPace, func(ctx context.Context) (page[client.Version], error) {
		versions, err := c.History(ctx, t.name)
		versions = slices.DeleteFunc(versions, func(v client.Version) bool { return t.before != 0 && v.Number >= t.before })
		slices.Reverse(versions)
		return page[client.Version]{versions[:min(len(versions), pageSize)], len(versions) > pageSize}, err
	})
}

// latency is slow to ask again, since an owner reads its whole log for each answer.
func latency(c *client.Client, t topic) source {
	return poll(pace{15 * time.Second, time.Minute}, func(ctx context.Context) ([]client.NodeSLA, error) {
		return c.SLA(ctx, client.SLAQuery{Limit: t.limit, Since: t.since()})
	})
}

// verdicts fetches the evidence, which can be large, only for convictions that it has none for.
func verdicts(c *client.Client, _ topic) source {
	var known []client.Verdict
	var asked bool
	unknown := func(c client.Conviction) bool {
		return !slices.ContainsFunc(known, func(v client.Verdict) bool { return v.Node == c.Node && v.Kind == c.Kind })
	}
	return poll(pace{3 * time.Second, 5 * time.Second}, func(ctx context.Context) ([]client.Verdict, error) {
		s, err := c.Status(ctx)
		if err == nil && (!asked || slices.ContainsFunc(s.Convictions, unknown)) {
			known, err = c.Verdicts(ctx)
			asked = err == nil
		}
		return known, err
	})
}

func attest(c *client.Client, _ topic) source {
	return poll(pace{5 * time.Second, 15 * time.Second}, func(ctx context.Context) ([]client.Attestation, error) {
		return c.Attest(ctx, "")
	})
}
