// Package console is the web console: its pages, and the live feeds that they show. It
// only reads, and no feed holds the content of an object. The gateway serves and guards both.
package console

import (
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"
	"slices"
	"sync"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/node/gateway"
	"github.com/quorate/quorate/protocols/fault"
)

//go:embed pages
var embedded embed.FS

// Pages returns the console's files, which hold no data.
func Pages() fs.FS {
	pages, err := fs.Sub(embedded, "pages")
	if err != nil {
		panic(err) // only for a malformed path
	}
	return pages
}

type console struct {
	client *client.Client
	hub    hub

	hooked   sync.Once
	stopping chan struct{} // closed when the server shuts down
}

// New returns the handler for /v1/console/. It asks the swarm only while a request is open.
func New(c *client.Client) http.Handler {
	s, mux := &console{client: c, stopping: make(chan struct{})}, http.NewServeMux()
	mux.HandleFunc("GET /v1/console/live/{feed}", s.live)
	mux.HandleFunc("GET /v1/console/verdicts/{node}/{kind}", s.evidence)
	return mux
}

// live streams a feed as JSON lines until the page leaves. The status always comes with
// it, since a browser opens few connections to one host and so a tab can have only one.
func (s *console) live(w http.ResponseWriter, r *http.Request) {
	wanted, err := parseTopic(r.PathValue("feed"), r.URL.Query())
	if err != nil {
		gateway.Fail(w, err)
		return
	}
	news := make(chan struct{}, 1)
	var watches []*watch
	for _, t := range slices.Compact([]topic{{feed: "status"}, wanted}) {
		joined, err := s.hub.join(t, feeds[t.feed](s.client, t), news)
		if err != nil {
			gateway.Fail(w, err)
			return
		}
		defer joined.leave()
		watches = append(watches, joined)
	}
	w.Header().Set("Content-Type", "application/jsonl")
	for out := json.NewEncoder(w); http.NewResponseController(w).Flush() == nil; {
		select {
		case <-r.Context().Done():
			return
		case <-s.shutdown(r):
			return
		case <-news:
		}
		for _, joined := range watches {
			if u := joined.take(); u != nil && out.Encode(u) != nil {
				return
			}
		}
	}
}

// shutdown tells a stream to end, which the server would otherwise wait for.
func (s *console) shutdown(r *http.Request) <-chan struct{} {
	s.hooked.Do(func() {
		server := r.Context().Value(http.ServerContextKey).(*http.Server)
		server.RegisterOnShutdown(sync.OnceFunc(func() { close(s.stopping) }))
	})
	return s.stopping
}

// evidence answers with a verdict's file.
func (s *console) evidence(w http.ResponseWriter, r *http.Request) {
	node, kind := r.PathValue("node"), r.PathValue("kind")
	verdicts, err := s.client.Verdicts(r.Context())
	i := slices.IndexFunc(verdicts, func(v client.Verdict) bool { return v.Node == node && v.Kind == kind })
	switch {
	case err != nil:
		gateway.Fail(w, err)
	case i < 0:
		gateway.Fail(w, fault.New(fault.ErrNotFound, "the nodes have no %q verdict on %q", kind, node))
	default:
		w.Header().Set("Content-Type", "application/octet-stream")
		_, _ = w.Write(verdicts[i].File) // fails only if nobody listens
	}
}
