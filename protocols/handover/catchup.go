package handover

import (
	"errors"

	"github.com/quorate/quorate/protocols/listing"
	"github.com/quorate/quorate/protocols/wire"
)

// maxShown is how many of the names that hold it up a node reports.
const maxShown = 100

// Pace is how a copier's work is run and watched.
type Pace interface {
	// Each runs that many jobs, in any order or at once, and may stop at an error.
	Each(count int, job func(i int) error) error
	// Show says how far the copier has come.
	Show(*wire.CatchingUp)
	// Pause waits before another try. An error ends the work.
	Pause() error
}

// CatchUp copies the locks and every name, and returns once none is left undecided.
func (c *Copier) CatchUp(pace Pace) (names uint64, err error) {
	// The locks come first: a write that is under way ends within its lease.
	disputed, err := c.locks()
	if err != nil {
		return 0, err
	}
	names, unsettled, err := c.pass(pace)
	for err == nil && len(disputed)+len(unsettled) > 0 {
		p := &wire.CatchingUp{Names: names, Disputed: disputed[:min(len(disputed), maxShown)]}
		for _, o := range unsettled[:min(len(unsettled), maxShown)] {
			if p.Unsettled = append(p.Unsettled, o.Name); o.doubt != nil {
				p.Problem = o.doubt.Error()
			}
		}
		pace.Show(p)
		if err = pace.Pause(); err == nil {
			unsettled, err = c.copyAll(pace, unsettled)
		}
		if err == nil && len(disputed) > 0 {
			disputed, err = c.locks()
		}
	}
	return names, err
}

// Repair goes through all names once, and passes over those that it cannot decide.
func (c *Copier) Repair(pace Pace) error {
	_, _, err := c.pass(pace)
	return err
}

func (c *Copier) pass(pace Pace) (names uint64, unsettled []*Object, err error) {
	for after := ""; after != listing.End; {
		var objects []*Object
		if objects, after, err = c.List(after); err != nil {
			return 0, nil, err
		}
		names += uint64(len(objects))
		if objects, err = c.copyAll(pace, objects); err != nil {
			return 0, nil, err
		}
		unsettled = append(unsettled, objects...)
		pace.Show(&wire.CatchingUp{Names: names})
	}
	return names, unsettled, nil
}

func (c *Copier) copyAll(pace Pace, objects []*Object) (unsettled []*Object, err error) {
	done := make([]bool, len(objects))
	err = pace.Each(len(objects), func(i int) (err error) {
		o := objects[i]
		switch done[i], err = c.Copy(o); {
		case err == nil && !done[i] && o.below != nil:
			// Without it, the node could not tell that the head extends a real version, nor help settle it.
			_ = c.bring(o, c.Store.Object(o.Name), *o.below) // a loss shows once the name is settled
		case errors.Is(err, o.doubt):
			return nil // the other names need not wait for this one
		}
		return err
	})
	for i, o := range objects {
		if !done[i] {
			unsettled = append(unsettled, o)
		}
	}
	return unsettled, err
}
