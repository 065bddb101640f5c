package console

import (
	"context"
	"errors"
	"net/url"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/fault"
)

// swarm counts the questions of a poll, and gives each the same answer.
type swarm struct {
	hub
	asked atomic.Int64
	slow  time.Duration
	err   error
}

func (s *swarm) watch(name string) (*watch, error) {
	return s.join(topic{feed: "locks", name: name}, poll(pace{2 * time.Second, 5 * time.Second}, func(ctx context.Context) (string, error) {
		s.asked.Add(1)
		sleep(ctx, s.slow)
		return "same", s.err
	}), make(chan struct{}, 1))
}

func TestQuestionsInAMinute(t *testing.T) {
	for name, tc := range map[string]struct {
		swarm *swarm
		tabs  int
		want  int64
		kind  string
	}{
		"one tab":       {&swarm{}, 1, 14, ""},
		"fifty tabs":    {&swarm{}, 50, 14, ""},
		"a slow swarm":  {&swarm{slow: 2 * time.Second}, 1, 3, ""},
		"a denial":      {&swarm{err: fault.ErrDenied}, 1, 1, "denied"},
		"a lost quorum": {&swarm{err: fault.ErrNoQuorum}, 1, 13, "failed"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var tabs []*watch
				for range tc.tabs {
					w, err := tc.swarm.watch("")
					if err != nil {
						t.Fatal(err)
					}
					tabs = append(tabs, w)
				}
				time.Sleep(time.Minute)
				for _, w := range tabs {
					if u := w.take(); u == nil || u.Kind != tc.kind || u.Feed != "locks" {
						t.Errorf("a tab that never read got %+v", u)
					}
					w.leave()
				}
				time.Sleep(time.Hour) // with nobody looking
				if got := tc.swarm.asked.Load(); got != tc.want || len(tc.swarm.running) > 0 {
					t.Errorf("asked %d times, want %d; %d feeds are left", got, tc.want, len(tc.swarm.running))
				}
			})
		})
	}
}

func TestFeedsAreBounded(t *testing.T) {
	var s swarm
	for i := range maxFeeds {
		w, err := s.watch(strconv.Itoa(i))
		if err != nil {
			t.Fatal(err)
		}
		defer w.leave()
	}
	if _, err := s.watch("one more"); !errors.Is(err, fault.ErrBusy) {
		t.Errorf("one feed too many got %v", err)
	}
}

func TestAPageOfAnEndlessList(t *testing.T) {
	p, err := firstPage(func(yield func(int, error) bool) {
		for i := 0; yield(i, nil); i++ {
		}
	})
	if err != nil || len(p.Rows) != pageSize || !p.More {
		t.Errorf("got %d rows, more %v, %v", len(p.Rows), p.More, err)
	}
}

func TestOlderPagesMissNothing(t *testing.T) {
	log := make([]client.AuditEntry, 10*pageSize)
	for i := range log { // a little out of order, and with equal times
		log[i] = client.AuditEntry{Time: time.UnixMilli(int64(i + i*7%5)), Op: "read", Name: "Prod/db", Outcome: "ok", Index: uint64(i)}
	}
	log[0].Time = time.UnixMilli(1e9) // as a liar could make it
	seen := map[uint64]bool{}
	for until, pages := time.UnixMilli(2e9), 0; !until.IsZero(); pages++ {
		s := newSearch(topic{text: "READ prod/"})
		for _, e := range log {
			if e.Time.Before(until) {
				s.add(e)
			}
		}
		found := s.page()
		if until = found.Older; len(found.Rows) > pageSize || pages > 11 {
			t.Fatalf("page %d has %d rows", pages, len(found.Rows))
		}
		for _, e := range found.Rows {
			seen[e.Index] = true
		}
	}
	for _, e := range log[1:] {
		if !seen[e.Index] {
			t.Errorf("no page has entry %d", e.Index)
		}
	}
}

func TestOnlyListingsThatSucceededAreLeftOut(t *testing.T) {
	s := newSearch(topic{text: "bob"})
	s.add(client.AuditEntry{User: "bob", Op: "locks", Outcome: "ok"})
	s.add(client.AuditEntry{User: "bob", Op: "list", Outcome: "denied"})
	s.add(client.AuditEntry{User: "alice", Op: "read", Outcome: "ok"})
	if got := s.page(); got.Listings != 1 || len(got.Rows) != 1 || got.Rows[0].Outcome != "denied" {
		t.Errorf("got %+v", got)
	}
}

func FuzzTopic(f *testing.F) {
	f.Add("name=prod/&period=1h&until=2030-01-01T00:00:00%2B01:00&before=3&limit=-1s")
	f.Fuzz(func(t *testing.T, query string) {
		q, _ := url.ParseQuery(query)
		a, err := parseTopic("audit", q)
		b, _ := parseTopic("audit", q)
		if a != b || a.period < 0 || a.limit < 0 || err != nil && !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("got %+v, then %+v, and %v", a, b, err)
		}
	})
}
