package main

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/client"
)

func (a *app) audit() *cobra.Command {
	var query client.AuditQuery
	log := &cobra.Command{
		Use: "log", Short: "Show who read, wrote and locked what, oldest first", Args: cli.Args(0, 0),
		Example: `  quorate audit log --name prod/ --op read --since 24h
  quorate audit log --follow --json`,
		RunE: func(*cobra.Command, []string) error {
			return a.withClient(func(ctx context.Context, c *client.Client) error {
				if query.Follow {
					return a.follow(c.Audit(ctx, query))
				}
				return report(a, c.Audit(ctx, query), auditHeader, auditRow)
			})
		},
	}
	flags := log.Flags()
	flags.StringVar(&query.Scope, "name", "", "only this name, or those under a prefix/ (`SCOPE`)")
	flags.StringVar(&query.User, "user", "", "only this `USER`")
	flags.StringVar(&query.Op, "op", "", "only this `OP`, such as read, write or lock")
	flags.Func("since", "from `TIME` on: 2027-01-31, 2027-01-31T09:00:00Z, or 2h for that long ago", instant(&query.Since))
	flags.Func("until", "before `TIME`", instant(&query.Until))
	flags.BoolVar(&query.Follow, "follow", false, "go on printing operations as they reach the log")
	return cli.Group("audit", "Read the audit log", log, a.auditTable(), a.auditSLA(), a.verdicts(),
		a.auditCheckpoint(), a.auditProve(), a.auditVerify(), a.auditArchive())
}

const auditHeader = "TIME USER OP NAME VERSION OUTCOME NODES DETAIL"

// follow prints each entry as it comes, where a report would hold it back.
func (a *app) follow(entries iter.Seq2[client.AuditEntry, error]) error {
	header := auditHeader
	for e, err := range entries {
		if err == nil {
			err = report(a, each(e), header, auditRow)
		}
		if header = ""; err != nil {
			return err
		}
	}
	return nil
}

func instant(t *time.Time) func(string) error {
	return func(text string) (err error) {
		if ago, err := time.ParseDuration(text); err == nil {
			*t = time.Now().Add(-ago.Abs())
			return nil
		}
		for _, layout := range []string{time.RFC3339, time.DateOnly} {
			if *t, err = time.Parse(layout, text); err == nil {
				return nil
			}
		}
		return cli.Usage("give a UTC date (2027-01-31), a time with its zone (2027-01-31T09:00:00Z), or a duration (2h)")
	}
}

func auditRow(e client.AuditEntry) []string {
	detail := e.Detail
	if len(e.OtherVersions) > 0 {
		detail = fmt.Sprint("also shares of versions ", e.OtherVersions)
	} else if e.Op == "lock" && e.Fence != 0 {
		detail = "fence " + count(e.Fence)
	}
	return []string{stamp(e.Time), e.User, e.Op, cmp.Or(e.Name, "-"), count(e.Version), e.Outcome, cmp.Or(strings.Join(e.Nodes, ","), "-"), detail}
}
