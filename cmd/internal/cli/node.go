package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/node"
)

// NodeCommand returns a command that runs a node. Configure completes what the
// flags have set.
func NodeCommand(configure func(*node.Config) error) *cobra.Command {
	var config node.Config
	var level, format string
	cmd := &cobra.Command{
		Use:   "node",
		Short: "Run a node, and print its address",
		Args:  Args(0, 0),
		RunE: func(*cobra.Command, []string) error {
			var threshold slog.Level
			if threshold.UnmarshalText([]byte(level)) != nil {
				return Usage("--log-level takes debug, info, warn or error, not %q", level)
			}
			switch options := (&slog.HandlerOptions{Level: threshold}); format {
			case "text":
				config.Log = slog.New(slog.NewTextHandler(os.Stderr, options))
			case "json":
				config.Log = slog.New(slog.NewJSONHandler(os.Stderr, options))
			default:
				return Usage("--log-format takes text or json, not %q", format)
			}
			if err := configure(&config); err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
			defer stop()
			return node.Run(ctx, config, func(address string) { fmt.Println(address) })
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&config.Listen, "listen", nil, "TCP `MULTIADDR` to listen on (default: as last time, or a free loopback port)")
	flags.StringVar(&config.Announce, "announce", "", "`MULTIADDR` at which others reach the node")
	flags.StringVar(&config.Admin, "admin", "", "`ID` of the admin whom an empty node obeys")
	flags.StringVar(&level, "log-level", "info", "debug, info, warn or error")
	flags.StringVar(&format, "log-format", "text", "text or json")
	return cmd
}
