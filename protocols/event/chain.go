package event

import (
	"fmt"
	"maps"
	"slices"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/policy"
	"github.com/quorate/quorate/protocols/wire"
)

// Trip is the way of one parcel's events through one place. It has what the built-in
// extensions need and what they leave, and no other extension sees it.
type Trip struct {
	Route
	// Key is needed at the publisher, and at the subscriber if [Chain.NeedsKey].
	Key *Key
	// Barred, at the nodes, is why the recipient may not have the events.
	Barred error

	// Hashes are those that log_hash wants on the record.
	Hashes [][]byte
	// Notify says that the publisher is to hear of the delivery.
	Notify bool
}

// Chain is the extensions of one plan at one place.
type Chain struct{ links []link }

type link struct {
	step    *policy.Step
	blocks  []string // that the step has rules for, in order
	process func(*Trip, *View) error
}

// NewChain finds the code for each step at a place, among the extensions that are
// built in and the others.
func NewChain(plan *policy.Plan, place policy.Place, others []Extension) (*Chain, error) {
	c := new(Chain)
	for i := range plan.Steps {
		step := &plan.Steps[i]
		if step.Place != place {
			continue
		}
		l := link{step, slices.Sorted(maps.Keys(step.Blocks)), builtins[step.Name]}
		if l.process == nil {
			at := slices.IndexFunc(others, func(x Extension) bool { return x.Name() == step.Name })
			if at < 0 {
				return nil, fault.New(fault.ErrInvalid, "the topic's policy runs %s at the %s, and this program lacks that extension: use one that registers it through the Go API", step.Name, place)
			}
			l.process = foreign(others[at])
		}
		c.links = append(c.links, l)
	}
	return c, nil
}

// foreign keeps an event that upsets an extension from crashing a node.
func foreign(x Extension) func(*Trip, *View) error {
	return func(_ *Trip, v *View) (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("it panicked: %v", cause)
			}
		}()
		return x.Process(v)
	}
}

// NeedsKey reports whether a subscriber's chain needs the publisher's key.
func (c *Chain) NeedsKey() bool {
	return slices.ContainsFunc(c.links, func(l link) bool { return l.step.Name == policy.Decryption || l.step.Name == policy.CheckHash })
}

// Run takes an event through the chain. It checks every precondition, and not only
// the deferred ones, since nobody has to trust the places before. After an error the
// event is of no use.
func (c *Chain) Run(t *Trip, e *wire.Event) error {
	for _, l := range c.links {
		if err := l.run(t, e); err != nil {
			return fault.New(fault.ErrCorrupt, "the extension %s stopped the event: %w", l.step.Name, err)
		}
	}
	return nil
}

func (l *link) run(t *Trip, e *wire.Event) error {
	for _, name := range l.blocks {
		switch needs, present := l.step.Blocks[name].Needs, find(e.Blocks, name) >= 0; {
		case needs == policy.Present && !present:
			return fmt.Errorf("it requires %s, which is absent (class 3)", name)
		case needs == policy.Absent && present:
			return fmt.Errorf("it denies %s, which is present (class 3)", name)
		}
	}
	v := newView(t.Route, l.step, e)
	if err := l.process(t, v); err != nil {
		return err
	}
	for _, name := range l.blocks {
		if l.step.Blocks[name].Write == policy.Provide && find(v.changes, name) < 0 {
			return fmt.Errorf("it must provide %s, and did not", name)
		}
	}
	v.apply(e)
	return nil
}
