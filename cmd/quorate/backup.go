package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/backup"
	"github.com/quorate/quorate/node/client"
)

func (a *app) reportBackup(info client.BackupInfo) error {
	return report(a, each(info), "BEGAN ADMIN OBJECTS VERSIONS BYTES MODULES ENTRIES", func(b client.BackupInfo) []string {
		return []string{stamp(b.Began), b.Admin, fmt.Sprint(b.Objects), fmt.Sprint(b.Versions), fmt.Sprint(b.Bytes), fmt.Sprint(b.Modules), fmt.Sprint(b.Entries)}
	})
}

func (a *app) backup() *cobra.Command {
	cmd := &cobra.Command{
		Use: "backup [--verify] FILE", Short: "Save the ciphertext, the roster and the audit log to a new file, or check one", Args: cli.Args(1, 1),
		Long: `Save the ciphertext of every retained version, the roster, the WASI modules and the audit log.
It takes an admin, and users work on meanwhile. Locks and retained events are left out.`,
		Example: "  quorate backup monday.backup\n  quorate backup --verify monday.backup",
	}
	var options client.BackupOptions
	verify := cmd.Flags().Bool("verify", false, "check every byte of FILE, with no network")
	cmd.Flags().BoolVar(&options.WithoutLog, "without-log", false, "leave out the audit log, for when the owners can no longer prove it")
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		var info client.BackupInfo
		switch {
		case args[0] == "-" || *verify && options.WithoutLog:
			return cli.Usage("name a file, and pass at most one of --verify and --without-log")
		case *verify:
			err = a.run(func(ctx context.Context) (err error) {
				if info, err = client.VerifyBackup(ctx, args[0]); err != nil {
					return err
				}
				return a.checkSwarm(args[0], info.Roster)
			})
		default:
			err = a.withClient(func(ctx context.Context, c *client.Client) (err error) {
				info, err = c.Backup(ctx, args[0], options)
				return err
			})
		}
		if err != nil {
			return err
		}
		return a.reportBackup(info)
	}
	return cmd
}

func (a *app) restore() *cobra.Command {
	cmd := &cobra.Command{
		Use: "restore FILE --recovery FILE... NAME=ADDRESS...", Short: "Bring a swarm back from a backup, onto empty or surviving nodes", Args: cli.Args(2, -1),
		Long: `Bring a swarm back from a backup. Name all of its nodes from now on: every survivor, whose newer
data is kept, and empty ones started with --admin or --join. Nothing changes until all was
checked. It prints the new invite token. If it is interrupted, run it again.`,
		Example: "  quorate restore monday.backup --recovery recovery.key paris=ADDRESS tokyo=ADDRESS lima=ADDRESS oslo=ADDRESS",
	}
	var plan client.Restoration
	files := recoveryFlag(cmd)
	cmd.Flags().StringArrayVar(&plan.Owners, "owner", nil, "`NAME` of a node that keeps the audit log (default: the first three)")
	cmd.Flags().DurationVar(&plan.DownFor, "down-for", 0, "how long the swarm has surely had no quorum, which shortens the minute's wait for old leases")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		plan.Backup, plan.RecoveryFiles = args[0], *files
		for _, arg := range args[1:] {
			node, err := parseNode(arg)
			if err != nil {
				return err
			}
			plan.Nodes = append(plan.Nodes, node)
		}
		var done client.Restored
		err := a.run(func(ctx context.Context) (err error) {
			done, err = client.Restore(ctx, a.options(), plan)
			return err
		})
		if err != nil {
			return err
		}
		say("restored %d objects from the backup of %s, and %d that were newer on the %d surviving nodes", done.Backup.Objects, stamp(done.Backup.Began), done.Newer, len(done.Survivors))
		if done.Archive != "" {
			say("the audit log starts afresh; the backup's is in %s", done.Archive)
		}
		say("users whose nodes are all gone need `quorate join` with this token; make a new backup, and put the recovery key away")
		return report(a, each(done), "", func(r client.Restored) []string { return []string{r.Token} })
	}
	return cmd
}

func (a *app) recover() *cobra.Command {
	cmd := &cobra.Command{
		Use: "recover FILE --recovery FILE... -o DIR", Short: "Decrypt a backup into a folder, with no node at all", Args: cli.Args(1, 1),
		Long: `Decrypt a backup into a folder. Each object's latest version goes to the path that is its name.
Earlier versions, and names that collide as paths, go under ` + backup.RestDir + `, and ` + backup.IndexFile + ` lists them all.`,
		Example: "  quorate recover monday.backup --recovery recovery.key -o plaintext",
	}
	files := recoveryFlag(cmd)
	dir := cmd.Flags().StringP("output", "o", "", "new or empty `DIR` to write to")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if *dir == "" {
			return cli.Usage("pass -o DIR, a new folder for the plaintext")
		}
		return a.run(func(ctx context.Context) error {
			info, err := client.Recover(ctx, a.options(), args[0], *files, *dir)
			if err != nil {
				return err
			}
			return a.reportBackup(info)
		})
	}
	return cmd
}
