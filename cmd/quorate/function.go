package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/client"
)

func (a *app) fn() *cobra.Command {
	group := cli.Group("fn", "Manage the functions that nodes run", a.fnAdd(),
		&cobra.Command{
			Use: "ls", Short: "List the functions", Example: "  quorate fn ls --json", Args: cli.Args(0, 0),
			RunE: func(*cobra.Command, []string) error {
				return a.withClient(func(ctx context.Context, c *client.Client) error {
					functions, err := c.Functions(ctx)
					if err != nil {
						return err
					}
					return report(a, each(functions...), "NAME KIND HASH PROVIDERS LIARS PROGRAM", func(f client.Function) []string {
						return []string{f.Name, f.Kind, f.Hash[:16], strings.Join(f.Providers, ","), fmt.Sprint(f.Liars), fmt.Sprintf("%.60s", f.JQ)}
					})
				})
			},
		},
		&cobra.Command{
			Use: "rm NAME", Short: "Remove a function", Example: "  quorate fn rm warm", Args: cli.Args(1, 1),
			RunE: func(_ *cobra.Command, args []string) error {
				return a.amend("removed the function "+args[0], func(ctx context.Context, c *client.Client) error { return c.RemoveFunction(ctx, args[0]) })
			},
		})
	group.Example = "  quorate fn add warm --jq 'select(.temp > 20)' --providers all"
	return group
}

func (a *app) fnAdd() *cobra.Command {
	cmd := &cobra.Command{
		Use: "add NAME (--jq PROGRAM | --wasm FILE) --providers all|NODE,...", Short: "Register a jq program or a WASI module", Args: cli.Args(1, 1),
		Example: "  quorate fn add warm --jq 'select(.temp > 20)' --providers all\n  quorate fn add words --wasm words.wasm --providers n1,n2,n3",
	}
	var d client.Definition
	flags := cmd.Flags()
	flags.StringVar(&d.JQ, "jq", "", "the jq `PROGRAM`")
	module := flags.String("wasm", "", "`FILE` with a WASI command that reads a record from stdin and writes JSON to stdout")
	flags.StringSliceVar(&d.Providers, "providers", nil, "the `NODES` that run it, and so see its records, or all")
	liars := flags.Int("liars", 0, "how many of them may lie; it takes 2`L`+1 providers (default: as many as may lie in the swarm)")
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		if flags.Changed("jq") == flags.Changed("wasm") {
			return cli.Usage("give either --jq PROGRAM or --wasm FILE")
		}
		d.JQ = strings.TrimPrefix(d.JQ, "\ufeff") // as from --jq "$(cat FILE)"
		if flags.Changed("liars") {
			d.Liars = liars
		}
		if flags.Changed("wasm") {
			f, err := openInput(*module)
			if err != nil {
				return err
			}
			d.Module, err = io.ReadAll(io.LimitReader(f, client.MaxModule+1))
			if err := errors.Join(err, f.Close()); err != nil {
				return err
			}
		}
		return a.amend("added the function "+args[0]+"; its providers see the records that they process", func(ctx context.Context, c *client.Client) error {
			return c.AddFunction(ctx, args[0], d)
		})
	}
	return cmd
}
