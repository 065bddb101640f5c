package sim

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/testnet/internal/register"
)

// operation is a get, put or rm, as its user saw it.
type operation struct {
	command
	client     *client
	hold       *holding
	start, end time.Duration
	outcome    outcome
	result     register.State
}

type outcome uint8

const (
	// pushing is a write that failed or has not ended, and that its client may yet finish.
	pushing outcome = iota
	unknown         // its client has given up for good
	succeeded
	notFound
	conflict
)

// commit is a span in which a name was written or settled under a new fence. A write
// that was given up before it must take effect before its end, or never.
type commit struct {
	name       string
	start, end time.Duration
}

func (w *world) begin(c *client, cmd command) *operation {
	op := &operation{command: cmd, client: c, hold: c.hold, start: w.now, end: never}
	w.operations = append(w.operations, op)
	return op
}

func (w *world) finish(op *operation, version uint64, value string, err error) {
	op.end, op.result = w.now, register.State{Version: version, Value: value}
	switch {
	case err == nil:
		op.outcome = succeeded
	case errors.Is(err, fault.ErrNotFound):
		op.outcome = notFound
	case errors.Is(err, fault.ErrConflict):
		op.outcome = conflict
	case op.hold == nil:
		op.outcome = unknown
	}
	switch {
	case op.verb == "get" && op.hold != nil:
		op.hold.read = op.hold.read || op.outcome >= succeeded
	case op.verb != "get" && op.outcome == succeeded && op.hold != nil:
		w.commits = append(w.commits, commit{op.name, op.hold.asked, w.now})
	case op.verb != "get" && op.outcome == succeeded:
		w.commits = append(w.commits, commit{op.name, op.start, w.now})
	}
}

func (w *world) giveUpWrites(c *client) {
	for _, op := range w.operations {
		if op.client == c && op.outcome == pushing {
			op.outcome, op.end = unknown, w.now
		}
	}
}

// modelled returns the operation as the model takes it.
func (op *operation) modelled() register.Op {
	return register.Op{Verb: op.verb, Value: op.value, IfVersion: op.ifVersion, Result: op.result,
		Outcome: [...]register.Outcome{succeeded: register.Succeeded, notFound: register.NotFound, conflict: register.Conflict}[op.outcome]}
}

// checkHistories holds each name's operations against the model.
func (w *world) checkHistories() {
	var names []string
	histories := map[string][]porcupine.Operation{}
	for _, op := range w.operations {
		wrote := op.verb != "get" && op.outcome <= succeeded
		if !wrote && (op.outcome <= unknown || op.hold != nil && w.unprotected(op.hold)) {
			continue
		}
		end := op.end
		if op.outcome <= unknown {
			end = never
			for _, c := range w.commits {
				if op.outcome == unknown && c.name == op.name && c.start > op.end {
					end = min(end, c.end)
				}
			}
		}
		if !slices.Contains(names, op.name) {
			names = append(names, op.name)
		}
		histories[op.name] = append(histories[op.name], porcupine.Operation{Input: op.modelled(), Metadata: op, Call: int64(op.start), Return: int64(end)})
	}
	for _, name := range names {
		if porcupine.CheckOperations(register.Model, histories[name]) {
			continue
		}
		var text strings.Builder
		for _, entry := range histories[name] {
			op := entry.Metadata.(*operation)
			outcome := [...]string{"unknown", "unknown", fmt.Sprintf("version %d %s", op.result.Version, op.result.Value), "not found", "conflict"}[op.outcome]
			fmt.Fprintf(&text, "\n    %8.1f to %8.1f  %s: %v: %s", op.start.Seconds()*1000, min(op.end, w.now).Seconds()*1000, op.client.name, op.command, outcome)
		}
		w.violate("G5", "the history of %s is not linearizable:%s", name, text.String())
	}
}
