package event_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/protocols/event"
	"github.com/quorate/quorate/protocols/policy"
	"github.com/quorate/quorate/protocols/wire"
)

type extension struct {
	name    string
	process func(*event.View) error
}

func (x extension) Name() string                { return x.name }
func (x extension) Process(v *event.View) error { return x.process(v) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func planOf(t *testing.T, text string) *policy.Plan {
	t.Helper()
	plan, problems := policy.Check(policy.Source{File: "test", Text: text}, policy.Source{})
	if plan == nil {
		t.Fatal(problems)
	}
	return plan
}

func run(plan *policy.Plan, place policy.Place, trip *event.Trip, e *wire.Event, extensions ...event.Extension) error {
	chain, err := event.NewChain(plan, place, extensions)
	if err != nil {
		return err
	}
	return chain.Run(trip, e)
}

func TestAnExtensionCannotReachRoundItsView(t *testing.T) {
	const hidden, shown, provided = "pubsub.ext.hidden", "pubsub.ext.shown", "pubsub.ext.provided"
	plan := planOf(t, "<Extension spy>\nhide body\nshow "+shown+"\nprovide "+provided+"\n</Extension>")
	fresh := func() *wire.Event {
		e, err := event.New([]byte("secret"), map[string]string{"ward": "7"})
		check(t, err)
		e.Blocks = []*wire.Block{{Name: hidden, Value: []byte("secret")}, {Name: shown, Value: []byte("open")}}
		return e
	}
	e, mine := fresh(), []byte("mine")
	var kept *event.View
	check(t, run(plan, policy.Publisher, new(event.Trip), e, extension{"spy", func(v *event.View) error {
		if _, present := v.Block(hidden); present || len(v.Body()) > 0 || strings.Contains(fmt.Sprintf("%v", v), fmt.Sprintf("%d", []byte("secret"))) {
			t.Error("the view shows what is hidden")
		}
		for _, err := range []error{v.SetBody(nil), v.SetBlock(shown, nil), v.SetBlock(hidden, nil), v.RemoveBlock(shown), v.RemoveBlock(provided)} {
			if !errors.Is(err, event.ErrForbidden) {
				t.Errorf("a change that is not allowed gives %v", err)
			}
		}
		value, _ := v.Block(shown)
		value[0], v.Attributes()["ward"], kept = 'X', "8", v
		return v.SetBlock(provided, mine)
	}}))
	mine[0] = 'X'
	check(t, kept.SetBlock(provided, []byte("late")))
	want := fresh()
	want.Blocks = append(want.Blocks, &wire.Block{Name: provided, Value: []byte("mine")})
	if !bytes.Equal(wire.Encode(e), wire.Encode(want)) {
		t.Errorf("the event is %v, want %v", e, want)
	}

	for says, process := range map[string]func(*event.View) error{
		"must provide": func(*event.View) error { return nil },
		"panicked":     func(*event.View) error { panic("odd event") },
	} {
		if err := run(plan, policy.Publisher, new(event.Trip), fresh(), extension{"spy", process}); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want an error that says %q", err, says)
		}
	}
}

func TestTheDefaultChain(t *testing.T) {
	plan, body := planOf(t, ""), []byte("test positive")
	trip := func(stream event.Stream, seq uint64) *event.Trip {
		key, err := event.NewKey([]byte("sixteen byte key"), stream)
		check(t, err)
		return &event.Trip{Seq: seq, Key: key}
	}
	sent := func() *wire.Event {
		e := &wire.Event{Body: body}
		check(t, run(plan, policy.Publisher, trip(event.Stream{1}, 5), e))
		return e
	}
	e, atNode := sent(), new(event.Trip)
	if bytes.Contains(wire.Encode(e), body) {
		t.Error("the body travels in the clear")
	}
	check(t, run(plan, policy.Nodes, atNode, e))
	arrival := trip(event.Stream{1}, 5)
	check(t, run(plan, policy.Subscriber, arrival, e))
	if !bytes.Equal(e.Body, body) || !bytes.Equal(event.Root(atNode.Hashes), event.Hash(arrival.Key.Salt(5), body)) || !arrival.Notify {
		t.Errorf("the event arrives as %v, and %x is logged", e, atNode.Hashes)
	}

	falseHash := sent()
	falseHash.Blocks[0].Value[0] ^= 1
	for what, err := range map[string]error{
		"under another number":  run(plan, policy.Subscriber, trip(event.Stream{1}, 6), sent()),
		"in another stream":     run(plan, policy.Subscriber, trip(event.Stream{2}, 5), sent()),
		"with a false hash":     run(plan, policy.Subscriber, trip(event.Stream{1}, 5), falseHash),
		"without a hash":        run(plan, policy.Nodes, new(event.Trip), &wire.Event{Body: body}),
		"to a barred recipient": run(plan, policy.Nodes, &event.Trip{Barred: errors.New("barred")}, sent()),
	} {
		if err == nil {
			t.Errorf("an event passes %s", what)
		}
	}
}

// model is one extension of a random policy, with its rules on the one block.
type model struct {
	name, read, write string
	place             policy.Place
	after             []int
}

const block = "pubsub.ext.x"

func drawPolicy(t *rapid.T) (models []model, text string) {
	for i := range rapid.IntRange(1, 5).Draw(t, "extensions") {
		m := model{
			name:  fmt.Sprint("x", i),
			read:  rapid.SampledFrom([]string{"hide", "show", "require", "deny"}).Draw(t, "read"),
			write: rapid.SampledFrom([]string{"nowrite", "provide", "write"}).Draw(t, "write"),
			place: rapid.SampledFrom([]policy.Place{policy.Publisher, policy.Publisher, policy.Nodes, policy.Subscriber}).Draw(t, "place"),
		}
		text += fmt.Sprintf("<Extension %s>\nat %s\n%s %s\n%s %[4]s\n</Extension>\norder %[1]s\n", m.name, m.place, m.read, block, m.write)
		for j, o := range models {
			if o.place <= m.place && rapid.Bool().Draw(t, "edge") {
				m.after, text = append(m.after, j), text+"order "+o.name+" -> "+m.name+"\n"
			}
		}
		models = append(models, m)
	}
	return models, text
}

// explore tries every order that the graph allows and every choice of each writer. It
// reports whether some run passes, and whether some run fails.
func explore(models []model, done []int, present, signed bool) (passes, fails bool) {
	if len(done) == len(models) {
		return true, false
	}
	for i, m := range models {
		waits := slices.Contains(done, i)
		for j, o := range models {
			waits = waits || !slices.Contains(done, j) && (o.place < m.place || slices.Contains(m.after, j))
		}
		if waits {
			continue
		}
		sees := present
		if m.place == policy.Subscriber {
			sees = signed // what nodes write stays with them
		}
		if m.read == "require" && !sees || m.read == "deny" && sees {
			fails = true
			continue
		}
		for _, leaves := range map[string][]bool{"nowrite": {sees}, "provide": {true}, "write": {true, false}}[m.write] {
			p, f := explore(models, append(slices.Clip(done), i), leaves, m.place == policy.Nodes && signed || m.place != policy.Nodes && leaves)
			passes, fails = passes || p, fails || f
		}
	}
	return passes, fails
}

func TestAPolicyThatPassesNeverFailsAtRunTime(t *testing.T) {
	outcomes := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			models, text := drawPolicy(t)
			plan, problems := policy.Check(policy.Source{File: "test", Text: text}, policy.Source{})
			passes, fails := explore(models, nil, false, false)
			deferred := slices.ContainsFunc(problems, func(p policy.Problem) bool { return p.Severity == policy.Deferred })
			switch {
			case plan == nil && passes:
				t.Fatalf("a policy that can work is refused:\n%s\n%s", text, problems)
			case plan == nil:
				outcomes["refused"]++
				continue
			case !deferred && fails:
				t.Fatalf("a policy that can fail passes with nothing deferred:\n%s", text)
			}
			err := runModels(t, plan, models)
			if err != nil && (!deferred || !fails) {
				t.Fatalf("the real chain fails with %v:\n%s", err, text)
			}
			outcomes[fmt.Sprint("deferred ", deferred, ", failed ", err != nil)]++
		}
	})
	if len(outcomes) != 4 {
		t.Errorf("the policies came only to %v", outcomes)
	}
}

func runModels(t *rapid.T, plan *policy.Plan, models []model) error {
	var extensions []event.Extension
	for _, m := range models {
		extensions = append(extensions, extension{m.name, func(v *event.View) error {
			switch {
			case m.write == "provide", m.write == "write" && rapid.Bool().Draw(t, "sets"):
				return v.SetBlock(block, nil)
			case m.write == "write" && rapid.Bool().Draw(t, "removes"):
				return v.RemoveBlock(block)
			}
			return nil
		}})
	}
	e := new(wire.Event)
	err := run(plan, policy.Publisher, new(event.Trip), e, extensions...)
	atNode := &wire.Event{Blocks: slices.Clone(e.Blocks)}
	return errors.Join(err, run(plan, policy.Nodes, new(event.Trip), atNode, extensions...), run(plan, policy.Subscriber, new(event.Trip), e, extensions...))
}
