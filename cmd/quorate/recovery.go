package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/home"
)

// recoveryFlag adds the flag whose values go to [home.ReadRecovery].
func recoveryFlag(cmd *cobra.Command) *[]string {
	return cmd.Flags().StringArray("recovery", nil, "`FILE` with the recovery key; repeat it for each part of one that is split")
}

func splitFlag(cmd *cobra.Command, split *home.Split) {
	cmd.Flags().Func("recovery-shares", "split the key `K/N`: into N files, of which any K will do", func(text string) (err error) {
		*split, err = home.ParseSplit(text)
		return err
	})
}

func saySplit(split home.Split, path string) {
	say("give each of %s to another custodian, and delete them here: any %d of them, with the nodes' data, open everything, off the record",
		strings.Join(split.Paths(path), ", "), split.Needed)
}

func (a *app) recovery() *cobra.Command {
	return cli.Group("recovery", "Split the recovery key among custodians, or check it", a.recoverySplit(), a.recoveryCheck())
}

func (a *app) recoverySplit() *cobra.Command {
	cmd := &cobra.Command{
		Use: "split --recovery FILE... --recovery-shares K/N [-o FILE]", Short: "Split a recovery key among custodians, with no network", Args: cli.Args(0, 0),
		Example: "  quorate recovery split --recovery recovery.key --recovery-shares 3/5",
	}
	var split home.Split
	files := recoveryFlag(cmd)
	splitFlag(cmd, &split)
	out := cmd.Flags().StringP("output", "o", "", "write the parts to `FILE`.1, FILE.2 and so on (default: beside the key)")
	cmd.RunE = func(*cobra.Command, []string) error {
		if split.Parts == 0 || len(*files) > 1 && *out == "" {
			return cli.Usage("pass --recovery-shares, such as 3/5, and -o FILE if the key is already in parts")
		}
		r, err := home.ReadRecovery(*files...)
		if err != nil {
			return err
		}
		path := cmp.Or(*out, (*files)[0])
		if err := split.Save(r, path); err != nil {
			return err
		}
		saySplit(split, path)
		say("the key can still be had from %s, until you destroy every copy", strings.Join(*files, ", "))
		return nil
	}
	return cmd
}

func (a *app) recoveryCheck() *cobra.Command {
	cmd := &cobra.Command{
		Use: "check --recovery FILE...", Short: "Check that files give the recovery key of this home's swarm, with no network", Args: cli.Args(0, 0),
		Example: "  quorate recovery check --recovery key.1 --recovery key.4 --recovery key.5",
	}
	files := recoveryFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		key, err := home.ReadRecovery(*files...)
		if err != nil {
			return err
		}
		h, err := home.Find(a.home)
		if err != nil {
			return err
		}
		if err := h.CheckRecovery(key); err != nil {
			return err
		}
		return a.value("swarm", fmt.Sprintf("%x", key.Swarm))
	}
	return cmd
}
