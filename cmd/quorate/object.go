package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/child"
	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/node/home"
)

// versionFlag adds a flag, and returns what gives its value or, if it is absent, nil.
func versionFlag(cmd *cobra.Command, name, usage string) func() *uint64 {
	value := cmd.Flags().Uint64(name, 0, usage)
	return func() *uint64 {
		if !cmd.Flags().Changed(name) {
			return nil
		}
		return value
	}
}

func (a *app) put() *cobra.Command {
	cmd := &cobra.Command{
		Use: "put NAME [FILE]", Short: "Store a file, or stdin, as the next version of an object", Args: cli.Args(1, 2),
		Example: `  quorate put prod/tls-key key.pem
  echo night | quorate put settings/mode --if-version 3`,
	}
	ifVersion := versionFlag(cmd, "if-version", "write only if the object is at version `N`; 0 means that it must not exist")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if _, err := client.CleanName(args[0]); err != nil {
			return err
		}
		in, size, err := openContent(append(args, "-")[1])
		if err != nil {
			return err
		}
		defer func() { _ = in.Close() }()
		return a.transfer(func(ctx context.Context, c *client.Client) error {
			content, err := upload(ctx, c, args[0], in, size)
			if err != nil {
				return err
			}
			ctx, cancel := a.waiting(ctx)
			defer cancel()
			return a.change(ctx, c, child.Request{Op: child.Commit, Name: args[0], Content: content, Version: ifVersion()}, "wrote")
		})
	}
	return cmd
}

func (a *app) rm() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rm NAME", Short: "Delete an object; its earlier versions stay readable", Args: cli.Args(1, 1),
		Example: "  quorate rm prod/old-password",
	}
	ifVersion := versionFlag(cmd, "if-version", "delete only if the object is at version `N`")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		return a.withClient(func(ctx context.Context, c *client.Client) error {
			return a.change(ctx, c, child.Request{Op: child.Remove, Name: args[0], Version: ifVersion()}, "deleted")
		})
	}
	return cmd
}

func (a *app) change(ctx context.Context, c *client.Client, request child.Request, did string) error {
	o, err := child.Do(ctx, c, request)
	if err != nil {
		return err
	}
	if !a.json {
		say("%s %s, version %d", did, o.Name, o.Number)
		return nil
	}
	type written struct {
		Name    string `json:"name"`
		Version uint64 `json:"version"`
	}
	return report(a, each(written{o.Name, o.Number}), "", nil)
}

func (a *app) get() *cobra.Command {
	cmd := &cobra.Command{
		Use: "get NAME", Short: "Print an object", Args: cli.Args(1, 1),
		Example: `  quorate get prod/db-password
  quorate get prod/tls-key --version 2 -o key.pem`,
	}
	output := cmd.Flags().StringP("output", "o", "-", "write to `FILE`, atomically and with mode 0600")
	noLock := cmd.Flags().Bool("no-lock", false, "read the last committed version without waiting for a holder")
	version := versionFlag(cmd, "version", "read version `N`")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		return a.transfer(func(ctx context.Context, c *client.Client) (err error) {
			var o client.Object
			waiting, cancel := a.waiting(ctx)
			defer cancel()
			if *noLock && version() == nil {
				o, err = c.Get(waiting, args[0], client.NoLock(), client.Unread())
			} else {
				o, err = child.Do(waiting, c, child.Request{Op: child.Locate, Name: args[0], Version: version()})
			}
			if err != nil {
				return err
			}
			return streamOutput(*output, func(w io.Writer) error { return download(ctx, c, o, w) })
		})
	}
	return cmd
}

// streamOutput has fill write to stdout, for a dash, or to a file that appears only if it succeeds.
func streamOutput(path string, fill func(io.Writer) error) error {
	switch path {
	case "-", "/dev/stdout":
		return fill(os.Stdout)
	case "/dev/stderr": // which may lead to a plain file, and must not be replaced
		return fill(os.Stderr)
	}
	// A device or a pipe is written to, and never replaced.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(fill(f), f.Close())
	}
	var fillErr error
	err := home.WriteFileWith(filepath.Clean(path), home.Streaming(func(w io.Writer) error {
		fillErr = fill(w)
		return fillErr
	}))
	if err != nil && fillErr == nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return err
}

func (a *app) ls() *cobra.Command {
	cmd := &cobra.Command{
		Use: "ls [PREFIX]", Short: "List the objects that you may read", Args: cli.Args(0, 1),
		Example: "  quorate ls prod/",
	}
	long := cmd.Flags().BoolP("long", "l", false, "show each object's version, size, author and time")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		return a.withClient(func(ctx context.Context, c *client.Client) error {
			objects := c.List(ctx, append(args, "")[0])
			if !*long {
				return report(a, objects, "", func(v client.Version) []string { return []string{v.Name} })
			}
			return report(a, objects, "VERSION SIZE USER TIME NAME", func(v client.Version) []string { return append(versionRow(v), v.Name) })
		})
	}
	return cmd
}

func versionRow(v client.Version) []string {
	size := fmt.Sprint(v.Size)
	if v.Deleted {
		size = "deleted"
	} else if v.Purged {
		size = "purged"
	}
	return []string{count(v.Number), size, v.User, stamp(v.Time)}
}

func (a *app) history() *cobra.Command {
	return &cobra.Command{
		Use: "history NAME", Short: "List the versions of an object, oldest first", Args: cli.Args(1, 1),
		Example: "  quorate history prod/db-password",
		RunE: func(_ *cobra.Command, args []string) error {
			return a.withClient(func(ctx context.Context, c *client.Client) error {
				versions, err := c.History(ctx, args[0])
				if err != nil {
					return err
				}
				return report(a, each(versions...), "VERSION SIZE USER TIME FENCE", func(v client.Version) []string { return append(versionRow(v), count(v.Fence)) })
			})
		},
	}
}
