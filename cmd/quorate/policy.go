package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/policy"
)

func (a *app) policy() *cobra.Command {
	return cli.Group("policy", "Check extension policies, and set the system-wide one", a.policyCheck(), a.policySet(),
		&cobra.Command{
			Use: "show", Short: "Print the system-wide policy", Args: cli.Args(0, 0), Example: "  quorate policy show > system.policy",
			RunE: func(*cobra.Command, []string) error {
				return a.withClient(func(ctx context.Context, c *client.Client) error {
					text, err := c.Policy(ctx)
					if err != nil {
						return err
					}
					if term.IsTerminal(int(os.Stdout.Fd())) { // a file gets the exact text
						text = printableLines(text)
					}
					_, err = os.Stdout.WriteString(text)
					return err
				})
			},
		})
}

// printableLines keeps the lines and indents of a text, and escapes the rest of what could act on a terminal.
func printableLines(text string) string {
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\t", "    ").Replace(text), "\n")
	for i, line := range lines {
		lines[i] = cli.Printable(line)
	}
	return strings.Join(lines, "\n")
}

func readPolicy(path string) (policy.Source, error) {
	in := os.Stdin
	if path != "-" {
		var err error
		if in, err = os.Open(path); errors.Is(err, os.ErrNotExist) {
			return policy.Source{}, fault.New(fault.ErrNotFound, "there is no policy file %q", path)
		} else if err != nil {
			return policy.Source{}, err
		}
		defer func() { _ = in.Close() }()
	}
	text, err := io.ReadAll(io.LimitReader(in, policy.MaxText+1))
	return policy.Source{File: path, Text: string(text)}, err
}

func systemPolicy(ctx context.Context, c *client.Client) (policy.Source, error) {
	text, err := c.Policy(ctx)
	return policy.Source{File: "system-wide policy", Text: text}, err
}

func printProblems(to io.Writer, problems policy.Problems) {
	for _, p := range problems {
		for line := range strings.SplitSeq(p.String(), "\n") {
			_, _ = fmt.Fprintln(to, cli.Printable(line)) // the exit code tells in any case
		}
	}
}

// verdictOn fails if any of the problems is an error.
func verdictOn(problems policy.Problems, consequence string) error {
	switch count := len(problems.Errors()); count {
	case 0:
		return nil
	case 1:
		return fault.New(fault.ErrCorrupt, "the policy has an error, so %s", consequence)
	default:
		return fault.New(fault.ErrCorrupt, "the policy has %d errors, so %s", count, consequence)
	}
}

// complain shows problems that turn up on the way to something else.
func complain(problems policy.Problems, consequence string) error {
	printProblems(os.Stderr, problems)
	return verdictOn(problems, consequence)
}

func (a *app) policyCheck() *cobra.Command {
	cmd := &cobra.Command{
		Use: "check FILE", Short: "Report every problem of a topic's policy; exit 65 if one is an error", Args: cli.Args(1, 1),
		Long: `Report every problem of a topic's policy, and exit with 65 if one is an error.

It is checked together with the system-wide policy of your swarm, if you have joined one.`,
		Example: "  quorate policy check results.policy\n  quorate policy check results.policy --system system.policy",
	}
	systemFile := cmd.Flags().String("system", "", "take the system-wide policy from `FILE`, and ask no node")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		source, err := readPolicy(args[0])
		if err != nil {
			return err
		}
		var system policy.Source
		if *systemFile != "" {
			system, err = readPolicy(*systemFile)
		} else {
			system, err = a.installedPolicy()
		}
		if err != nil {
			return err
		}
		plan, problems := policy.Check(source, system)
		if !a.json {
			printProblems(os.Stdout, problems)
		} else if err := report(a, each(problems...), "", nil); err != nil {
			return err
		}
		if plan != nil {
			var steps []string
			for _, s := range plan.Steps {
				steps = append(steps, fmt.Sprintf("%s (%s)", s.Name, s.Place))
			}
			say("%s passes, and runs %s", source.File, strings.Join(steps, ", "))
		}
		return verdictOn(problems, "no topic can have it")
	}
	return cmd
}

// installedPolicy returns an empty one if the home belongs to no swarm.
func (a *app) installedPolicy() (system policy.Source, err error) {
	h, err := home.Find(a.home)
	if err != nil {
		return system, nil
	}
	if r, err := h.Roster(); err == nil {
		system = r.SystemPolicy()
	} else if h.Token() == "" {
		return system, nil
	}
	err = a.withClient(func(ctx context.Context, c *client.Client) error {
		latest, err := systemPolicy(ctx, c)
		if err == nil {
			system = latest
		}
		return err
	})
	if errors.Is(err, client.ErrNoQuorum) || errors.Is(err, client.ErrDenied) {
		say("warning: using the system-wide policy as this home last saw it: %v", err)
		return system, nil
	}
	return system, err
}

func (a *app) policySet() *cobra.Command {
	return &cobra.Command{
		Use: "set FILE", Short: "Install the system-wide policy, unless that would break a topic", Args: cli.Args(1, 1),
		Example: "  quorate policy set system.policy\n  quorate policy set /dev/null",
		RunE: func(_ *cobra.Command, args []string) error {
			const unchanged = "it was not installed"
			system, err := readPolicy(args[0])
			if err == nil {
				err = complain(policy.Syntax(system), unchanged)
			}
			if err != nil {
				return err
			}
			return a.amend("installed the system-wide policy", func(ctx context.Context, c *client.Client) error {
				topics, err := c.Topics(ctx)
				if err != nil {
					return err
				}
				var all policy.Problems
				for _, t := range topics {
					_, problems := policy.Check(policy.Source{File: "policy of " + t.Name, Text: t.Policy}, system)
					for _, p := range problems {
						p.Message = fmt.Sprintf("on the topic %s, %s", t.Name, p.Message)
						all = append(all, p)
					}
				}
				if err := complain(all, unchanged); err != nil {
					return err
				}
				if plan, problems := policy.Check(policy.Source{File: "the default policy"}, system); plan == nil {
					say("warning: under this policy, no topic can be added without a policy of its own:")
					printProblems(os.Stderr, problems.Errors())
				}
				return c.SetPolicy(ctx, system.Text)
			})
		},
	}
}
