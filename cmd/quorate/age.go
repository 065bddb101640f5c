package main

import (
	"context"
	"fmt"
	"path/filepath"

	"filippo.io/age/plugin"
	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/protocols/agefile"
)

func (a *app) age() *cobra.Command {
	return cli.Group("age", "Encrypt files with age, so that only a quorum opens them", &cobra.Command{
		Use: "recipient NAME", Short: "Print the recipient whose files open for those who may read NAME", Args: cli.Args(1, 1),
		Example: `  age -r "$(quorate age recipient backups/db)" -o dump.age dump`,
		RunE: func(_ *cobra.Command, args []string) error {
			return a.withClient(func(_ context.Context, c *client.Client) error {
				r, err := c.AgeRecipient(args[0])
				if err == nil {
					_, err = fmt.Println(plugin.EncodeRecipient(agefile.Plugin, r.Bytes()))
				}
				return err
			})
		},
	}, &cobra.Command{
		Use: "identity", Short: "Print an identity for age, which points to this home and is no secret", Args: cli.Args(0, 0),
		Example: "  quorate age identity > quorate.txt\n  age -d -i quorate.txt dump.age",
		RunE: func(*cobra.Command, []string) error {
			h, err := home.Find(a.home)
			var dir string
			if err == nil && h.Dir != "" && h.Token() == "" { // otherwise the environment is the home
				dir, err = filepath.Abs(h.Dir)
			}
			if err == nil {
				_, err = fmt.Println(plugin.EncodeIdentity(agefile.Plugin, []byte(dir)))
			}
			return err
		},
	})
}
