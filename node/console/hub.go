package console

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/quorate/quorate/protocols/fault"
)

// maxFeeds is how many different feeds may run at once.
const maxFeeds = 32

// update is the whole state of a feed, so a slow watcher needs only the latest.
type update struct {
	Feed string          `json:"feed"`
	Time time.Time       `json:"time"`
	Data json.RawMessage `json:"data,omitempty"`
	// Kind is denied or invalid, which end the feed; or not-found or failed, which may pass.
	Kind  string `json:"kind,omitempty"`
	Error string `json:"error,omitempty"`
}

func newUpdate[T any](data T, err error) update {
	u := update{Time: time.Now()}
	if err == nil {
		u.Data, err = json.Marshal(data)
	}
	switch {
	case err == nil:
		return u
	case errors.Is(err, fault.ErrDenied):
		u.Kind = "denied"
	case errors.Is(err, fault.ErrInvalid):
		u.Kind = "invalid"
	case errors.Is(err, fault.ErrNotFound):
		u.Kind = "not-found"
	default:
		u.Kind = "failed"
	}
	u.Error = err.Error()
	return u
}

// final reports whether asking again is of no use. Each denial would go on the record.
func (u update) final() bool { return u.Kind == "denied" || u.Kind == "invalid" }

// source publishes updates until its context ends, or it has no more to say.
type source func(ctx context.Context, publish func(update))

// hub runs one source for all who watch a topic, and none for a topic that nobody watches.
type hub struct {
	mu      sync.Mutex // also guards the fields of each feed and watch
	running map[topic]*feed
}

type feed struct {
	stop    context.CancelFunc
	done    chan struct{} // closed once the source has returned
	latest  *update
	watches map[*watch]struct{}
}

// watch is one request's interest in a feed.
type watch struct {
	hub   *hub
	topic topic
	feed  *feed
	news  chan<- struct{} // never closed
	fresh *update
}

// join starts the source, unless the topic has one. News, which must have room for one
// signal, gets that whenever there is something to take.
func (h *hub) join(t topic, run source, news chan<- struct{}) (*watch, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f := h.running[t]
	if f == nil {
		if len(h.running) >= maxFeeds {
			return nil, fault.New(fault.ErrBusy, "the console already follows %d different views; close some tabs", maxFeeds)
		}
		f = h.start(t, run)
	}
	w := &watch{hub: h, topic: t, feed: f, news: news}
	f.watches[w] = struct{}{}
	w.offer()
	return w, nil
}

func (h *hub) start(t topic, run source) *feed {
	ctx, stop := context.WithCancel(context.Background())
	f := &feed{stop: stop, done: make(chan struct{}), watches: map[*watch]struct{}{}}
	if h.running == nil {
		h.running = map[topic]*feed{}
	}
	h.running[t] = f
	go func() {
		defer close(f.done)
		run(ctx, func(u update) {
			h.mu.Lock()
			defer h.mu.Unlock()
			if u.Feed, f.latest = t.feed, &u; u.final() {
				h.forget(t, f) // so that whoever comes next asks afresh
			}
			for w := range f.watches {
				w.offer()
			}
		})
	}()
	return f
}

func (h *hub) forget(t topic, f *feed) {
	if h.running[t] == f {
		delete(h.running, t)
	}
}

func (w *watch) offer() {
	w.fresh = w.feed.latest
	select {
	case w.news <- struct{}{}:
	default:
	}
}

// take returns the latest update, or nil if it has returned that before.
func (w *watch) take() (u *update) {
	w.hub.mu.Lock()
	defer w.hub.mu.Unlock()
	u, w.fresh = w.fresh, nil
	return u
}

// leave ends the watch. The last to leave stops the source, and waits for it.
func (w *watch) leave() {
	w.hub.mu.Lock()
	delete(w.feed.watches, w)
	last := len(w.feed.watches) == 0
	if last {
		w.hub.forget(w.topic, w.feed)
	}
	w.hub.mu.Unlock()
	if last {
		w.feed.stop()
		<-w.feed.done
	}
}
