package console

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/audit"
)

// findings is the newest page of a search of the audit log, newest first.
type findings struct {
	Rows []client.AuditEntry `json:"rows"`
	// Matches counts those before the page too, and Listings the ones that were left out.
	Matches  int `json:"matches"`
	Listings int `json:"listings"`
	// Older, if set, is the end of the period that has the matches before the page.
	Older time.Time `json:"older,omitzero"`
	// Ops are those that one can search for.
	Ops []string `json:"ops"`
}

// search takes a log of any length in order, and keeps one page.
type search struct {
	words    []string
	listings bool
	findings
}

func newSearch(t topic) *search {
	return &search{words: strings.Fields(strings.ToLower(t.text)), listings: t.listings || t.op != "", Ops: audit.Ops}
}

func (s *search) matches(e client.AuditEntry) bool {
	if len(s.words) == 0 {
		return true
	}
	line := strings.ToLower(strings.Join([]string{e.Op, e.Name, e.User, e.Outcome, e.Detail}, "\n"))
	return !slices.ContainsFunc(s.words, func(word string) bool { return !strings.Contains(line, word) })
}

func (s *search) add(e client.AuditEntry) bool {
	switch {
	case !s.matches(e):
	case !s.listings && e.Outcome == "ok" && (e.Op == "list" || e.Op == "locks" || e.Op == "history"):
		s.Listings++
	default:
		s.Matches++
		if s.Rows = append(s.Rows, e); len(s.Rows) > pageSize {
			s.drop()
		}
	}
	return true
}

// drop leaves the first row to an older page. The log is not quite in order of time, so that
// page may repeat a few rows. A time past all that are kept, as one node can make up, is not
// believed: the older page would be this one again.
func (s *search) drop() {
	first := s.Rows[0]
	s.Rows = s.Rows[1:]
	if end := first.Time.Add(time.Microsecond); end.After(s.Older) && slices.ContainsFunc(s.Rows, func(e client.AuditEntry) bool { return !e.Time.Before(end) }) {
		s.Older = end
	}
}

func (s *search) page() findings {
	f := s.findings
	f.Rows = append([]client.AuditEntry{}, s.Rows...)
	slices.Reverse(f.Rows)
	return f
}

// auditLog follows the log, or reads it once if the period has an end.
func auditLog(c *client.Client, t topic) source {
	const retry = 5 * time.Second
	return func(ctx context.Context, publish func(update)) {
		for awake := true; awake; awake = sleep(ctx, retry) {
			s, shown := newSearch(t), -1
			query := client.AuditQuery{Scope: t.name, User: t.user, Op: t.op, Since: t.since(), Until: t.until, Follow: t.until.IsZero()}
			err := c.VisitAudit(ctx, query, s.add, func() {
				if seen := s.Matches + s.Listings; seen != shown {
					shown = seen
					publish(newUpdate(s.page(), nil))
				}
			})
			u := newUpdate(s.page(), err)
			if publish(u); err == nil || u.final() {
				return
			}
		}
	}
}
