package main

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/testnet/tour"
)

func tourCommand() *cobra.Command {
	return &cobra.Command{
		Use: "tour", Short: "Start a throwaway swarm, show what it can do, and remove it", Args: cli.Args(0, 0),
		Example: "  quorate-testnet tour",
		RunE: func(*cobra.Command, []string) error {
			self, err := os.Executable()
			if err != nil {
				return err
			}
			return tour.Exec(filepath.Dir(self))
		},
	}
}
