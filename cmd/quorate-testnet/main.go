// Quorate-testnet runs a swarm of real node processes on loopback.
package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/node/child"
	"github.com/quorate/quorate/testnet"
	"github.com/quorate/quorate/testnet/cheat"
)

func main() {
	cobra.EnableCommandSorting = false
	cli.Main(cli.Group("quorate-testnet", "Run a local Quorate swarm",
		up(),
		tourCommand(),
		onNode("kill", "Kill a node with SIGKILL", testnet.Net.Kill),
		onNode("start", "Start a node again, and wait until it serves", testnet.Net.Start),
		onNode("pause", "Freeze a node with SIGSTOP", testnet.Net.Pause),
		onNode("resume", "Thaw a frozen node", testnet.Net.Resume),
		&cobra.Command{
			Use: "down DIR", Short: "Stop the swarm, and keep its data", Args: cli.Args(1, 1),
			Example: "  quorate-testnet down ~/quorate-net",
			RunE:    func(_ *cobra.Command, args []string) error { return withNet(args[0], testnet.Net.Down) },
		},
		drillCommand(), experimentCommand(), cheatingNode()))
}

func withNet(dir string, f func(testnet.Net, context.Context) error) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	signals, stop := child.Notify()
	defer stop()
	return cli.Interruptible(signals, func(ctx context.Context) error {
		return f(testnet.Net{Dir: dir, Quorate: filepath.Join(filepath.Dir(self), "quorate"), Cheater: self}, ctx)
	})
}

func onNode(verb, short string, f func(testnet.Net, context.Context, string) error) *cobra.Command {
	return &cobra.Command{
		Use: verb + " DIR NODE", Short: short, Args: cli.Args(2, 2),
		Example: "  quorate-testnet " + verb + " ~/quorate-net n2",
		RunE: func(_ *cobra.Command, args []string) error {
			return withNet(args[0], func(net testnet.Net, ctx context.Context) error { return f(net, ctx, args[1]) })
		},
	}
}

func up() *cobra.Command {
	cmd := &cobra.Command{
		Use: "up DIR", Short: "Start a swarm, new or as it was left, and wait until it is ready", Args: cli.Args(1, 1),
		Example: `  quorate-testnet up ~/quorate-net
  quorate-testnet up ~/liar-net --nodes 7 --cheat n7=bad-share`,
	}
	flags := cmd.Flags()
	nodes := flags.Int("nodes", 4, "how many nodes")
	owners := flags.Int("owners", 3, "how many of them keep the audit log")
	cheats := flags.StringArray("cheat", nil, "`NODE=KIND` makes a node lie; kinds: "+strings.Join(cheat.Kinds(), ", "))
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		shape := testnet.Shape{Cheats: map[string]string{}}
		if *nodes < 1 || *owners < 1 {
			return cli.Usage("a swarm needs at least one node and one owner")
		}
		if flags.Changed("nodes") {
			shape.Nodes = *nodes
		}
		if flags.Changed("owners") {
			shape.Owners = *owners
		}
		for _, text := range *cheats {
			name, kind, ok := strings.Cut(text, "=")
			if !ok {
				return cli.Usage("--cheat takes NODE=KIND, such as n2=bad-share, not %q", text)
			}
			shape.Cheats[name] = kind
		}
		return withNet(args[0], func(net testnet.Net, ctx context.Context) error {
			err := net.Up(ctx, shape)
			if err == nil {
				fmt.Fprintf(os.Stderr, "The swarm is ready. To act as alice, set QUORATE_HOME to %s\n", cli.Printable(net.Home("alice")))
			}
			return err
		})
	}
	return cmd
}

// cheatingNode is `quorate node` with a lie, so that no lying code is in that binary.
func cheatingNode() *cobra.Command {
	var home, kind string
	cmd := cli.NodeCommand(func(config *node.Config) error {
		config.Home = home
		return cheat.Apply(kind, config)
	})
	cmd.Hidden = true
	cmd.Flags().StringVar(&home, "home", "", "the node's home")
	cmd.Flags().StringVar(&kind, "cheat", "", "how it lies")
	return cmd
}
