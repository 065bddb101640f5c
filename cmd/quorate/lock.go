package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/child"
	"github.com/quorate/quorate/node/client"
)

func (a *app) lock() *cobra.Command {
	cmd := &cobra.Command{
		Use: "lock NAME... -- CMD...", Short: "Run a command while holding locks",
		Long: `Run a command while holding locks, and exit with its code.

The command gets QUORATE_FENCE and QUORATE_GROUP. Its own get, put and rm of a
locked name run under the hold. If a lock is about to be lost, the command's
process group gets TERM and then KILL before the lease ends, and the code is 74.`,
	}
	flags := cmd.Flags()
	read := flags.Bool("read", false, "share the lock with readers")
	groups := flags.StringSlice("group", nil, "share the lock with holders of `GROUP`; of several, any will do")
	ttl := flags.Duration("ttl", client.DefaultLease, "how long the lock outlives a holder that vanishes, 1s to 60s")
	try := flags.Bool("try", false, "exit with 75 rather than wait for a holder")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		dash := cmd.ArgsLenAtDash()
		if dash < 1 || dash == len(args) {
			return cli.Usage("name the locks, then --, then the command; usage: %s", cmd.UseLine())
		}
		if flags.Changed("group") && (*read || len(*groups) == 0) {
			return cli.Usage("--group takes a name, and does not go with --read")
		}
		options := []client.LockOption{client.Lease(*ttl), client.InGroup(*groups...)}
		if *read {
			options = append(options, client.Shared())
		}
		if *try {
			options = append(options, client.Try())
		}
		return a.runLocked(args[:dash], args[dash:], options)
	}
	return cmd
}

func (a *app) runLocked(names, args []string, options []client.LockOption) error {
	signals, stop := child.Notify()
	defer stop()
	var c *client.Client
	var locks *child.Locks
	err := a.bounded(signals, func(ctx context.Context) (err error) {
		if c, err = client.Open(ctx, a.options()); err == nil {
			locks, err = child.Lock(ctx, c, names, options...)
		}
		return err
	})
	if c != nil {
		defer func() { _ = c.Close() }()
	}
	if err != nil {
		return err
	}

	command := locks.Command(args)
	command.Signals, command.Notice = signals, func(text string) { say("%s", text) }
	code, err := command.Run()
	released := a.bounded(nil, locks.Release)
	switch {
	case err != nil:
		return err
	case errors.Is(released, client.ErrLockLost):
		return released
	case released != nil:
		say("warning: the lock is released, but a write that had timed out before it may still surface: %v", released)
	}
	return cli.Exit(code)
}
