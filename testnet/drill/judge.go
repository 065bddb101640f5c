package drill

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/quorate/quorate/testnet/internal/register"
)

// stored is what the swarm has in the end: the value of each version, oldest first, by name.
type stored map[string][]string

// released counts what the audit log shows.
type released map[release]int

type release struct {
	verb, user, name string
	version          uint64
}

func byName(records []record, verbs ...string) map[string][]record {
	named := map[string][]record{}
	for _, r := range records {
		if slices.Contains(verbs, r.Verb) {
			named[r.Name] = append(named[r.Name], r)
		}
	}
	return named
}

// judgeObjects holds the reads and writes against each other, and against what is stored.
func judgeObjects(records []record, final stored) (violations []string) {
	for name, records := range byName(records, "get", "put", "rm") {
		versions := final[name]
		var history []porcupine.Operation
		for _, r := range records {
			end := int64(r.End)
			switch place := slices.Index(versions, r.Value); {
			case r.Outcome == register.Succeeded && r.Verb != "get":
				if v := r.Result.Version; v == 0 || v > uint64(len(versions)) || versions[v-1] != r.Value {
					violations = append(violations, fmt.Sprintf("G5: the acknowledged %s %s is lost: it made version %d of %s", r.Verb, r.ID, v, name))
				}
			case r.Outcome != register.Unknown:
			case r.Verb == "rm":
				end = math.MaxInt64
			case r.Verb == "put" && place >= 0:
				r.Outcome, r.Result.Version, end = register.Succeeded, uint64(place+1), math.MaxInt64
			default:
				continue // it left no trace
			}
			history = append(history, porcupine.Operation{Input: r.Op, Call: int64(r.Start), Return: end})
		}
		last := register.Op{Verb: "get", Outcome: register.NotFound}
		if count := len(versions); count > 0 && versions[count-1] != "" {
			last.Outcome, last.Result = register.Succeeded, register.State{Version: uint64(count), Value: versions[count-1]}
		}
		history = append(history, porcupine.Operation{Input: last, Call: math.MaxInt64 - 1, Return: math.MaxInt64})
		if result := porcupine.CheckOperationsTimeout(register.Model, history, time.Minute); result != porcupine.Ok {
			violations = append(violations, fmt.Sprintf("G5: the history of %s is not found to be linearizable (%s)", name, result))
		}
	}
	return violations
}

// judgeLocks compares the times for which holders were promised their locks, and their fences.
func judgeLocks(records []record) (violations []string) {
	for name, holds := range byName(records, "lock") {
		holds = slices.DeleteFunc(holds, func(h record) bool { return h.Outcome != register.Succeeded || h.Until < h.End })
		slices.SortFunc(holds, func(a, b record) int { return cmp.Compare(a.End, b.End) })
		var inside []record
		var fenced record
		for _, h := range holds {
			inside = slices.DeleteFunc(inside, func(o record) bool { return o.Until <= h.End })
			for _, o := range inside {
				if h.Group == "" || h.Group != o.Group {
					violations = append(violations, fmt.Sprintf("G1: %s entered %s while %s had it for %v more", h.ID, name, o.ID, o.Until-h.End))
				}
			}
			if inside = append(inside, h); h.Group == "" {
				if h.Fence <= fenced.Fence {
					violations = append(violations, fmt.Sprintf("G3: on %s, %s got fence %d after %s had %d", name, h.ID, h.Fence, fenced.ID, fenced.Fence))
				}
				fenced = h
			}
		}
	}
	return violations
}

// judgeRecord looks for a line of the audit log for each read that opened a version, and each acknowledged write.
func judgeRecord(records []record, log released) (violations []string) {
	used := released{}
	for _, r := range records {
		if verb := map[string]string{"get": "read", "put": "write", "rm": "delete"}[r.Verb]; verb != "" && r.Outcome == register.Succeeded {
			line := release{verb, r.User, r.Name, r.Result.Version}
			if used[line]++; used[line] > log[line] {
				violations = append(violations, fmt.Sprintf("G8: the audit log lacks %s, a %s by %s of version %d of %s", r.ID, verb, r.User, line.version, r.Name))
			}
		}
	}
	return violations
}
