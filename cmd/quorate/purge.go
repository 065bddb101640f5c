package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/client"
)

func (a *app) purge() *cobra.Command {
	cmd := &cobra.Command{
		Use: "purge NAME", Short: "Delete an object, and erase all its versions from the nodes' disks for good", Args: cli.Args(1, 1),
		Example: "  quorate purge prod/leaked-key\n  quorate purge prod/db-password --before 7",
	}
	before := versionFlag(cmd, "before", "delete nothing, and erase only the versions below `N`")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		return a.withClient(func(ctx context.Context, c *client.Client) (err error) {
			var done client.Purged
			what := "every version"
			if before() == nil {
				done, err = c.Purge(ctx, args[0])
			} else {
				what = fmt.Sprint("the versions before ", *before())
				done, err = c.PurgeBefore(ctx, args[0], *before())
			}
			if err != nil {
				return err
			}
			if len(done.Unconfirmed) > 0 {
				say("warning: not confirmed by %s; a node erases its copy once it is back, and the same command then confirms that", strings.Join(done.Unconfirmed, ", "))
			}
			if a.json {
				return report(a, each(done), "", nil)
			}
			say("purged %s of %s", what, done.Name)
			return nil
		})
	}
	return cmd
}

func (a *app) retention() *cobra.Command {
	set := &cobra.Command{
		Use: "set SCOPE --keep N", Short: "Have the nodes purge all but the latest versions of each object, now and from now on", Args: cli.Args(1, 1),
		Example: "  quorate retention set builds/ --keep 10",
	}
	keep := set.Flags().Uint64("keep", 0, "keep the last `N` versions, of which a deletion is one")
	set.RunE = func(_ *cobra.Command, args []string) error {
		if *keep == 0 {
			return cli.Usage("say how many versions to keep, with --keep 1 or more")
		}
		return a.amend(fmt.Sprintf("objects in %s keep their last %d versions", args[0], *keep), func(ctx context.Context, c *client.Client) error {
			return c.SetRetention(ctx, client.Retention{Scope: args[0], Keep: *keep})
		})
	}
	remove := &cobra.Command{
		Use: "rm SCOPE", Short: "Remove a scope's rule", Args: cli.Args(1, 1), Example: "  quorate retention rm builds/",
		RunE: func(_ *cobra.Command, args []string) error {
			return a.amend("removed the rule for "+args[0], func(ctx context.Context, c *client.Client) error {
				return c.SetRetention(ctx, client.Retention{Scope: args[0]})
			})
		},
	}
	list := &cobra.Command{
		Use: "ls", Short: "List the rules", Args: cli.Args(0, 0), Example: "  quorate retention ls --json",
		RunE: func(*cobra.Command, []string) error {
			return a.withClient(func(ctx context.Context, c *client.Client) error {
				rules, err := c.Retention(ctx)
				if err != nil {
					return err
				}
				return report(a, each(rules...), "SCOPE KEEP", func(r client.Retention) []string { return []string{r.Scope, count(r.Keep)} })
			})
		},
	}
	return cli.Group("retention", "Limit how many versions the nodes keep", set, remove, list)
}
