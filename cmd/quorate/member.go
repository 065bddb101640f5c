package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/client"
)

const resumable = `Users work on meanwhile. It takes every node that will be a member, and a quorum of those
that are. If it is interrupted, the same command goes on from there.`

func parseNode(arg string) (client.NewNode, error) {
	name, address, ok := strings.Cut(arg, "=")
	if !ok {
		return client.NewNode{}, cli.Usage("%q is not NAME=ADDRESS: give each node a name, and the address that it printed", arg)
	}
	return client.NewNode{Name: name, Address: address}, nil
}

func (a *app) changeMembers(done string, change client.MemberChange) error {
	return a.amend(done, func(ctx context.Context, c *client.Client) error { return c.ChangeMembers(ctx, change) })
}

func (a *app) member() *cobra.Command {
	return cli.Group("member", "Add, replace, remove and list nodes", a.memberAdd(), a.memberReplace(), a.memberRemove(),
		&cobra.Command{
			Use: "cancel", Short: "Go back to the members from before an unfinished change", Args: cli.Args(0, 0),
			Example: "  quorate member cancel",
			RunE: func(*cobra.Command, []string) error {
				return a.amend("cancelled the change", func(ctx context.Context, c *client.Client) error { return c.CancelMemberChange(ctx) })
			},
		},
		&cobra.Command{
			Use: "ls", Short: "List the nodes, retired ones included", Args: cli.Args(0, 0),
			Example: "  quorate member ls --json",
			RunE: func(*cobra.Command, []string) error {
				return a.withClient(func(ctx context.Context, c *client.Client) error {
					members, err := c.Members(ctx)
					if err != nil {
						return err
					}
					return report(a, each(members...), "NODE STATE ROLE ADDRESS", func(m client.Member) []string {
						if m.Owner {
							return []string{m.Name, m.State, "owner", m.Address}
						}
						return []string{m.Name, m.State, "-", m.Address}
					})
				})
			},
		})
}

func (a *app) memberAdd() *cobra.Command {
	cmd := &cobra.Command{
		Use: "add NAME=ADDRESS...", Short: "Make empty nodes members", Args: cli.Args(1, -1),
		Long:    "Make empty nodes members, and give them the data and a share of the swarm key.\n\n" + resumable,
		Example: "  quorate member add lima=/dns4/lima.example.com/tcp/7400/p2p/ID --owner",
	}
	owner := cmd.Flags().Bool("owner", false, "have them keep the audit log too")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		var change client.MemberChange
		for _, arg := range args {
			node, err := parseNode(arg)
			if err != nil {
				return err
			}
			change.Add = append(change.Add, client.Newcomer{NewNode: node, Owner: *owner})
		}
		return a.changeMembers("the members have changed; `quorate invite` has a new token", change)
	}
	return cmd
}

const leaversMayGo = "the members have changed, and those that left may be switched off; `quorate invite` has a new token"

func (a *app) memberReplace() *cobra.Command {
	return &cobra.Command{
		Use: "replace OLD NEW=ADDRESS [OLD NEW=ADDRESS]...", Short: "Put an empty node in a member's place", Args: cli.Args(2, -1),
		Long:    "Put an empty node in a member's place, as an owner if that was one. The old node may be down.\n\n" + resumable,
		Example: "  quorate member replace oslo lima=/dns4/lima.example.com/tcp/7400/p2p/ID",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args)%2 != 0 {
				return cli.Usage("each old node needs a new one; usage: %s", cmd.UseLine())
			}
			var change client.MemberChange
			for ; len(args) > 0; args = args[2:] {
				node, err := parseNode(args[1])
				if err != nil {
					return err
				}
				change.Add = append(change.Add, client.Newcomer{NewNode: node, Replaces: args[0]})
			}
			return a.changeMembers(leaversMayGo, change)
		},
	}
}

func (a *app) memberRemove() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rm NAME...", Short: "Take nodes out of the swarm", Args: cli.Args(1, -1),
		Long:    "Take nodes out of the swarm, or out of a change that is not over.\n\n" + resumable,
		Example: "  quorate member rm oslo",
	}
	force := cmd.Flags().Bool("force", false, "even if the swarm then survives fewer faults")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		return a.changeMembers(leaversMayGo, client.MemberChange{Remove: args, Force: *force})
	}
	return cmd
}

func (a *app) reshare() *cobra.Command {
	return &cobra.Command{
		Use: "reshare", Short: "Give every node a fresh share of the swarm key", Args: cli.Args(0, 0),
		Long: `Give every node a fresh share of the swarm key, which does not combine with the old ones.
No object is touched. It also finishes a change of members that is not over, and brings back
a node that has lost its data.`,
		Example: "  quorate reshare",
		RunE: func(*cobra.Command, []string) error {
			return a.changeMembers("every node has a fresh share", client.MemberChange{})
		},
	}
}
