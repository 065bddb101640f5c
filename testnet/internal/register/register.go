// Package register is the model of one object, against which Porcupine checks what users saw.
package register

import "github.com/anishathalye/porcupine"

// State is an object's latest version. The value is empty if the object does not exist.
type State struct {
	Version uint64
	Value   string
}

// Outcome is how an operation ended.
type Outcome uint8

// A write whose outcome is Unknown may take effect or not.
const (
	Unknown Outcome = iota
	Succeeded
	NotFound
	Conflict
)

// Op is a get, put or rm, and what came of it.
type Op struct {
	Verb      string
	Value     string // to put
	IfVersion *uint64
	Outcome   Outcome
	// Result is what a get read, or has the version that a write made.
	Result State
}

// step returns the states that may follow the operation.
func (op Op) step(r State) []State {
	absent := r.Value == ""
	matches := op.IfVersion == nil || *op.IfVersion == r.Version || *op.IfVersion == 0 && absent
	applies := matches && (op.Verb != "rm" || !absent)
	next := State{r.Version + 1, op.Value}
	switch {
	case op.Outcome == Unknown && applies:
		return []State{r, next}
	case op.Outcome == Unknown,
		op.Outcome == NotFound && absent && matches,
		op.Outcome == Conflict && !matches,
		op.Outcome == Succeeded && op.Verb == "get" && op.Result == r:
		return []State{r}
	case op.Outcome == Succeeded && op.Verb != "get" && applies && op.Result.Version == next.Version:
		return []State{next}
	}
	return nil
}

// Model takes an [Op] as each operation's input.
var Model = (&porcupine.NondeterministicModel{
	Init: func() []any { return []any{State{}} },
	Step: func(state, input, _ any) (states []any) {
		for _, r := range input.(Op).step(state.(State)) {
			states = append(states, r)
		}
		return states
	},
}).ToModel()
