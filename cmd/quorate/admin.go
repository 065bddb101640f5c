package main

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/client"
)

// amend changes the roster, or proposes to, and says which.
func (a *app) amend(done string, change func(context.Context, *client.Client) error) error {
	err := a.withClient(change)
	if proposal, ok := errors.AsType[*client.Proposal](err); ok {
		return a.proposed(proposal)
	} else if err == nil {
		say("%s", done)
	}
	return err
}

func (a *app) proposed(proposal *client.Proposal) error {
	if say("%v", proposal); !a.json {
		return nil
	}
	return report(a, each(proposal), "", nil)
}

func (a *app) approve() *cobra.Command {
	cmd := &cobra.Command{
		Use: "approve [CHANGE]", Short: "Approve another admin's change, or list those that wait", Args: cli.Args(0, 1),
		Example: "  quorate approve\n  quorate approve 17",
	}
	withdraw := cmd.Flags().Bool("withdraw", false, "take back a change that you proposed")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 && !*withdraw {
			return a.withClient(a.listProposals)
		}
		change, err := strconv.ParseUint(append(args, "")[0], 10, 64)
		switch {
		case err != nil:
			return cli.Usage("give the number of a change, as `quorate approve` lists them")
		case *withdraw:
			return a.amend("withdrew change "+args[0], func(ctx context.Context, c *client.Client) error { return c.Withdraw(ctx, change) })
		}
		return a.amend("change "+args[0]+" is in force", func(ctx context.Context, c *client.Client) error {
			p, err := c.Approve(ctx, change)
			if p.Change != 0 {
				say("change %d: %s", p.Change, strings.Join(strings.Fields(p.Op+" "+p.Name+" "+p.Detail), " "))
			}
			return err
		})
	}
	return cmd
}

func (a *app) listProposals(ctx context.Context, c *client.Client) error {
	proposals, err := c.Proposals(ctx)
	if err != nil {
		return err
	}
	if len(proposals) == 0 {
		say("no change waits for approval")
		return nil
	}
	return report(a, each(proposals...), "CHANGE TIME APPROVERS MISSING OP NAME DETAIL", func(p client.Proposal) []string {
		return []string{count(p.Change), stamp(p.Time), strings.Join(p.Approvers, ","), strconv.Itoa(p.Missing), p.Op, p.Name, p.Detail}
	})
}

func (a *app) admin() *cobra.Command {
	return cli.Group("admin", "Set how many admins a change takes, or replace them all",
		&cobra.Command{
			Use: "approvals N|majority", Short: "Set how many admins it takes to widen access, or to change the members or admins", Args: cli.Args(1, 1),
			Example: "  quorate admin approvals 2",
			RunE: func(_ *cobra.Command, args []string) error {
				admins, err := strconv.ParseUint(args[0], 10, 32)
				if args[0] != "majority" && (err != nil || admins == 0) {
					return cli.Usage("%q is neither a number of admins nor the word majority", args[0])
				}
				return a.amend("set the approvals to "+args[0], func(ctx context.Context, c *client.Client) error { return c.SetApprovals(ctx, uint32(admins)) })
			},
		}, a.adminReset())
}

func (a *app) adminReset() *cobra.Command {
	cmd := &cobra.Command{
		Use: "reset --recovery FILE...", Short: "Remove all admins, and make this home's identity the only one", Args: cli.Args(0, 0),
		Example: "  quorate join TOKEN && quorate admin reset --recovery recovery.key",
	}
	recovery := recoveryFlag(cmd)
	name := cmd.Flags().String("name", "admin", "your `NAME` as a user, unless you have one")
	cmd.RunE = func(*cobra.Command, []string) error {
		err := a.run(func(ctx context.Context) error { return client.ResetAdmins(ctx, a.options(), *recovery, *name) })
		if err == nil {
			say("you are the only admin now. Check what the others did, with `quorate user ls`, `quorate member ls` and `quorate audit log`")
		}
		return err
	}
	return cmd
}
