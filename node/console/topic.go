package console

import (
	"errors"
	"net/url"
	"strconv"
	"time"

	"github.com/quorate/quorate/protocols/fault"
)

// topic is a feed with its parameters. Requests for equal topics share their updates.
type topic struct {
	feed string
	// name is a prefix, a name or a scope, as the feed has it.
	name, after    string
	user, op, text string
	listings       bool
	before         uint64
	// A zero period is all time.
	period, limit time.Duration
	until         time.Time
}

func parseTopic(feed string, q url.Values) (topic, error) {
	if feeds[feed] == nil {
		return topic{}, fault.New(fault.ErrNotFound, "the console has no feed %q", feed)
	}
	t := topic{feed: feed, name: q.Get("name"), after: q.Get("after"), user: q.Get("user"), op: q.Get("op"), text: q.Get("text"), listings: q.Has("listings")}
	err := errors.Join(
		parameter(q, "before", "a version", &t.before, func(s string) (uint64, error) { return strconv.ParseUint(s, 10, 64) }),
		parameter(q, "period", "a duration such as 1h", &t.period, parseDuration),
		parameter(q, "limit", "a duration such as 200ms", &t.limit, parseDuration),
		parameter(q, "until", "an RFC 3339 time", &t.until, func(s string) (time.Time, error) {
			until, err := time.Parse(time.RFC3339, s)
			return until.UTC(), err
		}))
	return t, err
}

func parameter[T any](q url.Values, key, what string, to *T, parse func(string) (T, error)) (err error) {
	if text := q.Get(key); text != "" {
		if *to, err = parse(text); err != nil {
			return fault.New(fault.ErrInvalid, "%s takes %s, not %.80q", key, what, text)
		}
	}
	return nil
}

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if d < 0 {
		return 0, strconv.ErrRange
	}
	return d, err
}

// since returns the start of the period, which ends at until or else now.
func (t topic) since() time.Time {
	switch {
	case t.period == 0:
		return time.Time{}
	case t.until.IsZero():
		return time.Now().Add(-t.period)
	}
	return t.until.Add(-t.period)
}
