package roster

import (
	"cmp"
	"maps"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/wire"
)

// Retention returns how many versions keep their content, by scope. Do not modify it.
func (r *Roster) Retention() map[string]uint64 { return r.retention }

// Expired returns the version before which a name's content is to be purged, once latest is
// chosen, or zero. The narrowest scope that has a rule decides.
func (r *Roster) Expired(name string, latest uint64) (before uint64) {
	if len(r.retention) == 0 || name < names.PastMarkers {
		return 0
	}
	var keep uint64
	for scope := range names.Enclosing(name) {
		keep = cmp.Or(r.retention[scope], keep)
	}
	if keep == 0 || latest <= keep {
		return 0
	}
	return latest - keep + 1
}

func (d *draft) retain(w *wire.Retention) error {
	if err := checkScope(w.Scope); err != nil {
		return err
	}
	rules := map[string]uint64{}
	maps.Copy(rules, d.retention)
	if w.Keep > 0 {
		rules[w.Scope] = w.Keep
	} else if delete(rules, w.Scope); len(rules) == len(d.retention) {
		return fault.New(fault.ErrNotFound, "there is no retention rule for %q; see `quorate retention ls`", w.Scope)
	}
	d.retention = rules
	return nil
}
