package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/client"
)

func (a *app) id() *cobra.Command {
	return &cobra.Command{
		Use: "id", Short: "Make an identity if there is none, and print its public id", Args: cli.Args(0, 0),
		Example: "  quorate id",
		RunE: func(*cobra.Command, []string) error {
			id, err := client.Identify(a.options())
			if err != nil {
				return err
			}
			return a.value("id", id)
		},
	}
}

// value prints a report that is a single text.
func (a *app) value(field, text string) error {
	return report(a, each(map[string]string{field: text}), "", func(map[string]string) []string { return []string{text} })
}

func (a *app) init() *cobra.Command {
	var founding client.Founding
	cmd := &cobra.Command{
		Use: "init --recovery FILE NAME=ADDRESS...", Short: "Found a swarm on empty nodes, with you as its admin", Args: cli.Args(1, -1),
		Example: "  quorate init --recovery recovery.key n1=ADDRESS n2=ADDRESS n3=ADDRESS n4=ADDRESS",
		RunE: func(_ *cobra.Command, args []string) error {
			if founding.RecoveryFile == "" {
				return cli.Usage("pass --recovery FILE: it receives the swarm key, for you to keep offline")
			}
			for _, arg := range args {
				node, err := parseNode(arg)
				if err != nil {
					return err
				}
				founding.Nodes = append(founding.Nodes, node)
			}
			if err := a.run(func(ctx context.Context) error { return client.Init(ctx, a.options(), founding) }); err != nil {
				return err
			}
			if founding.RecoverySplit.Parts == 0 {
				say("founded the swarm. Move %s offline: with the nodes' data it opens everything, off the record", founding.RecoveryFile)
			} else {
				say("founded the swarm")
				saySplit(founding.RecoverySplit, founding.RecoveryFile)
			}
			say("nobody may read or write yet, you included; see `quorate user add` and `quorate grant`")
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&founding.RecoveryFile, "recovery", "", "new `FILE` that receives the swarm key")
	splitFlag(cmd, &founding.RecoverySplit)
	flags.StringArrayVar(&founding.Owners, "owner", nil, "`NAME` of a node that keeps the audit log (default: the first three)")
	flags.StringVar(&founding.Admin, "name", "admin", "your `NAME` as a user")
	return cmd
}

func (a *app) invite() *cobra.Command {
	return &cobra.Command{
		Use: "invite", Short: "Print the token that says where the swarm is; it grants nothing", Args: cli.Args(0, 0),
		Example: "  quorate invite",
		RunE: func(*cobra.Command, []string) error {
			return a.withClient(func(ctx context.Context, c *client.Client) error {
				if err := c.Refresh(ctx); errors.Is(err, context.Canceled) {
					return err
				} else if err != nil {
					say("warning: the token's addresses may be out of date: %v", err)
				}
				return a.value("token", c.Invite())
			})
		},
	}
}

func (a *app) join() *cobra.Command {
	return &cobra.Command{
		Use: "join TOKEN", Short: "Make this home part of a swarm", Args: cli.Args(1, 1),
		Example: "  quorate join TOKEN",
		RunE: func(_ *cobra.Command, args []string) error {
			if err := a.run(func(ctx context.Context) error { return client.Join(ctx, a.options(), args[0]) }); err != nil {
				return err
			}
			id, err := client.Identify(a.options())
			if err == nil {
				say("joined. If you are not a user yet, an admin must run: quorate user add NAME %s", id)
			}
			return err
		},
	}
}
