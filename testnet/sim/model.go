package sim

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/quorate/quorate/protocols/fault"
)

// operation is a get, put or rm, as its user saw it.
type operation struct {
	command
	client     *client
	hold       *holding
	start, end time.Duration
	outcome    outcome
	result     register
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

// register is the model of one object. The value is empty if it does not exist.
type register struct {
	version uint64
	value   string
}

func (w *world) begin(c *client, cmd command) *operation {
	op := &operation{command: cmd, client: c, hold: c.hold, start: w.now, end: never}
	w.operations = append(w.operations, op)
	return op
}

func (w *world) finish(op *operation, version uint64, value string, err error) {
	op.end, op.result = w.now, register{version, value}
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

// step returns the states that may follow an operation with its outcome.
func (op *operation) step(r register) []register {
	absent := r.value == ""
	matches := op.ifVersion == nil || *op.ifVersion == r.version || *op.ifVersion == 0 && absent
	applies := matches && (op.verb != "rm" || !absent)
	next := register{r.version + 1, op.value}
	switch {
	case op.outcome <= unknown && applies:
		return []register{r, next}
	case op.outcome <= unknown,
		op.outcome == notFound && absent && matches,
		op.outcome == conflict && !matches,
		op.outcome == succeeded && op.verb == "get" && op.result == r:
		return []register{r}
	case op.outcome == succeeded && op.verb != "get" && applies && op.result.version == next.version:
		return []register{next}
	}
	return nil
}

var model = (&porcupine.NondeterministicModel{
	Init: func() []any { return []any{register{}} },
	Step: func(state, input, _ any) (states []any) {
		for _, r := range input.(*operation).step(state.(register)) {
			states = append(states, r)
		}
		return states
	},
}).ToModel()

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
		histories[op.name] = append(histories[op.name], porcupine.Operation{Input: op, Call: int64(op.start), Return: int64(end)})
	}
	for _, name := range names {
		if porcupine.CheckOperations(model, histories[name]) {
			continue
		}
		var text strings.Builder
		for _, entry := range histories[name] {
			op := entry.Input.(*operation)
			outcome := [...]string{"unknown", "unknown", fmt.Sprintf("version %d %s", op.result.version, op.result.value), "not found", "conflict"}[op.outcome]
			fmt.Fprintf(&text, "\n    %8.1f to %8.1f  %s: %v: %s", op.start.Seconds()*1000, min(op.end, w.now).Seconds()*1000, op.client.name, op.command, outcome)
		}
		w.violate("G5", "the history of %s is not linearizable:%s", name, text.String())
	}
}
