package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// measurePeers runs each peer once, at its best settings, and returns its figures by
// the names of our workloads.
func measurePeers(ctx context.Context, chosen []workload) (map[string]float64, error) {
	figures := map[string]float64{}
	for _, peer := range []string{"etcd", "vault"} {
		args := []string{*peers, peer}
		for _, w := range chosen {
			if w.peer == peer && !slices.Contains(args, w.theirs) {
				args = append(args, w.theirs)
			}
		}
		if *peers == "" || len(args) == 2 {
			continue
		}
		cmd := exec.CommandContext(ctx, "bash", args...)
		cmd.Env = append(os.Environ(), "GOGC=400", "RAFT_WAL=true", "TRIALS="+strconv.Itoa(*trials), "DURATION="+duration.String())
		cmd.Stderr = os.Stderr
		out, err := cmd.Output()
		if err != nil {
			return nil, fmt.Errorf("measure %s: %w", peer, err)
		}
		for _, w := range chosen {
			if w.peer != peer {
				continue
			}
			if figures[w.name] = peerFigure(w, string(out)); figures[w.name] == 0 {
				return nil, fmt.Errorf("%s gave no figure for %s:\n%s", peer, w.theirs, out)
			}
		}
	}
	return figures, nil
}

func peerFigure(w workload, output string) float64 {
	kind, callers, _ := strings.Cut(w.theirs, ":")
	pattern := fmt.Sprintf(`(?s)%s %s [^\n]*callers=%s .*?%s +([\d.]+)`, w.peer, kind, callers, map[unit]string{perSecond: "ops/s", millis: "p50 ms"}[w.unit])
	switch kind {
	case "rss":
		return largestMatch(regexp.MustCompile(`peak rss (\d+)`), output)
	case "cli":
		pattern = `kv get: median ([\d.]+)`
	case "kill", "freeze":
		pattern = kind + `[^\n]*longest gap (\d+)`
	}
	figures := matches(regexp.MustCompile(pattern), output)
	return figures[len(figures)/2]
}

// matches returns the numbers that a pattern's group finds, in rising order, or a
// single zero.
func matches(pattern *regexp.Regexp, text string) (figures []float64) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		if figure, err := strconv.ParseFloat(match[1], 64); err == nil {
			figures = append(figures, figure)
		}
	}
	if slices.Sort(figures); len(figures) == 0 {
		return []float64{0}
	}
	return figures
}

func largestMatch(pattern *regexp.Regexp, text string) float64 {
	return slices.Max(matches(pattern, text))
}
