package sim

import (
	"flag"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

var (
	seeds    = flag.Uint64("seeds", 2000, "how many seeds TestSeeds plays")
	first    = flag.Uint64("first", 1, "the first of them")
	changing = flag.Bool("changes", false, "play only seeds that change the members")
	failures = flag.Int64("failures", 1, "how many of them may fail before it stops")
	showings = flag.Int("lines", 150, "lines of the trace to print when one fails; 0 for all")
)

func traceOf(seed uint64) string {
	var trace strings.Builder
	_ = Run(seed, Counts{}, &trace)
	return trace.String()
}

func TestSeeds(t *testing.T) {
	var next atomic.Uint64
	var failed atomic.Int64
	var mu sync.Mutex
	var workers sync.WaitGroup
	total := Counts{}
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			counts := Counts{}
			for n := next.Add(1) - 1; n < *seeds && failed.Load() < *failures; n = next.Add(1) - 1 {
				seed := *first + n
				if *changing {
					seed = ((*first+ChangeEvery-1)/ChangeEvery + n) * ChangeEvery
				}
				if err := Run(seed, counts, nil); err != nil {
					failed.Add(1)
					lines := strings.SplitAfter(traceOf(seed), "\n")
					if *showings > 0 {
						lines = lines[max(0, len(lines)-*showings):]
					}
					t.Errorf("seed %d violates %v\nThe end of its trace, in milliseconds:\n%s\nFor all of it: go test ./testnet/sim -run TestSeeds -first %d -seeds 1 -lines 0",
						seed, err, strings.Join(lines, ""), seed)
				}
			}
			mu.Lock()
			defer mu.Unlock()
			for path, count := range counts {
				total[path] += count
			}
		})
	}
	workers.Wait()
	var report []string
	for _, path := range slices.Sorted(maps.Keys(total)) {
		report = append(report, fmt.Sprint(path, " ", total[path]))
	}
	t.Logf("%d seeds: %s", *seeds, strings.Join(report, ", "))
	for _, path := range []string{
		"cancel", "second fence round", "settling", "expiry", "lossy restart", "lost hold", "durable grant", "lie",
		"expired ticket", "false report", "signed state",
		"handover", "change retargeted", "change cancelled", "wiped disk", "retired node gone", "leased hold moved", "durable hold inherited",
		"source waited for leases", "settling by the admin", "lie of a source", "false dealer named", "version opened after a change",
		"verdict: wrong-number", "verdict: double-grant", "verdict: reorder", "verdict: false-busy", "verdict: stale-data", "verdict: bad-share",
	} {
		if total[path] == 0 && *seeds >= 1000 && !t.Failed() {
			t.Errorf("no seed reached the path %q", path)
		}
	}
}

// Each of these once failed.
func TestKnownSeeds(t *testing.T) {
	for name, seed := range map[string]uint64{
		"a wiped node whose clock is behind, and an expired writer":   18728,
		"a release whose head only retired nodes reported":            2888,
		"a release whose endorsement straddles the start of a change": 3992,
	} {
		if err := Run(seed, Counts{}, nil); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestASeedAlwaysPlaysAlike(t *testing.T) {
	for seed := range uint64(40) {
		if one, other := traceOf(seed), traceOf(seed); one != other {
			t.Errorf("two runs of seed %d differ", seed)
		}
	}
}
