package gateway

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/fault"
)

// query reads a request's parameters, and keeps the first thing that was wrong with them.
type query struct {
	url.Values
	err error
}

// parameters refuses any that is not known, since a misspelt one may have been a condition.
func parameters(r *http.Request, known ...string) *query {
	values, err := url.ParseQuery(r.URL.RawQuery)
	q := &query{Values: values}
	if err != nil {
		q.fail("the query is malformed: %v", err)
	}
	for key := range values {
		if !slices.Contains(known, key) {
			q.fail("unknown parameter %q; this request takes [%s], and a ? in a name is written %%3F", key, strings.Join(known, " "))
		}
	}
	return q
}

func (q *query) fail(format string, args ...any) {
	if q.err == nil {
		q.err = fault.New(client.ErrInvalid, format, args...)
	}
}

// flag is true for a parameter with no value, too.
func (q *query) flag(key string) bool {
	if q.Get(key) == "" {
		return q.Has(key)
	}
	set, err := strconv.ParseBool(q.Get(key))
	if err != nil {
		q.fail("%s is true or false, not %q", key, q.Get(key))
	}
	return set
}

func (q *query) duration(key string, otherwise time.Duration) time.Duration {
	if !q.Has(key) {
		return otherwise
	}
	d, err := time.ParseDuration(q.Get(key))
	if err != nil || d <= 0 {
		q.fail("%s takes a duration above zero, such as 10s, not %q", key, q.Get(key))
	}
	return d
}

// within bounds a wait, unless the limit is zero.
func within(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	if limit == 0 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, limit)
}

// upload hands the nodes what body yields, which is the request's. It takes no lock.
// The timeout bounds the wait for its turn, and not the transfer.
func (g *Gateway) upload(r *http.Request, name string, body io.Reader, timeout time.Duration) (client.Content, error) {
	if r.Header.Get("Content-Range") != "" {
		return client.Content{}, fault.New(client.ErrInvalid, "a write replaces the whole object: drop Content-Range")
	}
	if err := client.CheckLength(r.ContentLength); err != nil {
		return client.Content{}, refuse(http.StatusRequestEntityTooLarge, "invalid", "%v", err)
	}
	ctx, cancel := within(r.Context(), timeout)
	defer cancel()
	// A length that is not known is negative, and so counts as the most.
	keepOnly, err := g.claim(ctx, r, g.buffered, int64(min(uint64(r.ContentLength), client.MaxSmall)))
	if err != nil {
		return client.Content{}, err
	}
	content, err := g.config.Client.Upload(r.Context(), name, body)
	keepOnly(int64(len(content.Data))) // the wait for the name's lock may be long
	return content, err
}
