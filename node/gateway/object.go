package gateway

import (
	"bytes"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/fault"
)

func etag(version uint64) string { return `"` + strconv.FormatUint(version, 10) + `"` }

func (g *Gateway) getObject(w http.ResponseWriter, r *http.Request) error {
	o, err := g.config.Client.Get(r.Context(), r.PathValue("name"))
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", "attachment")
	w.Header().Set("ETag", etag(o.Number))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(o.Data))
	return nil
}

// condition reads If-Match and If-None-Match. One that it cannot honour is an error.
func condition(r *http.Request) ([]client.WriteOption, error) {
	match, noneMatch := r.Header.Values("If-Match"), r.Header.Values("If-None-Match")
	switch {
	case len(match)+len(noneMatch) == 0:
		return nil, nil
	case len(match)+len(noneMatch) > 1:
	case len(noneMatch) == 1 && noneMatch[0] == "*":
		return []client.WriteOption{client.IfVersion(0)}, nil
	case len(match) == 1:
		if version, err := strconv.ParseUint(string(bytes.Trim([]byte(match[0]), `"`)), 10, 64); err == nil {
			return []client.WriteOption{client.IfVersion(version)}, nil
		}
	}
	return nil, fault.New(client.ErrInvalid, `a write takes one condition: If-Match with one version, such as "3", or If-None-Match: *`)
}

func written(w http.ResponseWriter, version uint64, err error) error {
	if err != nil {
		return err
	}
	w.Header().Set("ETag", etag(version))
	return reply(w, http.StatusOK, map[string]uint64{"version": version})
}

func (g *Gateway) putObject(w http.ResponseWriter, r *http.Request) error {
	options, err := condition(r)
	if err != nil {
		return err
	}
	data, err := io.ReadAll(io.LimitReader(r.Body, client.MaxSize+1))
	if err != nil {
		return err
	}
	version, err := g.config.Client.Put(r.Context(), r.PathValue("name"), data, options...)
	return written(w, version, err)
}

func (g *Gateway) deleteObject(w http.ResponseWriter, r *http.Request) error {
	options, err := condition(r)
	if err != nil {
		return err
	}
	version, err := g.config.Client.Remove(r.Context(), r.PathValue("name"), options...)
	return written(w, version, err)
}

func (g *Gateway) listObjects(w http.ResponseWriter, r *http.Request) error {
	return replyLines(w, g.config.Client.List(r.Context(), r.URL.Query().Get("prefix")))
}

func (g *Gateway) history(w http.ResponseWriter, r *http.Request) error {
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
