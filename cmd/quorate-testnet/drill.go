package main

import (
	"context"
	"math/rand/v2"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/testnet"
	"github.com/quorate/quorate/testnet/drill"
)

func drillCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "drill DIR", Short: "Put a new swarm through faults while clients work, and fail if a guarantee breaks", Args: cli.Args(1, 1),
		Example: "  quorate-testnet drill ~/drill --duration 10m --seed 7",
	}
	options := drill.Options{Out: os.Stdout}
	flags := cmd.Flags()
	flags.DurationVar(&options.Duration, "duration", 2*time.Minute, "how long the faults go on")
	flags.Uint64Var(&options.Seed, "seed", 0, "decides the faults (default: a new one)")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if options.Duration < 10*time.Second || options.Duration > time.Hour {
			return cli.Usage("--duration must be from 10s to 1h")
		}
		if !flags.Changed("seed") {
			options.Seed = rand.Uint64N(1_000_000)
		}
		return withNet(args[0], func(net testnet.Net, ctx context.Context) error {
			passed, err := drill.Run(ctx, net, options)
			if err == nil && !passed {
				return cli.Exit(1)
			}
			return err
		})
	}
	return cmd
}
