package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/node/compute"
	settings "github.com/quorate/quorate/node/config"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/node/metrics"
	"github.com/quorate/quorate/node/swarm"
)

// nodeSettings returns the flags that are also variables, and keys of the config file.
func nodeSettings(config *node.Config, logs *logSettings) *pflag.FlagSet {
	flags := pflag.NewFlagSet("node", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.StringVar(&config.Admin, "admin", "", "`ID` of the admin whom an empty node obeys")
	flags.StringVar(&config.Join, "join", "", "`TOKEN` of the swarm that an empty node is to join, in place of --admin")
	flags.StringArrayVar(&config.Listen, "listen", nil, "TCP or QUIC `MULTIADDR` to listen on (default: as last time, or a free loopback port)")
	flags.StringArrayVar(&config.Announce, "announce", nil, "`MULTIADDR` at which others reach the node (default: where it listens)")
	flags.StringArrayVar(&config.Relays, "relay", nil, "for a node that nobody can dial: the `ADDRESS` of another that relays for it")
	flags.StringArrayVar(&config.Peers, "peer", nil, "new `ADDRESS` of a member, for when all have moved at once")
	flags.BoolVar(&config.MDNS, "mdns", false, "find members on the local network, and announce the node there")
	flags.StringVar(&config.Metrics, "metrics", "127.0.0.1:0", "`HOST:PORT` for /metrics, /healthz and /readyz, or off; port 0 takes a free one")
	flags.StringVar(&logs.level, "log-level", "info", "debug, info, warn or error")
	flags.StringVar(&logs.format, "log-format", "text", "text or json")

	isAddress := func(text string) error { _, _, err := swarm.ParseAddress(text); return err }
	settings.Check(flags, "admin", func(text string) error { _, err := swarm.ParseID(text); return err })
	settings.Check(flags, "join", func(text string) error { _, err := home.ParseToken(text); return err })
	settings.Check(flags, "listen", swarm.CheckListen)
	settings.Check(flags, "announce", func(text string) error { _, err := swarm.CleanAddress(text); return err })
	settings.Check(flags, "relay", isAddress)
	settings.Check(flags, "peer", isAddress)
	settings.Check(flags, "metrics", metrics.CheckAddress)
	settings.Check(flags, "log-level", func(text string) error { _, err := logSettings{text, "text"}.logger(); return err })
	settings.Check(flags, "log-format", func(text string) error { _, err := logSettings{"info", text}.logger(); return err })
	return flags
}

type logSettings struct{ level, format string }

func (s logSettings) logger() (*slog.Logger, error) {
	var threshold slog.Level
	if threshold.UnmarshalText([]byte(s.level)) != nil {
		return nil, Usage("the level is debug, info, warn or error, not %q", s.level)
	}
	switch options := (&slog.HandlerOptions{Level: threshold}); s.format {
	case "text":
		return slog.New(slog.NewTextHandler(os.Stderr, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(os.Stderr, options)), nil
	}
	return nil, Usage("the format is text or json, not %q", s.format)
}

// NodeCommand returns a command that runs a node. Configure gives it its home, and
// whatever else is no setting.
func NodeCommand(configure func(*node.Config) error) *cobra.Command {
	var config node.Config
	var logs logSettings
	flags := nodeSettings(&config, &logs)
	cmd := &cobra.Command{
		Use:   "node",
		Short: "Run a node, and print its address",
		Example: `  quorate node --admin ID --listen /ip4/0.0.0.0/tcp/7400 --announce /dns4/a.example.com/tcp/7400
  quorate node --admin ID --relay ADDRESS
  quorate node --print-config > node.toml`,
		Args: Args(0, 0),
	}
	cmd.Flags().AddFlagSet(flags)
	named := cmd.Flags().String("config", "", "TOML `FILE` with settings (default: "+settings.FileName+" in the home, if it is there)")
	template := cmd.Flags().Bool("print-config", false, "print a config file that explains every setting, and exit")
	cmd.RunE = func(*cobra.Command, []string) (err error) {
		if *template {
			return settings.Template(os.Stdout, flags)
		}
		if err := configure(&config); err != nil {
			return err
		}
		path := cmp.Or(*named, filepath.Join(config.Home, settings.FileName))
		file, err := os.ReadFile(path)
		if err != nil && (*named != "" || !errors.Is(err, fs.ErrNotExist)) {
			return Usage("read the config: %v", err)
		}
		if err := settings.Apply(flags, path, file); err != nil {
			return err
		}
		if config.Log, err = logs.logger(); err != nil {
			return err
		}
		Relax()
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		return node.Run(ctx, config, func(address string) {
			if err := tellSystemd(); err != nil {
				config.Log.Warn("systemd was not told that the node is ready", "error", err)
			}
			fmt.Println(address)
		})
	}
	cmd.AddCommand(&cobra.Command{
		Use: compute.WorkerCommand, Short: "Run one function for the node that started this process", Hidden: true, Args: Args(0, 0),
		RunE: func(*cobra.Command, []string) error { return compute.Work() },
	})
	return cmd
}

// tellSystemd lets `systemctl start` return, if that is what started the node.
func tellSystemd() error {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return nil
	}
	conn, err := net.Dial("unixgram", socket)
	if err != nil {
		return err
	}
	_, err = conn.Write([]byte("READY=1"))
	return errors.Join(err, conn.Close())
}
