package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/child"
	"github.com/quorate/quorate/node/client"
)

func (a *app) lock() *cobra.Command {
	cmd := &cobra.Command{
		Use: "lock NAME... -- CMD...", Short: "Run a command while holding locks",
		Example: `  quorate lock deploy -- ./deploy.sh
  quorate lock nightly --once "$(date +%F)" -- ./report.sh`,
		Long: `Run a command while holding locks, and exit with its code.

The command gets QUORATE_FENCE and QUORATE_GROUP for the first name, and
QUORATE_FENCES for them all. Its own get, put and rm of a locked name run under
the hold.

If a lock is about to be lost, the command's
process group gets TERM and then KILL before the lease ends, and the code is 74.`,
	}
	flags := cmd.Flags()
	read := flags.Bool("read", false, "share the lock with readers")
	groups := flags.StringSlice("group", nil, "share the lock with holders of `GROUP`; of several, any will do")
	ttl := flags.Duration("ttl", client.DefaultLease, "how long the lock outlives a holder that vanishes, 1s to 60s")
	try := flags.Bool("try", false, "exit with 75 rather than wait for a holder")
	durable := flags.Bool("durable", false, "take no lease: if this command is killed, the lock stays until unlock --force")
	once := flags.String("once", "", "run the command only if no run with this `KEY` has succeeded")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		dash := cmd.ArgsLenAtDash()
		if dash < 1 || dash == len(args) {
			return cli.Usage("name the locks, then --, then the command; usage: %s", cmd.UseLine())
		}
		if flags.Changed("group") && (*read || len(*groups) == 0) {
			return cli.Usage("--group takes a name, and does not go with --read")
		}
		if *durable && flags.Changed("ttl") {
			return cli.Usage("a durable lock has no lease: drop --ttl or --durable")
		}
		if flags.Changed("once") {
			if *read || len(*groups) > 0 {
				return cli.Usage("--once takes an exclusive lock: drop --read and --group")
			}
			if err := client.CheckOnceKey(*once); err != nil {
				return err
			}
		}
		options := []client.LockOption{client.Lease(*ttl), client.InGroup(*groups...)}
		if *read {
			options = append(options, client.Shared())
		}
		if *try {
			options = append(options, client.Try())
		}
		if *durable {
			options = append(options, client.Durable())
		}
		return a.runLocked(args[:dash], args[dash:], *once, options)
	}
	return cmd
}

func (a *app) runLocked(names, args []string, once string, options []client.LockOption) error {
	signals, stop := child.Notify()
	defer stop()
	var c *client.Client
	var locks *child.Locks
	var done bool
	var endLoan func()
	err := a.bounded(signals, func(ctx context.Context) (err error) {
		if c, err = client.Open(ctx, a.options()); err == nil {
			endLoan, err = a.lendIdentity()
		}
		if err == nil {
			locks, err = child.Lock(ctx, c, names, options...)
		}
		if err == nil && once != "" {
			done, err = locks.Done(ctx, once)
		}
		return err
	})
	if c != nil {
		defer func() { _ = c.Close() }()
	}
	if endLoan != nil {
		defer endLoan()
	}
	if locks == nil {
		return err
	}

	code := 0
	switch {
	case err != nil:
	case done:
		say("not running it: a run with the key %q has already succeeded", once)
	default:
		command := locks.Command(args)
		command.Signals, command.Notice = signals, func(text string) { say("%s", text) }
		if code, err = command.Run(); err == nil && code == 0 && once != "" {
			if err = a.bounded(nil, func(ctx context.Context) error { return locks.MarkDone(ctx, once) }); err != nil {
				err = fmt.Errorf("the command succeeded, but may not be on record as done: %w", err)
			}
		}
	}
	released := a.bounded(nil, locks.Release)
	switch {
	case errors.Is(released, client.ErrLockLost) && (err == nil || errors.Is(err, client.ErrLockLost)):
		return released // it knows why
	case released != nil:
		say("warning: %v", released)
	}
	return cmp.Or[error](err, cli.Exit(code))
}

func (a *app) locks() *cobra.Command {
	return &cobra.Command{
		Use: "locks [PREFIX]", Short: "List the holders and waiters of locks", Args: cli.Args(0, 1),
		Example: "  quorate locks jobs/",
		RunE: func(_ *cobra.Command, args []string) error {
			return a.withClient(func(ctx context.Context, c *client.Client) error {
				return report(a, c.Locks(ctx, append(args, "")[0]), "NAME USER STATE GROUP FENCE FOR", func(r client.LockRequest) []string {
					if r.Durable {
						r.State += ",durable"
					}
					return []string{r.Name, r.User, r.State, cmp.Or(r.Group, "-"), count(r.Fence), max(time.Since(r.Since), 0).Round(time.Second).String()}
				})
			})
		},
	}
}

func (a *app) unlock() *cobra.Command {
	cmd := &cobra.Command{
		Use: "unlock --force NAME", Short: "End others' holds on a lock; takes the write right, or an admin", Args: cli.Args(1, 1),
		Example: `  quorate unlock --force deploy
  quorate rm infra/prod.tflock    # the lock of an OpenTofu state is an object`,
	}
	force := cmd.Flags().Bool("force", false, "confirm that the holders may be cut off")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if !*force {
			return cli.Usage("unlock cuts off whoever holds the lock: see `quorate locks`, and confirm with --force")
		}
		return a.withClient(func(ctx context.Context, c *client.Client) error {
			ended, err := c.ForceUnlock(ctx, args[0])
			if err != nil || a.json {
				return cmp.Or(err, report(a, each(ended...), "", nil))
			}
			for _, r := range ended {
				if r.Durable {
					say("ended the durable hold of %s on %q", r.User, r.Name)
				} else {
					say("the hold of %s on %q is no longer renewed, and ends with its lease at the latest", r.User, r.Name)
				}
			}
			if len(ended) == 0 {
				say("nobody holds %q", args[0])
			}
			return nil
		})
	}
	return cmd
}
