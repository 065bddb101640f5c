// Package audit turns the nodes' journals into the audit log that people read:
// one line for each operation, with the nodes that have it on record.
package audit

import (
	"slices"
	"strings"

	"github.com/quorate/quorate/protocols/fault"
)

// The outcomes of an operation.
const (
	// OK is an operation that a quorum carried out.
	OK = "ok"
	// Denied is one for which the user had no ticket.
	Denied = "denied"
	// Refused is one that was malformed or over a limit.
	Refused = "refused"
	// NotFound is a read for which no share was given, there being nothing to open.
	NotFound = "not-found"
	// Unchanged is a write that had its lock and stored nothing, as on a conflict.
	Unchanged = "unchanged"
	// Incomplete is one that fewer than a quorum have on record. It may be waiting,
	// have been given up, or be short of a journal that was not yet shipped.
	Incomplete = "incomplete"
)

// Ops are the words for operations: one for each action of a message in order, one for
// the markers of once-only runs, those of admins, and those on topics.
var Ops = []string{
	"lock", "read", "write", "delete", "settle", "list", "history", "locks", "unlock",
	"once", "init", "user-add", "user-rm", "grant", "revoke",
	"publish", "subscribe", "deliver", "topic-add", "policy-set",
	"propose", "approve", "withdraw", "approvals", "admin-reset", "members", "reshare", "backup", "restore",
	"run", "fn-add", "fn-rm",
	"purge", "retention", "bucket", "archive", "quota",
}

// CheckOp says what is wrong, if anything, with the operation that a query asks for.
func CheckOp(op string) error {
	if op != "" && !slices.Contains(Ops, op) {
		return fault.New(fault.ErrInvalid, "%q is not an operation: choose from %s", op, strings.Join(Ops, ", "))
	}
	return nil
}
