package drill

import (
	"context"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"
)

// A gauge is a metric that must not grow by more than its slack, which is what comes and goes in a sound process.
type gauge struct {
	what, metric string
	unit, slack  float64
}

var watched = [...]gauge{
	{"goroutines", "go_goroutines", 1, 60},
	{"open files", "process_open_fds", 1, 20},
	{"MiB of live heap", "go_memstats_next_gc_bytes", 2 << 20, 64}, // a collection comes at twice that
}

var elders = [...]string{elderNode, elderClient}

// gauges has a sample a second of each elder's metrics, but for when it did not answer.
type gauges [len(elders)][len(watched)][]float64

func (g *gauges) watch(ctx context.Context, end time.Time, d *drill) {
	web := &http.Client{Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	for ; time.Now().Before(end) && ctx.Err() == nil; sleep(ctx, time.Second) {
		for e, host := range elders {
			response, err := web.Get("http://" + metricsAddress(host) + "/metrics")
			if err != nil {
				continue
			}
			text, _ := io.ReadAll(response.Body) // what is missing gives no sample
			_ = response.Body.Close()
			// The store keeps all its files open, and those grow with the data.
			files, _ := filepath.Glob(filepath.Join(d.disk(host), "store", "*"))
			for i, w := range watched {
				if match := regexp.MustCompile(`(?m)^` + w.metric + ` (\S+)\n`).FindSubmatch(text); match != nil {
					value, _ := strconv.ParseFloat(string(match[1]), 64)
					if w.metric == "process_open_fds" {
						value -= float64(len(files))
					}
					g[e][i] = append(g[e][i], value/w.unit)
				}
			}
		}
	}
}

// drift returns the medians of the second quarter of the samples, and of the last.
func drift(samples []float64) (early, late float64) {
	median := func(some []float64) float64 { return slices.Sorted(slices.Values(some))[len(some)/2] }
	quarter := len(samples) / 4
	return median(samples[quarter : 2*quarter]), median(samples[3*quarter:])
}

func (g *gauges) check(d *drill) {
	for e, host := range elders {
		for i, w := range watched {
			if len(g[e][i]) < 4 {
				d.violate("%s hardly ever told its %s", host, w.what)
				continue
			}
			early, late := drift(g[e][i])
			if d.say("%s went from %.0f to %.0f %s", host, early, late, w.what); late > early+w.slack {
				d.violate("%s grows in %s", host, w.what)
			}
		}
	}
}
