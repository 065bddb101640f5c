package client

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/audit"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
	"github.com/quorate/quorate/protocols/wire/frugal"
)

// AuditQuery selects entries of the audit log. A zero field selects all.
type AuditQuery struct {
	// Scope is a name, a prefix that ends in a slash, or "*".
	Scope    string
	User, Op string
	// Since is the first instant that is included, and Until the first that is not.
	Since, Until time.Time
	// Follow goes on with new entries as they reach the log, through changes of
	// leader, until the context or the user's ticket ends. No request waits for a
	// follower, and one that pauses misses nothing. An operation comes again only if
	// there is news of it, as when a waiter enters. It does not go with Until.
	Follow bool
}

// AuditEntry is one operation.
type AuditEntry struct {
	Time time.Time `json:"time"`
	// Op is lock, read, write, delete, settle, list, history, locks, unlock or once,
	// or a change of the roster: init, user-add, user-rm, grant or revoke.
	Op   string `json:"op"`
	Name string `json:"name"`
	User string `json:"user"`
	// Version is the one that was read or written, or zero.
	Version uint64 `json:"version"`
	// OtherVersions are further versions of which some node gave a share.
	OtherVersions []uint64 `json:"other_versions,omitempty"`
	Fence         uint64   `json:"fence,omitempty"`
	// Outcome is ok, denied, refused, not-found, unchanged or incomplete.
	Outcome string `json:"outcome"`
	// Nodes are those that have it on record.
	Nodes  []string `json:"nodes"`
	Detail string   `json:"detail,omitempty"`
	// Index is that of an entry of the log with a record of it. It is zero for a
	// change of the roster, which an admin's signature proves.
	Index uint64 `json:"index"`
}

// Audit yields the matching entries within the user's audit tickets, oldest first.
// It first waits for the log to catch up with the nodes that answer, and warns if
// it does not. An error is the last thing that it yields.
func (c *Client) Audit(ctx context.Context, query AuditQuery) iter.Seq2[AuditEntry, error] {
	return func(yield func(AuditEntry, error) bool) {
		if err := c.VisitAudit(ctx, query, func(e AuditEntry) bool { return yield(e, nil) }, func() {}); err != nil {
			yield(AuditEntry{}, err)
		}
	}
}

func (q AuditQuery) encode() (*wire.Query, error) {
	scope, err := names.CleanScope(cmp.Or(q.Scope, names.Everything))
	query := &wire.Query{Scope: scope, User: q.User, Op: q.Op}
	if !q.Since.IsZero() {
		query.Since = q.Since.UnixMicro()
	}
	if !q.Until.IsZero() {
		query.Until = cmp.Or(q.Until.UnixMicro(), -1)
	}
	if q.Follow {
		query.Follow = new(wire.Bookmark)
	}
	if q.Follow && query.Until != 0 {
		return nil, fault.New(fault.ErrInvalid, "a query cannot both follow the log and end at a time: leave one of them out")
	}
	return query, errors.Join(err, audit.CheckOp(q.Op))
}

// VisitAudit is [Client.Audit] for a follower that must know where the past ends. It calls
// visit until that returns false, and caughtUp whenever it has followed to the end of the log.
func (c *Client) VisitAudit(ctx context.Context, q AuditQuery, visit func(AuditEntry) bool, caughtUp func()) error {
	query, err := q.encode()
	if err != nil {
		return err
	}
	for {
		var heard, stopped bool
		err := c.inquire(ctx, swarm.QueryProtocol, query.Scope, query, func(body []byte) (bool, error) {
			var part wire.Lines
			err := frugal.Decode(&part, body)
			stopped = err != nil || slices.ContainsFunc(part.Lines, func(l *wire.Line) bool { return !visit(c.entry(l)) })
			if heard = true; q.Follow {
				query.Follow = cmp.Or(part.Bookmark, query.Follow)
			}
			if !stopped && part.Bookmark != nil && part.Bookmark.Current == nil {
				caughtUp()
			}
			return !stopped, err
		})
		// A follower whose owner has gone, or has sent it on, takes its bookmark to the next.
		if !q.Follow || stopped || errors.Is(err, ErrDenied) || err != nil && !heard {
			return err
		}
		if err := pause(ctx, retryEvery); err != nil {
			return err
		}
	}
}

func (c *Client) entry(l *wire.Line) AuditEntry {
	return AuditEntry{
		Time: clock.Date(l.Time), Op: l.Op, Name: l.Name, User: l.User, Version: l.Version, OtherVersions: l.OtherVersions,
		Fence: l.Fence, Outcome: l.Outcome, Nodes: c.roster.Load().NodeNames(quorum.Set(l.Nodes)), Detail: l.Detail, Index: l.Index,
	}
}
