package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/node/version"
)

func (a *app) version() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print this program's version", Args: cli.Args(0, 0), Example: "  quorate version",
		RunE: func(*cobra.Command, []string) error { return a.value("version", version.String()) },
	}
}

func (a *app) status() *cobra.Command {
	cmd := &cobra.Command{
		Use: "status", Short: "Show how each node is; exit with 69 if there is no quorum", Args: cli.Args(0, 0),
		Example: "  quorate status\n  quorate status --check --json",
	}
	check := cmd.Flags().Bool("check", false, "also fail on any warning or conviction")
	cmd.RunE = func(*cobra.Command, []string) error {
		return a.withClient(func(ctx context.Context, c *client.Client) error {
			s, err := c.Status(ctx)
			if errors.Is(err, context.Canceled) {
				return err
			}
			if err = errors.Join(err, a.printStatus(s)); err == nil && *check && len(s.Warnings)+len(s.Convictions) > 0 {
				for _, c := range s.Convictions {
					s.Warnings = append(s.Warnings, "node "+c.Node+" is convicted of "+c.Kind)
				}
				return errors.New("the check failed: " + strings.Join(s.Warnings, "; "))
			}
			return err
		})
	}
	return cmd
}

func (a *app) printStatus(s client.Status) error {
	if a.json {
		return report(a, each(s), "", nil)
	}
	you := "you are " + s.User
	if s.User == "" {
		you = "you are not a user"
	}
	fmt.Printf("swarm %.16s, epoch %d; %s\n%d of %d nodes are up; a quorum is %d, and %d may lie\n", s.Swarm, s.Epoch, you, s.Up, len(s.Nodes), s.Quorum, s.Liars)
	fmt.Printf("further faults that it can take, of %s; of %s\n\n", margin(s.Spare, "nodes"), margin(s.SpareOwners, "owners"))
	err := report(a, each(s.Nodes...), "NODE STATE ROLE VERSION EPOCH LAG STORED FREE ADDRESS", func(n client.NodeStatus) []string {
		state, role, lag, stored, free := "down", "-", "-", "-", "-"
		if n.Up {
			state, lag = "up", humanize.IBytes(n.Backlog)
		}
		if n.Free != nil {
			stored, free = humanize.IBytes(n.Stored), humanize.IBytes(*n.Free)
		}
		if n.State != "member" {
			state += "," + n.State
		}
		if n.Leader {
			role = "leader"
		} else if n.Owner {
			role = "owner"
		}
		return []string{n.Name, state, role, cmp.Or(n.Version, "-"), count(n.Epoch), lag, stored, free, n.Address}
	})
	for _, c := range s.Convictions {
		fmt.Printf("convicted: node %s, of %s; for the proof, see `quorate audit verdicts`\n", c.Node, c.Kind)
	}
	for _, doubt := range s.Suspicions {
		fmt.Printf("suspected, without proof: node %s, by %s: %s\n", doubt.Node, strings.Join(doubt.By, ","), doubt.Reason)
	}
	for _, warning := range s.Warnings {
		fmt.Println("warning:", cli.Printable(warning))
	}
	return err
}

func margin(spare int, kind string) string {
	if spare < 0 {
		return fmt.Sprintf("%s: %d too few", kind, -spare)
	}
	return fmt.Sprintf("%s: %d", kind, spare)
}
