package experiment

import (
	"fmt"

	"github.com/quorate/quorate/protocols/attest"
	"github.com/quorate/quorate/protocols/quorum"
)

const (
	// maxRecords ends a trial whose liars are not all found.
	maxRecords = 50_000
	// patternRecords are run, with no liar excluded, before the pattern is read.
	patternRecords = 3000
)

// Scenarios returns the paper's five attacks, each with 20% and 40% liars.
func Scenarios() (all []Scenario) {
	for _, s := range []Scenario{
		{Name: "NCAM", B: 1},
		{Name: "NCPM", B: 0.2},
		{Name: "FTFC", B: 1, C: 1},
		{Name: "PTFC", B: 0.5, C: 1},
		{Name: "PTPC", B: 0.5, C: 0.5},
	} {
		for s.Chance, s.Liars = 0.2, 1; s.Liars <= mayLie; s.Liars++ {
			all = append(all, s)
		}
	}
	return all
}

// Detection is how a scheme did over many seeds.
type Detection struct {
	// Found has the cost at which each liar of each seed was pinpointed, out of Liars.
	Found []Cost
	Liars int
	// Framed counts honest providers that were ever pinpointed.
	Framed int
	// Mean is the cost of finding all of a seed's liars.
	Mean Cost
}

// detect runs a scenario under a scheme, on each seed until all its liars are found.
func detect(s Scenario, scheme Scheme, seeds int) (d Detection, err error) {
	for seed := range seeds {
		w := newWorld(s, uint64(seed))
		var ever, now quorum.Set
		var cost Cost
		for next, line := w.start(scheme), 1; w.liars&^ever != 0 && line <= maxRecords; line++ {
			if now, cost, err = next(line); err != nil {
				return d, fmt.Errorf("%s, seed %d: %w", s.Name, seed, err)
			}
			for range (now & w.liars &^ ever).Len() {
				d.Found = append(d.Found, cost)
			}
			ever |= now
		}
		d.Liars, d.Framed = d.Liars+w.liars.Len(), d.Framed+(ever&^w.liars).Len()
		n := float64(seeds)
		d.Mean = Cost{d.Mean.Records + cost.Records/n, d.Mean.Replays + cost.Replays/n, d.Mean.Traffic + cost.Traffic/n}
	}
	return d, nil
}

func detectAll(s Scenario, seeds int) (by map[Scheme]Detection, err error) {
	by = map[Scheme]Detection{}
	for _, scheme := range schemes {
		if by[scheme], err = detect(s, scheme, seeds); err != nil {
			return nil, err
		}
	}
	return by, nil
}

// Naming is how often a scenario's pattern was read from a function's graph.
type Naming struct {
	Graphs, Right int
	// Wrong counts graphs that at any look, however early, named another pattern or
	// pinpointed an honest provider.
	Wrong int
}

// name runs a scenario with no liar excluded, and looks at the graphs after each batch.
func name(s Scenario, seeds int) (n Naming, err error) {
	const batch = 100
	for seed := range seeds {
		w := newWorld(s, uint64(seed))
		portal := attest.NewPortal(attest.Config{Chain: w.chain, KeepLiars: true, Rand: w.random})
		var last [functions]attest.Pattern
		var wrong [functions]bool
		for done := 0; done < patternRecords; done += batch {
			records := make([]attest.Record, batch)
			for i := range records {
				records[i] = attest.Record{Line: int64(done + i + 1), Input: input(done + i + 1)}
			}
			if err := portal.Sample(w, records, s.Chance); err != nil {
				return n, fmt.Errorf("%s, seed %d: %w", s.Name, seed, err)
			}
			framed := pinpointed(w.graph(portal)) &^ w.liars
			for stage, f := range w.chain {
				last[stage] = w.graph(portal)(stage).Pattern()
				wrong[stage] = wrong[stage] || last[stage] != "" && last[stage] != s.Pattern() || framed&f.Providers != 0
			}
		}
		for stage := range functions {
			if n.Graphs++; wrong[stage] {
				n.Wrong++
			} else if last[stage] == s.Pattern() {
				n.Right++
			}
		}
	}
	return n, nil
}

// Row is all that is measured of one scenario.
type Row struct {
	Scenario
	By map[Scheme]Detection
	Naming
}

// Measure runs a scenario under every scheme.
func Measure(s Scenario, seeds int) (row Row, err error) {
	row.Scenario = s
	if row.By, err = detectAll(s, seeds); err != nil {
		return row, err
	}
	row.Naming, err = name(s, seeds)
	return row, err
}

// Check says which claim, if any, a row does not bear out.
func (r Row) Check() error {
	ours, plain := r.By[Quorate], r.By[Plain]
	what := fmt.Sprintf("%s with %d%% liars", r.Name, r.Percent())
	switch {
	case len(ours.Found) < ours.Liars:
		return fmt.Errorf("%s: only %d of %d liars were pinpointed", what, len(ours.Found), ours.Liars)
	case ours.Framed > 0:
		return fmt.Errorf("%s: %d honest providers were pinpointed", what, ours.Framed)
	case r.Right < r.Graphs:
		return fmt.Errorf("%s: of %d graphs, %d named the pattern rightly and %d wrongly", what, r.Graphs, r.Right, r.Wrong)
	case 2*ours.Mean.Replays > plain.Mean.Replays:
		return fmt.Errorf("%s: it took %.1f replays, which is over half of the plain algorithm's %.1f", what, ours.Mean.Replays, plain.Mean.Replays)
	}
	return nil
}

// Percent returns the share of providers that lie.
func (s Scenario) Percent() int { return 100 * s.Liars / providers }
