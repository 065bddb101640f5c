package gateway

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/fault"
)

// object reads and writes the versions of one name. A [client.Hold] is one.
type object interface {
	Get(context.Context, ...client.ReadOption) (client.Object, error)
	Put(context.Context, []byte, ...client.WriteOption) (uint64, error)
	Remove(context.Context, ...client.WriteOption) (uint64, error)
}

// object returns what a request is about, under the hold that it names if it does.
func (g *Gateway) object(r *http.Request) (object, error) {
	if r.Header.Values(holdHeader) == nil {
		return client.Unheld{Client: g.config.Client, Name: r.PathValue("name")}, nil
	}
	return g.leases.find(r)
}

func etag(version uint64) string { return `"` + strconv.FormatUint(version, 10) + `"` }

func (g *Gateway) getObject(w http.ResponseWriter, r *http.Request) error {
	q := parameters(r, "version", "no-lock", "timeout")
	var options []client.ReadOption
	if q.Has("version") {
		number, err := strconv.ParseUint(q.Get("version"), 10, 64)
		if err != nil {
			q.fail("version takes a number, not %q", q.Get("version"))
		}
		options = append(options, client.AtVersion(number))
	}
	if q.flag("no-lock") {
		options = append(options, client.NoLock())
	}
	timeout := q.duration("timeout", g.config.Timeout)
	if q.err != nil {
		return q.err
	}
	from, err := g.object(r)
	if err != nil {
		return err
	}
	return g.send(w, r, from, timeout, options...)
}

// send answers with a version, or with the ranges of it that were asked for. The timeout
// does not bound the transfer. If that fails, the body falls short of its stated length.
func (g *Gateway) send(w http.ResponseWriter, r *http.Request, from object, timeout time.Duration, options ...client.ReadOption) error {
	ctx, cancel := within(r.Context(), timeout)
	defer cancel()
	o, err := from.Get(ctx, append(options, client.Unread())...)
	if err == nil && o.Large != nil && r.Method != http.MethodHead {
		_, err = g.claim(ctx, r, g.downloads, 1)
	}
	if err != nil {
		return err
	}
	content := g.config.Client.Read(r.Context(), o)
	defer func() { _ = content.Close() }()
	h := w.Header()
	h.Set("Content-Type", "application/octet-stream")
	h.Set("Content-Disposition", "attachment")
	h.Set("ETag", etag(o.Number))
	// The writer's own ReadFrom would send a small body in two packets.
	http.ServeContent(struct{ http.ResponseWriter }{w}, r, "", time.Time{}, watched{content, func(err error) {
		if r.Context().Err() == nil {
			g.notice("the transfer of %q broke off: %v", o.Name, err)
		}
	}})
	return nil
}

// watched tells of the failures that [http.ServeContent] keeps to itself.
type watched struct {
	io.ReadSeeker
	failed func(error)
}

func (w watched) Read(p []byte) (int, error) {
	n, err := w.ReadSeeker.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		w.failed(err)
	}
	return n, err
}

// condition reads If-Match and If-None-Match. One that it cannot honour is an error.
func condition(r *http.Request) ([]client.WriteOption, error) {
	match, noneMatch := r.Header.Values("If-Match"), r.Header.Values("If-None-Match")
	switch {
	case r.Header.Values("If-Unmodified-Since") != nil:
	case len(match)+len(noneMatch) == 0:
		return nil, nil
	case len(match)+len(noneMatch) > 1:
	case len(noneMatch) == 1 && noneMatch[0] == "*":
		return []client.WriteOption{client.IfVersion(0)}, nil
	case len(match) == 1:
		if version, err := strconv.ParseUint(strings.Trim(match[0], `"`), 10, 64); err == nil {
			return []client.WriteOption{client.IfVersion(version)}, nil
		}
	}
	return nil, fault.New(client.ErrInvalid, `a write takes one condition: If-Match with one version, such as "3", or If-None-Match: *`)
}

// writeObject serves both PUT and DELETE.
func (g *Gateway) writeObject(w http.ResponseWriter, r *http.Request) error {
	q := parameters(r, "timeout")
	timeout := q.duration("timeout", g.config.Timeout)
	if q.err != nil {
		return q.err
	}
	options, err := condition(r)
	if err != nil {
		return err
	}
	to, err := g.object(r)
	if err != nil {
		return err
	}
	write := to.Remove
	if r.Method == http.MethodPut {
		content, err := g.upload(r, r.PathValue("name"), r.Body, timeout)
		if err != nil {
			return err
		}
		write = func(ctx context.Context, options ...client.WriteOption) (uint64, error) {
			return to.Put(ctx, nil, append(options, client.Uploaded(content))...)
		}
	}
	ctx, cancel := within(r.Context(), timeout)
	defer cancel()
	version, err := write(ctx, options...)
	if err != nil {
		return err
	}
	w.Header().Set("ETag", etag(version))
	return reply(w, http.StatusOK, map[string]uint64{"version": version})
}

func (g *Gateway) listObjects(w http.ResponseWriter, r *http.Request) error {
	return replyUnder(w, r, g.config.Client.List)
}

func (g *Gateway) history(w http.ResponseWriter, r *http.Request) error {
	if err := parameters(r).err; err != nil {
		return err
	}
	versions, err := g.config.Client.History(r.Context(), r.PathValue("name"))
	if err != nil {
		return err
	}
	return replyLines(w, func(yield func(client.Version, error) bool) {
		for _, v := range versions {
			if !yield(v, nil) {
				return
			}
		}
	})
}
