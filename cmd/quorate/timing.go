package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/client"
)

func (a *app) auditTable() *cobra.Command {
	return &cobra.Command{
		Use: "table NAME", Short: "Show when each lock number of a name was requested, received and returned", Args: cli.Args(1, 1),
		Example: "  quorate audit table deploy",
		RunE: func(_ *cobra.Command, args []string) error {
			return a.withClient(func(ctx context.Context, c *client.Client) error {
				return report(a, c.Table(ctx, args[0]), "NODE NUMBER KIND USER REQUESTED RECEIVED RETURNED ENTERED", tableRow)
			})
		},
	}
}

func tableRow(r client.TableRow) []string {
	const layout = "2006-01-02T15:04:05.000Z"
	entered := "no"
	if r.Entered {
		entered = "yes"
	}
	return []string{r.Node, count(r.Number), r.Kind, r.User, r.Requested.Format(layout), r.Received.Format(layout), r.Returned.Format(layout), entered}
}

func (a *app) auditSLA() *cobra.Command {
	var query client.SLAQuery
	cmd := &cobra.Command{
		Use: "sla", Short: "Show how fast each node answered lock requests, as the users timed it", Args: cli.Args(0, 0),
		Example: "  quorate audit sla --limit 100ms --since 24h",
		RunE: func(*cobra.Command, []string) error {
			if query.Limit <= 0 {
				return cli.Usage("--limit must be above zero, such as 200ms")
			}
			return a.withClient(func(ctx context.Context, c *client.Client) error {
				nodes, err := c.SLA(ctx, query)
				if err != nil {
					return err
				}
				return report(a, each(nodes...), "NODE REQUESTS UNANSWERED P50 P90 P99 MAX BREACHES", slaRow)
			})
		},
	}
	flags := cmd.Flags()
	flags.DurationVar(&query.Limit, "limit", client.DefaultSLALimit, "count a first answer that takes longer than `DURATION` as a breach")
	flags.Func("since", "from `TIME` on: 2027-01-31, 2027-01-31T09:00:00Z, or 2h for that long ago", instant(&query.Since))
	flags.Func("until", "before `TIME`", instant(&query.Until))
	return cmd
}

func slaRow(n client.NodeSLA) []string {
	latency := func(d time.Duration) string {
		if n.Unanswered == n.Requests {
			return "-"
		}
		return fmt.Sprintf("%.1fms", d.Seconds()*1000)
	}
	return []string{n.Node, fmt.Sprint(n.Requests), fmt.Sprint(n.Unanswered), latency(n.P50), latency(n.P90), latency(n.P99), latency(n.Max), fmt.Sprint(n.Breaches)}
}
