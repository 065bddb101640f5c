package main

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/client"
)

func (a *app) user() *cobra.Command {
	return cli.Group("user", "Add, remove and list users",
		a.userAdd(),
		&cobra.Command{
			Use: "rm NAME", Short: "Remove a user and its tickets", Args: cli.Args(1, 1),
			Example: "  quorate user rm alice",
			RunE: func(_ *cobra.Command, args []string) error {
				return a.amend("removed "+args[0], func(ctx context.Context, c *client.Client) error { return c.RemoveUser(ctx, args[0]) })
			},
		},
		&cobra.Command{
			Use: "ls", Short: "List the users and their tickets", Args: cli.Args(0, 0),
			Example: "  quorate user ls --json",
			RunE: func(*cobra.Command, []string) error {
				return a.withClient(func(ctx context.Context, c *client.Client) error {
					users, err := c.Users(ctx)
					if err != nil {
						return err
					}
					return report(a, each(users...), "USER ROLE ID TICKETS", userRow)
				})
			},
		})
}

func (a *app) userAdd() *cobra.Command {
	cmd := &cobra.Command{Use: "add NAME ID", Short: "Add a user, with no tickets", Args: cli.Args(2, 2), Example: "  quorate user add alice ID"}
	admin := cmd.Flags().Bool("admin", false, "make the user an admin, even if it exists")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		add := (*client.Client).AddUser
		if *admin {
			add = (*client.Client).AddAdmin
		}
		return a.amend("added "+args[0], func(ctx context.Context, c *client.Client) error { return add(c, ctx, args[0], args[1]) })
	}
	return cmd
}

func userRow(u client.User) []string {
	role := "user"
	if u.Admin {
		role = "admin"
	}
	var tickets []string
	for _, t := range u.Tickets {
		tickets = append(tickets, describeTicket(t))
	}
	return []string{u.Name, role, u.ID, cmp.Or(strings.Join(tickets, "; "), "-")}
}

func describeTicket(t client.Ticket) string {
	text := strings.Join(t.Rights, ",") + " on " + t.Scope
	if !t.Until.IsZero() {
		text += " until " + stamp(t.Until)
	}
	return text
}

func (a *app) grant() *cobra.Command {
	cmd := &cobra.Command{
		Use: "grant USER RIGHTS SCOPE", Short: "Give a user rights on a name, a prefix/ or '*'", Args: cli.Args(3, 3),
		Example: `  quorate grant alice read,write,lock prod/ --for 720h
  quorate grant bob audit '*'`,
		Long: `Give a user rights on a name, on a prefix that ends in a slash, or on '*'.

RIGHTS is a comma list of read, write, lock, run, publish, subscribe and audit.`,
	}
	period := cmd.Flags().Duration("for", 0, "let the ticket expire after this long, such as 720h")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		ticket := client.Ticket{Rights: strings.Split(args[1], ","), Scope: args[2]}
		if cmd.Flags().Changed("for") {
			if *period <= 0 {
				return cli.Usage("--for must be more than zero; leave it out for a ticket that does not expire")
			}
			ticket.Until = time.Now().Add(*period)
		}
		return a.amend("gave "+args[0]+" "+describeTicket(ticket), func(ctx context.Context, c *client.Client) error { return c.Grant(ctx, args[0], ticket) })
	}
	return cmd
}

func (a *app) revoke() *cobra.Command {
	return &cobra.Command{
		Use: "revoke USER [SCOPE]", Short: "End a user's tickets: all, or those within a scope", Args: cli.Args(1, 2),
		Example: `  quorate revoke alice prod/
  quorate revoke alice`,
		RunE: func(_ *cobra.Command, args []string) error {
			scope := append(args, "*")[1]
			return a.amend("revoked the tickets of "+args[0]+" within "+scope, func(ctx context.Context, c *client.Client) error { return c.Revoke(ctx, args[0], scope) })
		},
	}
}
