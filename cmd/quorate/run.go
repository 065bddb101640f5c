package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/client"
)

func (a *app) runFunctions() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run FN...", Short: "Stream JSON Lines or CSV through functions on the nodes, and print JSON Lines", Args: cli.Args(1, -1),
		Example: "  quorate run parse warm -i weather.csv -o warm.jsonl\n  quorate run parse warm --sample 0.2 <weather.csv",
	}
	var options client.RunOptions
	flags := cmd.Flags()
	input := flags.StringP("input", "i", "-", "read from `FILE`")
	output := flags.StringP("output", "o", "-", "write to `FILE`, atomically and with mode 0600")
	sample := flags.Float64("sample", 0, "ask one provider for each record, and replay with chance `P`; faster, but a rare lie can slip through")
	flags.StringVar(&options.Format, "format", "", "jsonl or csv (default: by the file's name, or else its first line)")
	flags.BoolVar(&options.KeepLiars, "keep-liars", false, "go on asking providers that were caught, so that their attack pattern can be named")
	cmd.RunE = func(_ *cobra.Command, functions []string) error {
		if flags.Changed("sample") {
			options.Sample = sample
		}
		if ending := strings.ToLower(filepath.Ext(*input)); options.Format == "" && (ending == ".csv" || ending == ".jsonl") {
			options.Format = ending[1:]
		}
		in := os.Stdin
		if *input != "-" {
			var err error
			if in, err = openInput(*input); err != nil {
				return err
			}
			defer func() { _ = in.Close() }()
		}
		info, err := in.Stat()
		if err != nil {
			return err
		}
		return a.withClient(func(ctx context.Context, c *client.Client) error {
			var summary client.RunSummary
			bar := newProgress("0 records", info.Size())
			options.OnProgress = func(records uint64) { bar.describe(fmt.Sprint(records, " records")) }
			err := streamOutput(*output, func(out io.Writer) (err error) {
				if *output == "-" && term.IsTerminal(int(os.Stdout.Fd())) {
					out = bar.above(out)
				}
				summary, err = c.Run(ctx, functions, io.TeeReader(in, bar), out, options)
				return err
			})
			if bar.done(); err != nil {
				return err
			}
			if a.json {
				return json.NewEncoder(os.Stderr).Encode(summary)
			}
			summarize(summary, options.Sample != nil)
			return nil
		})
	}
	return cmd
}

func summarize(s client.RunSummary, sampled bool) {
	say("%d records in, %d out, in %.1f s (%.0f a second); data quality %.4f", s.Records, s.Outputs, s.Seconds, float64(s.Records)/s.Seconds, s.Quality)
	if len(s.Excluded) > 0 {
		say("left out, as convicted before: %s", strings.Join(s.Excluded, ", "))
	}
	if len(s.Liars) > 0 {
		say("caught lying: %s; %d records were disputed and %d redone", strings.Join(s.Liars, ", "), s.Disputed, s.Redone)
	}
	switch {
	case !sampled:
		say("more providers agreed on every result than may lie, so the chance that a lie slipped through is 0")
	case s.Slip == 1:
		say("%d were replayed; the chance that a lie slipped through is 100%%, if one was told: leave out --sample to rule that out", s.Replayed)
	default:
		const sure = 0.001
		say("%d were replayed; the chance that a lie slipped through is at most %.1f%% if a provider lied just once, and below %g%% if it lied %.0f times or more",
			s.Replayed, math.Ceil(1000*s.Slip-1e-9)/10, 100*sure, math.Floor(math.Log(sure)/math.Log(s.Slip))+1)
	}
}
