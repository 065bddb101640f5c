package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"gopkg.in/ini.v1"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/protocols/fault"
)

func (a *app) bucket() *cobra.Command {
	set := a.keyedBucket(&cobra.Command{
		Use: "set URL --credentials FILE", Short: "Keep the ciphertext of new large objects in an S3-compatible bucket",
		Example: "  quorate bucket set https://s3.example.com/team-data/quorate --credentials bucket.env",
	}, "new large objects go to the bucket", (*client.Client).SetBucket)
	key := a.keyedBucket(&cobra.Command{
		Use: "key URL --credentials FILE", Short: "Give the nodes a new key to the present bucket, or to an earlier one",
		Example: "  quorate bucket key https://s3.example.com/team-data/quorate --credentials - < bucket.env",
	}, "the nodes have the key", func(*client.Client, context.Context, client.Bucket) error { return nil })
	unset := &cobra.Command{
		Use: "unset", Short: "Keep new large objects on the nodes again; the others stay in their bucket", Args: cli.Args(0, 0), Example: "  quorate bucket unset",
		RunE: func(*cobra.Command, []string) error {
			return a.amend("new large objects go to the nodes", func(ctx context.Context, c *client.Client) error { return c.SetBucket(ctx, client.Bucket{}) })
		},
	}
	show := &cobra.Command{
		Use: "show", Short: "Say where new large objects go", Args: cli.Args(0, 0), Example: "  quorate bucket show --json",
		RunE: func(*cobra.Command, []string) error {
			return a.withClient(func(ctx context.Context, c *client.Client) error {
				b, err := c.Bucket(ctx)
				if err != nil {
					return err
				}
				return report(a, each(b), "", func(b client.Bucket) []string { return []string{cmp.Or(b.URL, "the nodes")} })
			})
		},
	}
	return cli.Group("bucket", "Choose where large objects are kept", set, key, unset, show)
}

// keyedBucket completes a command that gives the nodes a bucket's key, and then goes on.
func (a *app) keyedBucket(cmd *cobra.Command, done string, then func(*client.Client, context.Context, client.Bucket) error) *cobra.Command {
	file := cmd.Flags().String("credentials", "", "take AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY from `FILE`, or - for stdin")
	region := cmd.Flags().String("region", "", "the bucket's `REGION` (default: ask the server)")
	cmd.Args, cmd.RunE = cli.Args(1, 1), func(_ *cobra.Command, args []string) error {
		if *file == "" {
			return cli.Usage("name the file with the bucket's key in --credentials; no key is taken from anywhere else")
		}
		id, secret, err := readCredentials(*file)
		if err != nil {
			return err
		}
		b := client.Bucket{URL: args[0], Region: *region}
		return a.amend(done, func(ctx context.Context, c *client.Client) error {
			if err := c.SetBucketKey(ctx, b, id, secret); err != nil {
				return err
			}
			return then(c, ctx, b)
		})
	}
	return cmd
}

// readCredentials takes a dotenv file, or one of the AWS tools with a single profile.
func readCredentials(path string) (id, secret string, err error) {
	in := os.Stdin
	if path != "-" {
		if in, err = openInput(path); err != nil {
			return "", "", err
		}
	}
	text, err := home.ReadKeyText(in)
	if err = errors.Join(err, in.Close()); err != nil {
		return "", "", err
	}
	values := map[string][]string{}
	// The library's errors would show a line of the file.
	if file, err := ini.LoadSources(ini.LoadOptions{Insensitive: true, SpaceBeforeInlineComment: true, IgnoreContinuation: true}, text); err == nil {
		for _, section := range file.Sections() {
			for _, key := range section.Keys() {
				name := strings.TrimPrefix(key.Name(), "export ")
				values[name] = append(values[name], key.Value())
			}
		}
	}
	ids, secrets := values["aws_access_key_id"], values["aws_secret_access_key"]
	if len(ids) != 1 || len(secrets) != 1 || values["aws_session_token"] != nil {
		return "", "", fault.New(client.ErrCorrupt, "%s must hold one lasting key: a line AWS_ACCESS_KEY_ID=..., a line AWS_SECRET_ACCESS_KEY=..., and no session token", path)
	}
	return ids[0], secrets[0], nil
}
