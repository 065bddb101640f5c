package roster

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/policy"
	"github.com/quorate/quorate/protocols/wire"
)

// The least that a topic retains.
const (
	minRetention   = time.Second
	minRetainBytes = 1 << 20
)

// Topic is a name under which events are published. It never changes.
type Topic struct {
	Name   string
	Policy policy.Source
	// Nodes drop the oldest events past either of these.
	Retention   time.Duration
	RetainBytes uint64

	plans []era // oldest first
}

// era is a plan, and the change that put it in force.
type era struct {
	plan  *policy.Plan
	epoch Epoch
	time  int64
}

// Plan returns the topic's policy, combined with the system-wide one.
func (t *Topic) Plan() *policy.Plan { return t.plans[len(t.plans)-1].plan }

// PlanAt returns the plan of an epoch, and the wall time at which it was replaced, or [Forever].
func (t *Topic) PlanAt(epoch Epoch) (plan *policy.Plan, replaced int64) {
	i, replaced := len(t.plans)-1, int64(Forever)
	for ; i > 0 && t.plans[i].epoch > epoch; i-- {
		replaced = t.plans[i].time
	}
	return t.plans[i].plan, replaced
}

// Topic returns the topic of that name.
func (r *Roster) Topic(name string) (*Topic, error) {
	if t := r.topics[name]; t != nil {
		return t, nil
	}
	return nil, fault.New(fault.ErrNotFound, "there is no topic %q; see `quorate topic ls`, or have an admin run `quorate topic add`", name)
}

// Topics lists the topics by name.
func (r *Roster) Topics() []*Topic {
	return slices.SortedFunc(maps.Values(r.topics), func(a, b *Topic) int { return strings.Compare(a.Name, b.Name) })
}

// SystemPolicy returns the policy that applies to every topic. Its text may be empty.
func (r *Roster) SystemPolicy() policy.Source {
	return policy.Source{File: "system-wide policy", Text: r.systemPolicy}
}

func (d *draft) addTopic(w *wire.Topic) error {
	const mostMicroseconds = Forever / 1000
	t := Topic{
		Name: w.Name, Policy: policy.Source{File: "policy of " + w.Name, Text: w.Policy},
		Retention: time.Duration(min(w.RetainUs, mostMicroseconds)) * time.Microsecond, RetainBytes: w.RetainBytes,
	}
	switch clean, err := names.Clean(t.Name); {
	case err != nil:
		return err
	case clean != t.Name || clean == names.Everything:
		return fault.New(fault.ErrInvalid, "%q cannot name a topic", t.Name)
	case d.topics[t.Name] != nil:
		return fault.New(fault.ErrConflict, "the topic %q exists already; see `quorate topic ls`", t.Name)
	case w.RetainUs < minRetention.Microseconds() || t.RetainBytes < minRetainBytes:
		return fault.New(fault.ErrInvalid, "a topic retains events for at least %v, and at least %d MiB of them", minRetention, minRetainBytes>>20)
	}
	return d.plan(t)
}

func (d *draft) setPolicy(w *wire.SystemPolicy) error {
	d.systemPolicy = w.Text
	if problems := policy.Syntax(d.SystemPolicy()); len(problems) > 0 {
		return fault.New(fault.ErrCorrupt, "the system-wide policy has errors:\n%s", problems)
	}
	for _, t := range d.Topics() {
		if err := d.plan(*t); err != nil {
			return err
		}
	}
	return nil
}

// plan puts a topic in the draft, with the plan that it has from this change on.
func (d *draft) plan(t Topic) error {
	plan, problems := policy.Check(t.Policy, d.SystemPolicy())
	if plan == nil {
		return fault.New(fault.ErrCorrupt, "the topic %q would have a policy with errors:\n%s", t.Name, problems.Errors())
	}
	if d.topics == nil {
		d.topics = map[string]*Topic{}
	}
	// The link at this epoch may be the last approval of a change that was proposed long ago.
	link, err := d.parse(d.changes[len(d.changes)-1])
	if err != nil {
		return err
	}
	t.plans = append(slices.Clip(t.plans), era{plan, d.epoch, link.Time})
	d.topics[t.Name] = &t
	return nil
}
