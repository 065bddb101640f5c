package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/node/home"
)

func (a *app) verdicts() *cobra.Command {
	cmd := &cobra.Command{
		Use: "verdicts", Short: "List the proofs that a node lied", Args: cli.Args(0, 0),
		Example: "  quorate audit verdicts --save proofs",
	}
	dir := cmd.Flags().String("save", "", "write each to a file in `DIR`, for quorate verify")
	cmd.RunE = func(*cobra.Command, []string) error {
		return a.withClient(func(ctx context.Context, c *client.Client) error {
			verdicts, err := c.Verdicts(ctx)
			if err == nil && *dir != "" {
				err = saveVerdicts(*dir, verdicts)
			}
			if err != nil {
				return err
			}
			if len(verdicts) == 0 && !a.json {
				say("no node is convicted")
			}
			return report(a, each(verdicts...), "NODE KIND TIME EXPLANATION", func(v client.Verdict) []string {
				return []string{v.Node, v.Kind, stamp(v.Time), v.Explanation}
			})
		})
	}
	return cmd
}

func saveVerdicts(dir string, verdicts []client.Verdict) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for _, v := range verdicts {
		// A node's name has no slash, and does not start with a dash.
		path := filepath.Join(dir, v.Node+"-"+v.Kind+".verdict")
		if err := home.WriteFile(path, v.File); err != nil {
			return err
		}
		say("saved %s", path)
	}
	return nil
}
