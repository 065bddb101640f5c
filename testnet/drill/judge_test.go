package drill

import (
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/testnet/internal/register"
)

func op(verb, value string, version uint64, start, end time.Duration) record {
	r := record{ID: verb + value, User: "alice", Name: "a", Start: start, End: end, Verb: verb, Result: register.State{Version: version}}
	if version > 0 {
		r.Outcome = register.Succeeded
	}
	if verb == "get" {
		r.Result.Value = value
	} else {
		r.Value = value
	}
	return r
}

func held(group string, fence uint64, from, until time.Duration) record {
	return record{Name: "a", Verb: "lock", Outcome: register.Succeeded, Group: group, Fence: fence, End: from, Until: until}
}

func TestEachJudgeCanFail(t *testing.T) {
	x, y, cutOff := op("put", "x", 1, 1, 2), op("put", "y", 2, 3, 4), op("put", "y", 0, 3, 0)
	both, readX := stored{"a": {"x", "y"}}, op("get", "x", 1, 5, 6)
	for what, c := range map[string]struct {
		got  []string
		want string
	}{
		"a sound history":             {judgeObjects([]record{x, y, op("get", "y", 2, 5, 6)}, both), ""},
		"a write that lands late":     {judgeObjects([]record{x, cutOff, readX}, both), ""},
		"a write that never lands":    {judgeObjects([]record{x, cutOff, readX}, stored{"a": {"x"}}), ""},
		"a stale read":                {judgeObjects([]record{x, y, readX}, both), "linearizable"},
		"a lost write":                {judgeObjects([]record{x, y}, stored{"a": {"x"}}), "is lost"},
		"a read that is undone":       {judgeObjects([]record{x, cutOff, op("get", "y", 2, 5, 6)}, stored{"a": {"x"}}), "linearizable"},
		"a write that lands twice":    {judgeObjects([]record{x, cutOff}, stored{"a": {"x", "y", "y"}}), "linearizable"},
		"holders in turn and a group": {judgeLocks([]record{held("", 1, 1, 2), held("red", 0, 2, 5), held("red", 0, 3, 4), held("", 2, 5, 6)}), ""},
		"two writers":                 {judgeLocks([]record{held("", 1, 1, 3), held("", 2, 2, 4)}), "G1"},
		"two groups":                  {judgeLocks([]record{held("red", 0, 1, 9), held("red", 0, 2, 3), held("blue", 0, 4, 5)}), "G1"},
		"a fence that repeats":        {judgeLocks([]record{held("", 1, 1, 2), held("", 1, 3, 4)}), "G3"},
		"a read on the record":        {judgeRecord([]record{readX}, released{{"read", "alice", "a", 1}: 1}), ""},
		"two reads and one line":      {judgeRecord([]record{readX, readX}, released{{"read", "alice", "a", 1}: 1}), "G8"},
	} {
		if got := strings.Join(c.got, "\n"); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", what, got, c.want)
		}
	}
}

func TestAnInboxNoticesARepeatAGapAndALoss(t *testing.T) {
	in, two := newInbox(), []record{{ID: "s", Name: topic, Verb: "publish", Result: register.State{Version: 2}}}
	if in.take([]byte("s 1")) != nil || in.lacks(two) == nil || in.take([]byte("s 2")) != nil || in.lacks(two) != nil {
		t.Error("two events in order are misjudged")
	}
	if in.take([]byte("s 2")) == nil || in.take([]byte("s 4")) == nil {
		t.Error("a repeat or a gap passes")
	}
}

func TestALeakIsAViolation(t *testing.T) {
	for leak, want := range map[float64]int{0: 0, 10: len(elders) * len(watched)} {
		var g gauges
		for second := range 40 {
			for e := range elders {
				for i := range watched {
					g[e][i] = append(g[e][i], 100+float64(second%3)+leak*float64(second))
				}
			}
		}
		d := &drill{Out: t.Output()}
		if g.check(d); d.violations != want {
			t.Errorf("a leak of %v a second gives %d violations", leak, d.violations)
		}
	}
}
