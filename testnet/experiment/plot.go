package experiment

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"slices"
)

// Figures returns the plots as SVG, by file name. Rows are those of [Scenarios].
func Figures(rows []Row, seeds int) (map[string][]byte, error) {
	traffic := func(c Cost) float64 { return c.Traffic }
	records := func(c Cost) float64 { return c.Records }
	const byTraffic, byRecords = "attestation traffic (records sent again)", "records processed"
	var attacks, parameters []panel
	for _, r := range rows {
		attacks = append(attacks, newPanel(fmt.Sprintf("%s (b=%g, c=%g), %d%% liars", r.Name, r.B, r.C, r.Percent()), byTraffic, traffic, r.By))
	}
	for _, sweep := range []struct {
		title, axis string
		x           func(Cost) float64
		values      []float64
		at          func(float64) Scenario
	}{
		{"FTFC, P=%g", byRecords, records, []float64{0.1, 0.2, 0.4}, func(p float64) Scenario { return Scenario{B: 1, C: 1, Liars: 1, Chance: p} }},
		{"NCPM, b=%g", byTraffic, traffic, []float64{0.2, 0.5, 0.8}, func(b float64) Scenario { return Scenario{B: b, Liars: 1, Chance: 0.2} }},
		{"NCAM, P=%g", byRecords, records, []float64{0.1, 0.2, 0.4}, func(p float64) Scenario { return Scenario{B: 1, Liars: 1, Chance: p} }},
	} {
		for _, value := range sweep.values {
			by, err := detectAll(sweep.at(value), seeds)
			if err != nil {
				return nil, err
			}
			parameters = append(parameters, newPanel(fmt.Sprintf(sweep.title, value), sweep.axis, sweep.x, by))
		}
	}
	overhead := panel{title: "NCAM, 20% liars, P=0.2", x: byRecords, y: "traffic", top: 4000}
	for _, scheme := range schemes {
		var curve []point
		next := newWorld(rows[0].Scenario, 0).start(scheme)
		for line := 1; line <= 1000; line++ {
			_, cost, err := next(line)
			if err != nil {
				return nil, err
			}
			if line%25 == 0 || line == 1 {
				curve = append(curve, point{cost.Records, cost.Traffic})
			}
		}
		overhead.curves, overhead.right = append(overhead.curves, curve), 1000
	}
	return map[string][]byte{
		"attest-detection.svg": draw(attacks, 2), "attest-parameters.svg": draw(parameters, 3), "attest-overhead.svg": draw([]panel{overhead}, 1),
	}, nil
}

type point struct{ x, y float64 }

// panel is one chart, with a curve for each of schemes.
type panel struct {
	title, x, y string
	right, top  float64
	curves      [][]point
}

// newPanel plots the share of liars that were found against what had been spent by then.
func newPanel(title, axis string, x func(Cost) float64, by map[Scheme]Detection) panel {
	const samples = 40
	p := panel{title: title, x: axis, y: "% detected", top: 100}
	var spent [][]float64
	for _, scheme := range schemes {
		var costs []float64
		for _, c := range by[scheme].Found {
			costs = append(costs, x(c))
		}
		if slices.Sort(costs); len(costs) > 0 {
			p.right = max(p.right, 20*math.Ceil(costs[len(costs)*99/100]/20))
		}
		spent = append(spent, costs)
	}
	for i, scheme := range schemes {
		var curve []point
		for sample := range samples + 1 {
			at := p.right * math.Pow(float64(sample)/samples, 2) // the curves bend early
			found, _ := slices.BinarySearch(spent[i], at+1e-9)
			curve = append(curve, point{at, 100 * float64(found) / float64(by[scheme].Liars)})
		}
		p.curves = append(p.curves, curve)
	}
	return p
}

func draw(panels []panel, columns int) []byte {
	const width, height, left, above, plotWidth, plotHeight, legend = 320, 190, 55, 25, 245, 120, 30
	strokes := []string{`stroke="#0072b2"`, `stroke="#d55e00" stroke-dasharray="6 3"`, `stroke="#555" stroke-dasharray="2 2"`}
	var svg bytes.Buffer
	text := func(x, y int, anchor, words string) {
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="%s">%s</text>`, x, y, anchor, html.EscapeString(words))
	}
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="11">`+"\n",
		max(columns*width, 400), legend+(len(panels)+columns-1)/columns*height)
	svg.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	for i, scheme := range schemes {
		fmt.Fprintf(&svg, `<path d="M%d 15h24" stroke-width="2" %s/>`, 20+i*125, strokes[i])
		text(48+i*125, 19, "start", string(scheme))
	}
	for i, p := range panels {
		fmt.Fprintf(&svg, "\n"+`<g transform="translate(%d %d)">`, i%columns*width+left, legend+i/columns*height+above)
		text(plotWidth/2, -8, "middle", p.title)
		text(plotWidth/2, plotHeight+30, "middle", p.x)
		fmt.Fprintf(&svg, `<text transform="rotate(-90)" x="%d" y="-38" text-anchor="middle">%s</text>`, -plotHeight/2, html.EscapeString(p.y))
		for tick := range 5 {
			x, y := tick*plotWidth/4, plotHeight-tick*plotHeight/4
			fmt.Fprintf(&svg, `<path d="M%d 0v%dM0 %dh%d" stroke="#ddd"/>`, x, plotHeight, y, plotWidth)
			text(x, plotHeight+14, "middle", fmt.Sprint(p.right*float64(tick)/4))
			text(-5, y+4, "end", fmt.Sprint(p.top*float64(tick)/4))
		}
		for i, curve := range p.curves {
			fmt.Fprintf(&svg, `<polyline fill="none" stroke-width="2" %s points="`, strokes[i])
			for _, at := range curve {
				fmt.Fprintf(&svg, "%.0f,%.0f ", at.x/p.right*plotWidth, plotHeight-at.y/p.top*plotHeight)
			}
			svg.WriteString(`"/>`)
		}
		svg.WriteString("</g>")
	}
	svg.WriteString("\n</svg>\n")
	return svg.Bytes()
}
