// Quorate gives a team locks, secrets and files on machines that it does not fully
// trust. This command is both the node and its client.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/time/rate"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/node/child"
	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/node/home"
)

// app holds the flags that all commands take.
type app struct {
	home    string
	timeout time.Duration
	json    bool
	peers   []string

	opened *child.Loan // the identity, if it took a passphrase
}

func main() {
	var a app
	cobra.EnableCommandSorting = false
	root := cli.Group("quorate", "Locks, secrets and files on machines that you do not fully trust",
		a.putTree(a.put()), a.getTree(a.get()), a.ls(), a.rm(), a.history(), a.purge(), a.retention(), a.bucket(), a.lock(), a.locks(), a.unlock(),
		a.importValues(), a.export(), a.exec(),
		a.pub(), a.sub(), a.topic(), a.policy(),
		a.fn(), a.runFunctions(), a.attest(),
		a.gateway(), a.age(),
		a.id(), a.passphrase(), cli.NodeCommand(a.configureNode), a.init(), a.invite(), a.join(), a.user(), a.grant(), a.revoke(), a.approve(), a.admin(), a.recovery(), a.backup(), a.restore(), a.recover(), a.member(), a.reshare(), a.quota(), a.status(), a.version(), a.audit(), a.verify())
	flags := root.PersistentFlags()
	flags.StringVar(&a.home, "home", "", "`DIR` with your identity and swarm (default $"+home.DirVariable+")")
	flags.DurationVar(&a.timeout, "timeout", 0, "bound on all waiting, such as 30s")
	flags.BoolVar(&a.json, "json", false, "print reports as one JSON object per line")
	flags.StringArrayVar(&a.peers, "peer", nil, "new `ADDRESS` of a node, for when all have moved at once")
	root.PersistentPreRunE = func(*cobra.Command, []string) error {
		if flags.Changed("timeout") && a.timeout <= 0 {
			return cli.Usage("--timeout must be more than zero; to not wait for a lock, use `lock --try`")
		}
		return nil
	}
	a.completeNames(root)
	cli.Main(root)
}

func (a *app) configureNode(config *node.Config) error {
	h, err := home.Find(a.home)
	if config.Home = h.Dir; err == nil && h.Dir == "" {
		return cli.Usage("a node needs a folder for its data: set %s", home.DirVariable)
	}
	return err
}

// say prints a message for the user.
func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "quorate:", cli.Printable(fmt.Sprintf(format, args...)))
}

// sayProgress returns what tells a terminal, once a second at most, how long work is going.
func sayProgress() func(string) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return nil
	}
	seldom := &rate.Sometimes{Interval: time.Second}
	return func(text string) { seldom.Do(func() { say("%s", text) }) }
}

func (a *app) options() client.Options {
	return client.Options{
		Home: a.home, Peers: a.peers, Patience: max(a.timeout, client.DefaultPatience),
		OpenIdentity: a.openIdentity,
		OnWarning:    func(text string) { say("warning: %s", text) },
		OnProgress:   sayProgress(),
		OnWait: func(name, holder string) {
			if holder == "" {
				say("waiting for %q, while restarted nodes wait out their old leases", name)
			} else {
				say("waiting for %q, which is held by %s", name, holder)
			}
		},
	}
}

// bounded runs f until the timeout or a signal.
func (a *app) bounded(signals <-chan os.Signal, f func(context.Context) error) error {
	return cli.Interruptible(signals, func(ctx context.Context) error {
		ctx, cancel := a.waiting(ctx)
		defer cancel()
		return f(ctx)
	})
}

// waiting returns a context that ends with the timeout, if there is one.
func (a *app) waiting(ctx context.Context) (context.Context, context.CancelFunc) {
	if a.timeout > 0 {
		return context.WithTimeout(ctx, a.timeout)
	}
	return ctx, func() {}
}

func (a *app) run(f func(context.Context) error) error {
	signals, stop := child.Notify()
	defer stop()
	return a.bounded(signals, f)
}

// withClient runs f with a client for the home.
func (a *app) withClient(f func(context.Context, *client.Client) error) error {
	return a.run(func(ctx context.Context) error {
		c, err := client.Open(ctx, a.options())
		if err != nil {
			return err
		}
		return errors.Join(f(ctx, c), c.Close())
	})
}
