package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/transparency"
)

// document prints a text byte for byte or, with --json, the report that holds it.
func (a *app) document(text string, asJSON any) error {
	if a.json {
		return report(a, each(asJSON), "", nil)
	}
	_, err := io.WriteString(os.Stdout, text)
	return err
}

func (a *app) auditCheckpoint() *cobra.Command {
	return &cobra.Command{
		Use: "checkpoint", Short: "Print the log's size and root, cosigned by a quorum", Args: cli.Args(0, 0),
		Example: "  quorate audit checkpoint > monday.checkpoint",
		RunE: func(*cobra.Command, []string) error {
			return a.withClient(func(ctx context.Context, c *client.Client) error {
				checkpoint, err := c.Checkpoint(ctx)
				if err != nil {
					return err
				}
				return a.document(checkpoint.Note, checkpoint)
			})
		},
	}
}

func (a *app) auditProve() *cobra.Command {
	return &cobra.Command{
		Use: "prove INDEX", Short: "Print a proof that the log has an entry, for `quorate verify`", Args: cli.Args(1, 1),
		Example: "  quorate audit prove 42 > entry.proof",
		RunE: func(_ *cobra.Command, args []string) error {
			index, err := strconv.ParseUint(args[0], 10, 63)
			if err != nil {
				return cli.Usage("%q is not an index: take one from `quorate audit log --json`", args[0])
			}
			return a.withClient(func(ctx context.Context, c *client.Client) error {
				proof, err := c.Prove(ctx, int64(index))
				if err != nil {
					return err
				}
				return a.document(string(proof), map[string]any{"index": index, "proof": string(proof)})
			})
		},
	}
}

func (a *app) auditVerify() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use: "verify", Short: "Rehash every owner's copy of the log against the checkpoints", Args: cli.Args(0, 0),
		Example: "  quorate audit verify --since monday.checkpoint",
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			var since []byte
			if cmd.Flags().Changed("since") {
				if since, err = readCheckpoint(path); err != nil {
					return err
				}
			}
			return a.withClient(func(ctx context.Context, c *client.Client) error {
				copies, err := c.VerifyLog(ctx, since)
				return errors.Join(err, report(a, each(copies...), "OWNER ENTRIES ARCHIVED RESULT", copyRow))
			})
		},
	}
	cmd.Flags().StringVar(&path, "since", "", "a file saved from 'audit checkpoint', which the log must extend (`CHECKPOINT`)")
	return cmd
}

func readCheckpoint(path string) ([]byte, error) {
	file, err := openInput(path)
	if err != nil {
		return nil, err
	}
	signed, err := io.ReadAll(io.LimitReader(file, transparency.MaxCheckpoint+1))
	return signed, errors.Join(err, file.Close())
}

func copyRow(c client.LogCopy) []string {
	result := "ok"
	if !c.OK {
		result = c.Problem
	}
	return []string{c.Owner, fmt.Sprint(c.Size), count(uint64(c.Archived)), result}
}

func (a *app) auditArchive() *cobra.Command {
	var before time.Time
	var path string
	cmd := &cobra.Command{
		Use: "archive --before TIME -o FILE", Short: "Move old entries from the owners into a file (admin)", Args: cli.Args(0, 0),
		Example: "  quorate audit archive --before 2160h -o old.archive",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !cmd.Flags().Changed("before") || path == "" {
				return cli.Usage("say what to archive and where; usage: %s", cmd.UseLine())
			}
			return a.withClient(func(ctx context.Context, c *client.Client) error {
				archived, err := c.Archive(ctx, before, path)
				if proposal, ok := errors.AsType[*client.Proposal](err); ok {
					say("entries %d to %d are now in %s, and the owners keep them until that is approved: give the other admins a copy", archived.First, archived.Last, path)
					return a.proposed(proposal)
				} else if err != nil {
					return err
				}
				if a.json {
					return report(a, each(archived), "", nil)
				}
				say("entries %d to %d are now in %s, and the owners keep only their hashes: keep the file safe", archived.First, archived.Last, path)
				return nil
			})
		},
	}
	cmd.Flags().Func("before", "entries from before `TIME`: 2027-01-31, 2027-01-31T09:00:00Z, or 2160h for that long ago", instant(&before))
	cmd.Flags().StringVarP(&path, "output", "o", "", "the `FILE` to create")
	return cmd
}
