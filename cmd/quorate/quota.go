package main

import (
	"cmp"
	"context"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/client"
)

// quotaHolder reads a user's name, or '*' for the default.
func quotaHolder(arg string) (user, description string, err error) {
	switch arg {
	case "":
		return "", "", cli.Usage("the user's name is empty; for the default of all users, write '*'")
	case "*":
		return "", "the default quota", nil
	}
	return arg, "the quota of " + arg, nil
}

func (a *app) quota() *cobra.Command {
	return cli.Group("quota", "Limit how much each user stores",
		&cobra.Command{
			Use: "set USER SIZE", Short: "Set a user's quota, or with '*' the default", Args: cli.Args(2, 2),
			Example: "  quorate quota set alice 2TiB\n  quorate quota set '*' 500MiB\n  quorate quota set backups unlimited",
			RunE: func(_ *cobra.Command, args []string) error {
				user, what, userErr := quotaHolder(args[0])
				bytes, sizeErr := client.ParseQuota(args[1])
				if err := cmp.Or(userErr, sizeErr); err != nil {
					return err
				}
				return a.amend("set "+what+" to "+args[1], func(ctx context.Context, c *client.Client) error { return c.SetQuota(ctx, user, bytes) })
			},
		},
		&cobra.Command{
			Use: "reset USER", Short: "Give a user the default quota again", Args: cli.Args(1, 1), Example: "  quorate quota reset alice",
			RunE: func(_ *cobra.Command, args []string) error {
				user, what, err := quotaHolder(args[0])
				if err != nil {
					return err
				}
				return a.amend("reset "+what, func(ctx context.Context, c *client.Client) error { return c.ResetQuota(ctx, user) })
			},
		},
		&cobra.Command{
			Use: "ls", Short: "Show what you store and may store; an admin sees every user", Args: cli.Args(0, 0), Example: "  quorate quota ls",
			RunE: func(*cobra.Command, []string) error {
				return a.withClient(func(ctx context.Context, c *client.Client) error {
					quotas, err := c.Quotas(ctx)
					if err != nil {
						return err
					}
					return report(a, each(quotas...), "USER STORED QUOTA", quotaRow)
				})
			},
		})
}

func quotaRow(q client.Quota) []string {
	limit := "unlimited"
	if q.Limit != nil {
		limit = humanize.IBytes(*q.Limit)
	}
	if !q.Own {
		limit += " (default)"
	}
	return []string{q.User, humanize.IBytes(q.Stored), limit}
}
