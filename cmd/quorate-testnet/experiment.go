package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/testnet/experiment"
)

func experimentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "experiment", Short: "Repeat the RunTest paper's experiment, and fail unless every liar and pattern is found", Args: cli.Args(0, 0),
		Example: "  quorate-testnet experiment --plots docs",
	}
	seeds := cmd.Flags().Int("seeds", 200, "trials of each scenario")
	dir := cmd.Flags().String("plots", "", "write the plots to `DIR`, as SVG")
	cmd.RunE = func(*cobra.Command, []string) error {
		if *seeds < 1 {
			return cli.Usage("--seeds must be at least 1")
		}
		var rows []experiment.Row
		var failures error
		const format = "%-7s %-6s %-10s %-7s %-14s %-16s %-14s %-8s %s\n"
		fmt.Printf(format, "ATTACK", "LIARS", "FOUND", "HONEST", "PATTERN NAMED", "REPLAYS, TRAFFIC", "PLAIN REPLAYS", "RATIO", "VOTING TRAFFIC")
		for _, s := range experiment.Scenarios() {
			r, err := experiment.Measure(s, *seeds)
			if err != nil {
				return err
			}
			ours, plain := r.By[experiment.Quorate], r.By[experiment.Plain]
			fmt.Printf(format, s.Name, fmt.Sprint(s.Percent(), "%"), fmt.Sprint(len(ours.Found), "/", ours.Liars), fmt.Sprint(ours.Framed), fmt.Sprint(r.Right, "/", r.Graphs),
				fmt.Sprintf("%.1f, %.1f", ours.Mean.Replays, ours.Mean.Traffic), fmt.Sprintf("%.1f", plain.Mean.Replays),
				fmt.Sprintf("%.2f", ours.Mean.Replays/plain.Mean.Replays), fmt.Sprintf("%.1f", r.By[experiment.Voting].Mean.Traffic))
			rows, failures = append(rows, r), errors.Join(failures, r.Check())
		}
		if *dir != "" {
			failures = errors.Join(failures, plot(*dir, rows, *seeds))
		}
		return failures
	}
	return cmd
}

func plot(dir string, rows []experiment.Row, seeds int) error {
	figures, err := experiment.Figures(rows, seeds)
	err = errors.Join(err, os.MkdirAll(dir, 0o755))
	for name, svg := range figures {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), svg, 0o644))
	}
	return err
}
