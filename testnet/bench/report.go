package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"math"
	"os"
	"slices"
	"text/tabwriter"
)

// unit is what a workload's figure counts.
type unit string

const (
	perSecond unit = "/s"
	millis    unit = "ms"
	megabytes unit = "MB/s"
	mebibytes unit = "MiB"
)

func number(figure float64) string {
	if figure < 10 {
		return fmt.Sprintf("%.2f", figure)
	}
	return fmt.Sprintf("%.0f", figure)
}

func (u unit) format(figure float64) string {
	if u == perSecond {
		return number(figure) + string(u)
	}
	return number(figure) + " " + string(u)
}

// summary is one system's trials.
type summary struct {
	Median float64 `json:"median"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
	P99    float64 `json:"p99_ms,omitzero"` // the median of the trials'
}

func median(figures []float64) float64 {
	if len(figures) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(figures))[len(figures)/2]
}

func summarize(figures, p99 []float64) summary {
	return summary{median(figures), slices.Min(figures), slices.Max(figures), median(p99)}
}

func (s summary) columns(u unit) string {
	if s == (summary{}) {
		return "-\t-\t-"
	}
	tail := "-"
	if s.P99 != 0 {
		tail = millis.format(s.P99)
	}
	return fmt.Sprintf("%s\t%s-%s\t%s", u.format(s.Median), number(s.Min), number(s.Max), tail)
}

// result is one row of the report.
type result struct {
	Name    string  `json:"name"`
	Unit    unit    `json:"unit"`
	Quorate summary `json:"quorate"`
	Peer    system  `json:"peer,omitzero"`
	Theirs  summary `json:"theirs,omitzero"`
	// Ratio is above one if Quorate's is the better figure, and Target is what it should reach.
	Ratio  float64 `json:"ratio,omitzero"`
	Target float64 `json:"target,omitzero"`
}

func (r *result) compare(peer system, theirs summary, target float64) {
	r.Peer, r.Theirs, r.Target, r.Ratio = peer, theirs, target, theirs.Median/r.Quorate.Median
	if r.Unit == perSecond || r.Unit == megabytes {
		r.Ratio = 1 / r.Ratio
	}
}

func report(results []result) error {
	if *chart != "" {
		if err := os.WriteFile(*chart, draw(results), 0o644); err != nil {
			return err
		}
	}
	if *asJSON {
		var err error
		for _, r := range results {
			err = errors.Join(err, json.NewEncoder(os.Stdout).Encode(r))
		}
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "WORKLOAD\tQUORATE\tRANGE\tP99\tPEER\tFIGURE\tRANGE\tP99\tRATIO\tTARGET") // Flush has the error
	for _, r := range results {
		peer, ratio, target := system("-"), "-", "-"
		if r.Peer != "" {
			peer, ratio = r.Peer, number(r.Ratio)
		}
		if r.Target != 0 {
			target = number(r.Target) + map[bool]string{true: " met", false: " missed"}[r.Ratio >= r.Target]
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", r.Name, r.Quorate.columns(r.Unit), peer, r.Theirs.columns(r.Unit), ratio, target)
	}
	return table.Flush()
}

// draw returns a bar for each ratio that has a target, on a logarithmic axis.
func draw(results []result) []byte {
	const width, top, pitch = 760, 44, 24
	x := func(ratio float64) float64 { return 330 + 56*math.Log2(min(max(ratio, 0.25), 100)) }
	results = slices.DeleteFunc(slices.Clone(results), func(r result) bool { return r.Target == 0 })
	bottom := top + pitch*len(results)
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12"><rect width="100%%" height="100%%" fill="white"/>`+"\n", width, bottom+26)
	fmt.Fprintln(&svg, `<text x="10" y="22" font-size="14">How many times better than the peer. The black mark is the target; orange bars miss it.</text>`)
	for tick := 0.25; tick <= 64; tick *= 2 {
		fmt.Fprintf(&svg, `<path d="M%.0f %dV%d" stroke="#ddd"/><text x="%.0[1]f" y="%[4]d" text-anchor="middle">%g</text>`+"\n", x(tick), top-6, bottom, bottom+16, tick)
	}
	for i, r := range results {
		y, colour := top+pitch*i, map[bool]string{true: "#0072b2", false: "#e69f00"}[r.Ratio >= r.Target]
		fmt.Fprintf(&svg, `<text x="10" y="%d">%s (%s)</text><path d="M%.0f %dH%.0f" stroke="%s" stroke-width="14"/><path d="M%.0f %dv20" stroke="black" stroke-width="2"/><text x="%.0f" y="%[1]d">%[11]s</text>`+"\n",
			y+12, html.EscapeString(r.Name), r.Peer, x(1), y+8, x(r.Ratio), colour, x(r.Target), y-2, x(max(r.Ratio, r.Target, 1))+6, number(r.Ratio))
	}
	return append(svg.Bytes(), "</svg>\n"...)
}
