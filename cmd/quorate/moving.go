package main

import (
	"context"
	"io"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/node/moving"
	"github.com/quorate/quorate/protocols/values"
)

func (a *app) withMover(f func(context.Context, moving.Mover) error) error {
	return a.transfer(func(ctx context.Context, c *client.Client) error {
		return f(ctx, moving.Mover{Client: c, Timeout: a.timeout, Progress: sayProgress()})
	})
}

// move runs f, and reports what it moved.
func (a *app) move(did string, f func(context.Context, moving.Mover) (moving.Moved, error)) error {
	return a.withMover(func(ctx context.Context, m moving.Mover) error {
		moved, err := f(ctx, m)
		if err != nil {
			return err
		}
		if a.json {
			return report(a, each(moved), "", nil)
		}
		say("%s %d objects, %s", did, moved.Objects, humanize.IBytes(uint64(moved.Bytes)))
		return nil
	})
}

// recursive adds -r to a command, with which it runs tree, and refuses some flags.
func recursive(cmd *cobra.Command, usage, example string, tree func(args []string) error, refused ...string) *cobra.Command {
	on, single := cmd.Flags().BoolP("recursive", "r", false, usage), cmd.RunE
	if cmd.Example != "" {
		cmd.Example += "\n"
	}
	cmd.Example += example
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !*on {
			return single(cmd, args)
		}
		for _, flag := range refused {
			if cmd.Flags().Changed(flag) {
				return cli.Usage("--%s is for one object, and does not go with -r", flag)
			}
		}
		return tree(args)
	}
	return cmd
}

func (a *app) putTree(put *cobra.Command) *cobra.Command {
	return recursive(put, "store every file in and below a folder, under a prefix", "  quorate put -r site/ ./public", func(args []string) error {
		if len(args) != 2 {
			return cli.Usage("name the prefix and the folder; usage: quorate put -r PREFIX DIR")
		}
		return a.move("wrote", func(ctx context.Context, m moving.Mover) (moving.Moved, error) {
			return m.PutTree(ctx, args[0], args[1], func(text string) { say("warning: %s", text) })
		})
	}, "if-version")
}

func (a *app) getTree(get *cobra.Command) *cobra.Command {
	return recursive(get, "write every object under a prefix to the folder that -o names", "  quorate get -r site/ -o ./public", func(args []string) error {
		dir := get.Flag("output").Value.String()
		if dir == "-" || dir == "" {
			return cli.Usage("name the folder; usage: quorate get -r PREFIX -o DIR")
		}
		return a.move("fetched", func(ctx context.Context, m moving.Mover) (moving.Moved, error) { return m.GetTree(ctx, args[0], dir) })
	}, "version", "no-lock")
}

func formatFlag(cmd *cobra.Command) func() (values.Format, error) {
	name := cmd.Flags().String("format", "", "`FORMAT` of the text: dotenv or json")
	return func() (values.Format, error) { return values.FormatNamed(*name) }
}

func (a *app) importValues() *cobra.Command {
	cmd := &cobra.Command{
		Use: "import PREFIX [FILE] --format dotenv|json", Short: "Store each value of a file, or of stdin, as an object", Args: cli.Args(1, 2),
		Example: "  quorate import prod/ .env --format dotenv\n  quorate export staging/ --format json | quorate import prod/ --format json --overwrite",
	}
	format := formatFlag(cmd)
	overwrite := cmd.Flags().Bool("overwrite", false, "write a new version of objects that exist")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		format, err := format()
		if err != nil {
			return err
		}
		in, _, err := openContent(append(args, "-")[1])
		if err != nil {
			return err
		}
		defer func() { _ = in.Close() }()
		file, err := io.ReadAll(io.LimitReader(in, values.MaxSize+1))
		if err != nil {
			return err
		}
		set, err := format.Parse(file)
		if err != nil {
			return err
		}
		return a.move("imported", func(ctx context.Context, m moving.Mover) (moving.Moved, error) {
			return m.Import(ctx, args[0], set, *overwrite)
		})
	}
	return cmd
}

func (a *app) export() *cobra.Command {
	cmd := &cobra.Command{
		Use: "export PREFIX --format dotenv|json", Short: "Print the objects under a prefix, in plain text", Args: cli.Args(1, 1),
		Example: "  quorate export prod/ --format dotenv -o .env",
	}
	format := formatFlag(cmd)
	output := cmd.Flags().StringP("output", "o", "-", "write to `FILE`, atomically and with mode 0600")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		format, err := format()
		if err != nil {
			return err
		}
		var set values.Set
		err = a.withMover(func(ctx context.Context, m moving.Mover) (err error) {
			set, err = m.Export(ctx, args[0])
			return err
		})
		if err != nil {
			return err
		}
		file, err := format.Marshal(set)
		if err != nil {
			return err
		}
		return streamOutput(*output, func(w io.Writer) error {
			_, err := w.Write(file)
			return err
		})
	}
	return cmd
}
