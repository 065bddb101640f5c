package main

import (
	"context"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/policy"
)

func (a *app) topic() *cobra.Command {
	return cli.Group("topic", "Add and list the topics of events", a.topicAdd(), a.topicList())
}

func (a *app) topicAdd() *cobra.Command {
	cmd := &cobra.Command{
		Use: "add NAME", Short: "Add a topic; without a policy, its events are encrypted, audited and under access control", Args: cli.Args(1, 1),
		Example: "  quorate topic add hospital/results\n  quorate topic add metrics --policy metrics.policy --retain 24h --retain-size 10GiB",
	}
	file := cmd.Flags().String("policy", "", "take its extensions and their rules from `FILE`")
	retain := cmd.Flags().Duration("retain", client.DefaultRetention, "keep events for this long")
	size := cmd.Flags().String("retain-size", humanize.IBytes(client.DefaultRetainBytes), "and keep at most `SIZE` of them on each node")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		bytes, err := humanize.ParseBytes(*size)
		if err != nil || bytes == 0 || *retain <= 0 {
			return cli.Usage("--retain takes a duration such as 72h, and --retain-size a size such as 500MiB, both more than zero")
		}
		source := policy.Source{File: "the default policy"}
		if cmd.Flags().Changed("policy") {
			if source, err = readPolicy(*file); err != nil {
				return err
			}
		}
		return a.amend("added the topic "+args[0], func(ctx context.Context, c *client.Client) error {
			system, err := systemPolicy(ctx, c)
			if err != nil {
				return err
			}
			_, problems := policy.Check(source, system)
			if err := complain(problems, "the topic was not added"); err != nil {
				return err
			}
			return c.AddTopic(ctx, client.Topic{Name: args[0], Policy: source.Text, Retention: *retain, RetainBytes: bytes})
		})
	}
	return cmd
}

func (a *app) topicList() *cobra.Command {
	type listed struct {
		Name        string   `json:"name"`
		Retain      string   `json:"retain"`
		RetainBytes uint64   `json:"retain_bytes"`
		Extensions  []string `json:"extensions"`
		Policy      string   `json:"policy"`
	}
	return &cobra.Command{
		Use: "ls", Short: "List the topics", Args: cli.Args(0, 0), Example: "  quorate topic ls --json",
		RunE: func(*cobra.Command, []string) error {
			return a.withClient(func(ctx context.Context, c *client.Client) error {
				topics, err := c.Topics(ctx)
				if err != nil {
					return err
				}
				var list []listed
				for _, t := range topics {
					list = append(list, listed{t.Name, t.Retention.String(), t.RetainBytes, t.Extensions, t.Policy})
				}
				return report(a, each(list...), "TOPIC RETAIN SIZE EXTENSIONS", func(t listed) []string {
					return []string{t.Name, t.Retain, humanize.IBytes(t.RetainBytes), strings.Join(t.Extensions, ",")}
				})
			})
		},
	}
}
